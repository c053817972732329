"""Generated launch files, read by unhang and run by the real shell. `-s` shows the counts."""

import json
import os
import re
import subprocess
import sys
from unittest import mock

import pytest

from tests.lab import launch_files, shells
from tests.lab.hosts import PYTHON, TRAIN, wait_for
from tests.lab.launch_files import INHERITED
from tests.lab.rows import checkup, findings
from tests.lab.wine import Windows, windows_path
from unhang.core.base.errors import BadInput
from unhang.core.machine.variables import collect, collect_all
from unhang.core.model.variables import FROM_LAUNCHER, KNOWN

SIZES = [100, pytest.param(600, marks=pytest.mark.long)]

# What torchrun's own parser makes of each list of arguments.
ASK_TORCHRUN = """
import json, sys
from torch.distributed.elastic.rendezvous.utils import parse_rendezvous_endpoint
from torch.distributed import run

def settings(arguments):
    jobs = []
    run.elastic_launch = lambda config, entrypoint: lambda *_: jobs.append(config)
    run.main(arguments)
    [job] = jobs
    address, port = parse_rendezvous_endpoint(job.rdzv_endpoint, 29400)
    found = dict(MASTER_ADDR=address, MASTER_PORT=port or None)
    found.update(NODE_RANK=job.rdzv_configs.get("rank"))
    found.update(WORLD_SIZE=job.max_nodes * job.nproc_per_node, LOCAL_WORLD_SIZE=job.nproc_per_node)
    return {name: str(value) for name, value in found.items() if value is not None}

print(json.dumps([arguments and settings(arguments) for arguments in json.load(sys.stdin)]))
"""


def write_files(folder, shell, suffix, count, newline="\n"):
    """Each file, and whether it may get a message."""
    files = {}
    for seed in range(count):
        text, is_hard = launch_files.launch_file(shell, seed)
        (file := folder / f"{seed}{suffix}").write_text(text, newline=newline)
        files[file] = is_hard
    return files


def recording_programs(folder):
    """The environment for a shell whose `python` and `torchrun` write down what they get."""
    (folder / "bin").mkdir()
    for name in "python", "torchrun":
        (folder / "bin" / name).write_text(f'#!/bin/sh\n(echo {name} "$@"; env) > "$RECORD"\n')
        (folder / "bin" / name).chmod(0o755)
    return {**INHERITED, "PATH": f"{folder}/bin:/usr/bin:/bin", "HOME": str(folder)}


def what_the_jobs_got(files):
    environments, launches = [], []
    for file in files:
        command, *lines = file.with_suffix(".got").read_text(errors="replace").splitlines()
        variables = (line.split("=", 1) for line in lines if line.partition("=")[0] in KNOWN)
        environments.append({n: v for n, v in variables if v or n == "CUDA_VISIBLE_DEVICES"})
        launch = re.match(r"(torchrun|python +-m torch.distributed.run) (.*)", command)
        launches.append(launch and launch[2].split())
    ask = [sys.executable, "-c", ASK_TORCHRUN]
    answers = subprocess.check_output(ask, input=json.dumps(launches), text=True)
    for environment, flags in zip(environments, json.loads(answers), strict=True):
        replaced = FROM_LAUNCHER if flags else ()
        yield {n: v for n, v in environment.items() if n not in replaced} | (flags or {})


def assert_right_or_says_so(files):
    wrong, messages = [], 0
    for (file, is_hard), real in zip(files.items(), what_the_jobs_got(files), strict=True):
        try:
            with mock.patch.dict(os.environ, INHERITED, clear=True):
                read = collect(file)
        except BadInput as error:
            messages += 1
            nothing_set = "sets no" in str(error) or "does not export" in str(error)
            if (
                real.items() <= INHERITED.items()
                if nothing_set
                else is_hard and "line" in str(error)
            ):
                continue
            read = str(error)
        if read != real:
            wrong.append(f"{file.read_text()}unhang: {read}\nshell:  {real}\n")
    print(f"{len(files)} files, {sum(files.values())} with a hard line, {messages} messages")
    assert not wrong, f"{len(wrong)} are wrong:\n" + "\n".join(sorted(wrong, key=len)[:6])


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs bash")
@pytest.mark.parametrize("suffix", [".sh", pytest.param(".env", marks=pytest.mark.long)])
@pytest.mark.parametrize("count", SIZES)
def test_bash(tmp_path, count, suffix):
    files = write_files(tmp_path, launch_files.SH, suffix, count)
    environment = recording_programs(tmp_path)
    for file in files:
        record = {"RECORD": str(file.with_suffix(".got"))}
        subprocess.run(["bash", file], env=environment | record, cwd=tmp_path, timeout=60)
    assert_right_or_says_so(files)


@pytest.mark.skipif(sys.platform == "win32", reason="needs bash")
@pytest.mark.parametrize("count", SIZES)
def test_bash_with_windows_line_ends(tmp_path, count):
    environment, compared = recording_programs(tmp_path), 0
    for file in write_files(tmp_path, launch_files.SH, ".sh", count, "\r\n"):
        record = file.with_suffix(".got")
        variables = environment | {"RECORD": str(record)}
        subprocess.run(["bash", file], env=variables, cwd=tmp_path, capture_output=True, timeout=60)
        try:
            with mock.patch.dict(os.environ, INHERITED, clear=True):
                found = collect_all(file).line_ends
        except BadInput:
            continue
        if not found.break_script and "$((" not in file.read_text():  # Its sums fail in bash.
            compared += 1
            command, *lines = record.read_bytes().decode().split("\n")
            real = {line.partition("=")[0] for line in lines if "\r" in line} & set(KNOWN)
            replaced = set(FROM_LAUNCHER if "torch" in command else ())
            assert real - replaced == set(found.variables) - replaced, file.read_text()
    assert compared


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="the recording programs need sh")
@pytest.mark.parametrize("count", SIZES)
def test_powershell(tmp_path, count):
    files = write_files(tmp_path, launch_files.POWERSHELL, ".ps1", count)
    names = ", ".join(f"Env:{name}" for name in KNOWN)
    each = (
        f"0..{count - 1} | ForEach-Object {{ Remove-Item {names} -ErrorAction Ignore; "
        f"$env:NCCL_DEBUG = '{INHERITED['NCCL_DEBUG']}'; "
        '$env:RECORD = "$_.got"; & "./$_.ps1" }'
    )
    command = [shells.powershell(), "-NoProfile", "-NonInteractive", "-Command", each]
    subprocess.run(command, env=recording_programs(tmp_path), cwd=tmp_path, capture_output=True)
    assert_right_or_says_so(files)


@pytest.mark.long
def test_cmd(lab, tmp_path):
    (folder := tmp_path / "files").mkdir()
    files = write_files(folder, launch_files.CMD, ".cmd", 300, "\r\n")
    for name in "python", "torchrun":
        (folder / f"{name}.bat").write_text(f">%RECORD% echo {name} %*\nset >>%RECORD%\n")
    lines = (f"set RECORD={file.stem}.got\ncmd /c {file.name}\n" for file in files)
    (folder / "all.bat").write_text("".join(lines))
    windows = Windows(lab.host("alpha"))
    windows.run("cmd", "/c", windows_path(folder / "all.bat"), cwd=folder, env=INHERITED)
    assert_right_or_says_so(files)


@pytest.mark.long
def test_a_checkup_takes_its_job_from_torchruns_flags(lab):
    hosts = lab.pair()
    for rank, host in enumerate(hosts):
        host.env.clear()
        (host.home / "run.sh").write_text(
            'HEAD="${HEAD:-"192.168.77.10"}"\ntorchrun --nnodes 2 --nproc-per-node 2 '
            f"--node-rank {rank} --master-addr $HEAD --master-port 29611 train.py\n"
        )
    report, _ = checkup(*hosts, flags=["--env-file", "run.sh"])
    assert (report["verdict"], findings(report), report["plan"]["port"]) == ("works", [], 29611)
    assert [lane["rank"] for lane in report["evidence"]["trials"][0]["lanes"]] == [0, 1, 2, 3]


@pytest.mark.long
def test_windows_line_ends_fail_the_job_and_the_fix_cures_them(lab):
    alpha, beta = hosts = lab.pair()
    for rank, host in enumerate(hosts):
        host.env.clear()
        text = f"export MASTER_ADDR=192.168.77.10\nexport WORLD_SIZE=2 RANK={rank}\n"
        (host.home / "env.sh").write_text(text, newline="\r\n" if rank else "\n")
    report, _ = checkup(alpha, beta, flags=["--env-file", "env.sh"])
    (finding,) = (f for f in report["findings"] if f["severity"] != "info")
    assert (report["verdict"], finding["code"]) == ("fixed", "windows-line-ends")
    assert (finding["machine"], report["evidence"]["trials"][0]["state"]) == ("beta", "failed")
    beta.sh(*finding["fix"]["commands"])
    assert collect_all(beta.home / "env.sh").line_ends is None


BOTH = "192.168.77.10 alpha\n192.168.77.20 beta"


@pytest.mark.long
@pytest.mark.parametrize(
    ("on_alpha", "on_beta", "flags", "at_fault"),
    [
        (BOTH, BOTH, "", []),
        ("127.0.1.1 alpha", BOTH, "", ["alpha"]),
        (BOTH, "127.0.1.1 beta", "", ["beta"]),
        ("127.0.1.1 alpha", "127.0.1.1 beta", "--local-addr {address}", []),
    ],
    ids=["healthy", "no store", "unknown name", "addresses given"],
)
def test_a_c10d_rendezvous_works_only_if_torchrun_agrees(lab, on_alpha, on_beta, flags, at_fault):
    hosts = lab.pair()
    for host, names in zip(hosts, (on_alpha, on_beta), strict=True):
        host.env.clear()
        host.set_hosts(names)
        is_host = f",is_host={host is hosts[0]}" if flags else ""
        (host.home / "run.sh").write_text(
            f"export GLOO_SOCKET_IFNAME=eth0\n{PYTHON} -m torch.distributed.run --nnodes 2 "
            "--rdzv-backend c10d --rdzv-endpoint 192.168.77.10:29400 "
            f"--rdzv-conf read_timeout=30{is_host} {flags.format(address=host.address)} {TRAIN}\n"
        )
    report, _ = checkup(*hosts, flags=["--env-file", "run.sh"])
    errors = [(f["code"], f["machine"]) for f in report["findings"] if f["severity"] != "info"]
    assert errors == [("c10d-name-wrong", name) for name in at_fault]
    assert report["verdict"] == ("fixed" if at_fault else "works")
    jobs = [host.start("sh", "run.sh") for host in hosts]
    signs = ("trained in a world of 2", "RendezvousConnectionError", "cannot be retrieved (gai")
    wait_for(lambda: any(sign in jobs[1].output for sign in signs), 150)
    assert (signs[0] in jobs[1].output) == (not at_fault), jobs[1].output
