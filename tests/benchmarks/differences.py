"""Plants one difference on beta in a project that resumes, and starts it without copying.

python -m tests.benchmarks.differences plain|with_trainer|with_lightning|with_fsdp FIRST-LAST

Needs root. A harmful one must be named before any step, and a harmless one must stop nothing.
"""

import os
import random
import shutil
import sys

from tests.lab.hosts import scratch_lab
from tests.lab.same_job import apart, give_resuming, run

READ = {
    "plain": ["conf/small.txt", "data/train.bin", "out/last.pt"],
    "with_trainer": [
        "checkpoints/*/model.safetensors",
        "checkpoints/*/optimizer.pt",
        "../.cache/huggingface/hub/*/snapshots/*/config.json",
    ],
    "with_lightning": ["checkpoints/last.ckpt"],
    "with_fsdp": ["shards/*/.metadata", "shards/*/__1_0.distcp"],
}
"""What a rank on beta reads, besides its code. Of several that fit, it is the latest."""
UNREAD = ["README.md", "notes/a.txt", "train.log", "data/.DS_Store", "other.py", "wandb/run/a"]


def change_one_byte(path):
    """Its size and its time stay."""
    content, before = bytearray(path.read_bytes()), path.stat()
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


DAMAGE = {
    "removed": lambda path: path.unlink(),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:-1]),
    "changed in one byte": change_one_byte,
    "extended": lambda path: path.write_bytes(path.read_bytes() + b"\n"),
}


def plant(choose, project, script):
    """Returns what it has done, and the name that must be reported, if it is harmful."""
    if choose.random() < 0.35:
        path = project / choose.choice([*UNREAD, "weights.py"])
        path.parent.mkdir(parents=True, exist_ok=True)
        is_code = path.name == "weights.py"
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n") if is_code else b"beta's")
        return f"{path.name} {'with CRLF' if is_code else 'added'}", None
    pattern = choose.choice([*READ[script] * 2, f"{script}.py", "weights.py"])
    path = max(project.glob(pattern), key=lambda path: path.stat().st_mtime)
    DAMAGE[how := choose.choice([*DAMAGE])](path)
    return f"{path.name} {how}", path.name


def main(script, seeds):
    first, _, last = seeds.partition("-")
    with scratch_lab() as lab:
        alpha, beta = hosts = apart(lab)
        variables = give_resuming(alpha, script)
        job = ("--", f"{script}.py")
        assert run(alpha, "--copy", *job, env=variables).wait().returncode == 0
        for seed in range(int(first), int(last or first) + 1):
            choose = random.Random(f"{script} {seed}")
            copying = run(alpha, "--copy", "--no-script", "--", "true", job[1], env=variables)
            assert copying.wait().returncode == 0, copying.output
            what, name = plant(choose, beta.home / "project", script)
            done = run(alpha, "--no-copy", "--json", *job, env=variables).wait()
            found = [f for f in done.report["findings"] if f["code"] == "job-differs"]
            if name:
                is_named = any(name in str(finding) for finding in found)
                right = is_named and done.returncode and "has weights" not in done.output
            else:
                right = not (found or done.returncode)
            when = "while starting" if "Starting the job" in done.stderr else "before the start"
            print(seed, what, when if name else "harmless", "right" if right else "WRONG", sep=": ")
            if not right:
                print(done.stderr[-3000:], done.report["findings"])
            for host in hosts:
                shutil.rmtree(host.home / "project/unhang-out/runs", ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
