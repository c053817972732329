"""Harmful differences are named, and harmless ones are not, with no copying."""

import contextlib
import os
import shutil
import sqlite3
import subprocess
import sys
import time

import pytest

from tests.core.project.machines import contents, kept, write

JOB = """
    import glob, os, sys
    import model
    rank = os.environ["RANK"]
    seen = [model.WIDTH, os.environ.get("LR"), open(os.path.join("conf", "a" + ".yaml")).read()]
    seen += [open(name, "rb").read() for name in sorted(glob.glob("data/*.bin"))]
    open(f"shards/{rank}.txt").read()
    if rank == "0":
        open("prompts.txt").read(), open("data/about.json").read()
    if not os.path.exists("tokens.cache"):
        open("tokens.cache", "w").write(str(os.getpid()))
    open("tokens.cache").read()
    first = int(open("out/last").read()) if os.path.exists("out/last") else 0
    if os.path.exists("random-state"):
        open("random-state").read()
    dict(os.environ)
    step()
    open("progress.txt", "a").write(rank * 3)
    open("random-state", "w").write(rank)
    if rank == "0":
        os.makedirs("out", exist_ok=True)
        open("out/draft", "w").write(str(first + 10))
        os.replace("out/draft", "out/last")
    print("from", first)
"""
BIG = bytes(3_000_000)
PROJECT = {
    "train.py": JOB,
    "model.py": "WIDTH = 8\n",
    "unused.py": "",
    "conf/a.yaml": "lr: 1",
    "data/0.bin": BIG,
    "data/1.bin": "1",
    "shards/0.txt": "0",
    "shards/1.txt": "1",
    "prompts.txt": "a",
    "data/about.json": "a",
}


@pytest.mark.parametrize(
    ("on_beta", "name", "before_the_start"),
    [
        ({"train.py": JOB + "\n    pass"}, "train.py", True),
        ({"model.py": "WIDTH = 9\n"}, "model.py", True),
        ({"model.py": None}, "model.py", True),
        ({"conf/a.yaml": "lr: 2"}, "conf/a.yaml", False),
        ({"conf/a.yaml": None}, "conf/a.yaml", False),
        ({"data/0.bin": BIG[:-1] + b"x"}, "data/0.bin", False),
        ({"data/0.bin": BIG[:-1]}, "data/0.bin", False),
        ({"data/1.bin": None}, "data/1.bin", False),
        ({"data/2.bin": "2"}, "data/2.bin", False),
        ({"shards/1.txt": "stale"}, "shards/1.txt", False),
        ({"shards/1.txt": None}, "shards/1.txt", False),
        ({"out/last": "50"}, "out/last", False),
    ],
)
def test_harmful(machines, on_beta, name, before_the_start):
    machines.write(PROJECT)
    write(machines.beta, on_beta)
    (finding,) = machines.run()
    assert (finding.code, finding.severity, finding.machine) == ("job-differs", "error", "beta")
    assert name in finding.summary and machines.started != before_the_start


@pytest.mark.parametrize("allowed", ["data/1.bin", "./data/", "data/*.bin"])
def test_a_difference_that_is_allowed_is_neither_named_nor_copied(machines, allowed):
    machines.write(PROJECT)
    write(machines.beta, {"data/1.bin": "own"})
    assert machines.run(allowed=[allowed], copy=True) == ()
    assert (machines.beta / "data/1.bin").read_text() == "own"


@pytest.mark.parametrize(
    "on_beta",
    [
        {},
        {"model.py": b"WIDTH = 8\r\n"},
        {"unused.py": "1", "README.md": "", "data/notes.md": "", "data/.DS_Store": ""},
        {"shards/0.txt": None},
        {"prompts.txt": None, "data/about.json": None},
        {"prompts.txt": "b"},
    ],
)
def test_harmless(machines, on_beta):
    machines.write(PROJECT)
    write(machines.beta, on_beta)
    assert machines.run() == ()
    assert machines.output == ["from 0\n"] * 2


def test_resuming(machines):
    write(machines.alpha, PROJECT)
    for first in (0, 10, 20):
        assert machines.run(answer=True) == ()
        assert machines.output == [f"from {first}\n"] * 2
    assert [(folder / "random-state").read_text() for folder in machines.folders] == ["0", "1"]
    assert (machines.beta / "progress.txt").read_text() == "1" * 9
    assert kept(machines.beta) == {} and len(machines.questions) == 1

    (finding,) = machines.run(copy=False)
    assert "out/last differs between alpha and beta" in finding.summary and not machines.started

    shutil.rmtree(machines.alpha / "out")
    assert machines.run(copy=True) == ()
    assert machines.output == ["from 0\n"] * 2 and kept(machines.beta) == {"out/last": b"20"}


def test_a_checkpoint_that_only_the_first_machine_has_stops_the_second_run(machines):
    machines.write(PROJECT)
    assert machines.run(ssh=False) == ()
    (finding,) = machines.run(ssh=False)
    assert finding.summary == "out/last is on alpha, and not on beta." and not machines.started


EVERY_MACHINE_SAVES = """
    import os
    first = int(open("last").read().split()[0]) if os.path.exists("last") else 0
    step()
    for done in range(first + 1, first + 4):
        if not (os.environ["RANK"] == "1" and done == 6):  # where it dies
            open("last", "w").write(f"{done} {os.getpid()}")
    print(first)
"""


def test_where_every_machine_saves_one_that_fell_behind_gets_the_latest(machines):
    machines.write({"train.py": EVERY_MACHINE_SAVES})
    for first in (0, 3, 6):
        assert machines.run(copy=True) == ()
        assert machines.output == [f"{first}\n"] * 2
    time.sleep(0.02)
    write(machines.alpha, {"last": "100 restored"})
    assert machines.run() == () and machines.output == ["100\n"] * 2


SHARDED = """
    import os, shutil
    rank = os.environ["RANK"]
    os.makedirs("out", exist_ok=True)
    saved = sorted(os.listdir("out"))
    for shard in ("0", "1") if saved else ():
        open(f"out/{saved[-1]}/{shard}").read()
    step()
    number = int(saved[-1]) + 1 if saved else 1
    os.mkdir(f"out/{number}")
    open(f"out/{number}/{rank}", "w").write(rank)
    if rank == "0" and saved:
        shutil.rmtree(f"out/{saved[-1]}")
    print(saved)
"""


def test_shards_are_gathered_and_removed_ones_do_not_come_back(machines):
    machines.write({"train.py": SHARDED})
    for saved in ([], ["1"], ["2"]):
        assert machines.run(copy=True) == ()
        assert machines.output == [f"{saved}\n"] * 2
    shutil.rmtree(machines.alpha / "out")
    assert machines.run() == () and machines.output == ["[]\n"] * 2
    assert "out/3/1" in kept(machines.beta)


def test_damage_in_a_data_set_is_found_before_the_file_is_read(machines):
    script = "import glob\nopen(sorted(glob.glob('set/*/*.jpg'))[0])\nstep()"
    machines.write({"train.py": script, "set/cat/1.jpg": "1", "set/dog/2.jpg": "22"})
    write(machines.beta, {"set/dog/2.jpg": "2"})
    (finding,) = machines.run()
    assert "lists set/dog/2.jpg on beta, where it is not as on alpha" in finding.summary


def test_a_file_of_credentials_that_the_job_reads_is_named_and_not_copied(machines):
    script = "import os\nos.path.isfile('.env') and open('.env')\nstep()"
    write(machines.alpha, {"train.py": script, ".env": "KEY=1"})
    (finding,) = machines.run(copy=True)
    assert finding.severity == "warning" and "secret .env, which alpha has" in finding.summary
    machines.align()
    assert ".env" not in contents(machines.beta)


@pytest.mark.parametrize(
    ("on_beta", "severity", "said"),
    [
        ("# mine\nLR='3e-5'\nMODEL=small\nHF_TOKEN=two\nDATA=/b\nRANK=1\nSEED=1", None, ""),
        ("LR=1e-4\nMODEL=small\nSEED=1", "error", "LR, which is '3e-5' on alpha, and '1e-4'"),
        ("LR=3e-5\nMODEL=large\nSEED=1", "error", "MODEL, which is a text with the checksum"),
        ("MODEL=small\nSEED=1", "error", "LR, which is '3e-5' on alpha, and not set"),
        ("LR=3e-5\nMODEL=small\nSEED=2", "warning", ".env, which has other settings on beta"),
    ],
)
def test_the_settings_in_a_dotenv_file_are_compared(machines, on_beta, severity, said):
    script = "import os\nopen('.env')\nos.getenv('LR'), os.getenv('MODEL')\nstep()"
    script += "\nos.environ['RANK'] == '0' and os.getenv('SEED')"
    machines.write({"train.py": script, ".env": on_beta})
    write(machines.alpha, {".env": "LR=3e-5\nMODEL=small\nHF_TOKEN=one\nDATA=/a\nSEED=1\n"})
    found = machines.run()
    assert [(f.severity, said in f.summary) for f in found] == [(severity, True)] * bool(said)
    assert "small" not in str(found) and all(".env" in f.fix.summary for f in found)
    assert machines.run(allowed=[".env"]) == ()


@pytest.mark.parametrize("then", ["", "open('events.log', 'a')"])
def test_a_log_is_compared_only_if_it_is_the_jobs_data(machines, then):
    machines.write({"train.py": f"open('events.log').read()\n{then}\nstep()", "events.log": "1"})
    write(machines.beta, {"events.log": "2"})
    for _ in range(2):
        found = machines.run(copy=True)
        assert ["different versions of events.log" in f.summary for f in found] == [True] * (
            not then
        )
        assert all("--copy" not in f.fix.summary and f.fix.commands for f in found)


def test_each_machine_may_list_its_own_shard(machines):
    machines.write({"train.py": "import glob\nfor f in glob.glob('d/*.bin'): open(f)\nstep()"})
    write(machines.alpha, {"d/part-0.bin": "0"})
    write(machines.beta, {"d/part-1.bin": "1"})
    machines.command += ["--data", "d"]
    assert machines.run() == ()


def test_checkpoints_of_different_steps_are_no_shards(machines):
    machines.write({"train.py": "import os\nopen(f'out/{max(os.listdir(\"out\"))}/w')\nstep()"})
    write(machines.alpha, {"out/step-200/w": "2"})
    write(machines.beta, {"out/step-100/w": "1"})
    assert "out/step-200/w" in machines.run()[0].summary


def test_a_file_outside_the_project_is_found_by_running_and_then_copied(machines):
    machines.write({"train.py": "open('/'.join(['..', 'sets', 'a.csv'])).read()\nstep()"})
    write(machines.alpha.parent, {"sets/a.csv": "1", "sets/b.csv": "2"})
    (finding,) = machines.run(copy=True)
    assert finding.summary == "The job reads ../sets/a.csv on alpha, and does not find it on beta."
    assert machines.run(copy=True) == ()
    assert contents(machines.beta.parent / "sets") == {"a.csv": b"1"}


def test_it_says_which_is_newer(machines):
    machines.write({"train.py": "1"})
    write(machines.beta, {"train.py": "2"})
    os.utime(machines.alpha / "train.py", (time.time() - 7260,) * 2)
    assert "The copy on beta is newer, by 2 hours." in machines.align().findings[0].summary
    (warning,) = machines.align(allowed=["*"]).findings
    assert warning.severity == "warning"


@pytest.mark.parametrize("name", ["'LR'", "'L' + 'R'"])
def test_a_variable_that_the_job_reads(machines, name):
    machines.write({"train.py": f"import os\nos.getenv({name}); os.getenv('DATA')\nstep()"})
    for variables, value in zip(machines.variables, "12", strict=True):
        variables.update(LR=value, UNREAD=value, DATA=f"/data/{value}")
    (finding,) = machines.run()
    assert finding.summary == "The job reads LR, which is '1' on alpha, and '2' on beta."
    assert machines.run(allowed=["LR"]) == ()


def test_a_secret_is_never_sent_or_stored(machines, tmp_path):
    machines.write({"train.py": "import os\nos.environ.get('HF_TOKEN')\nstep()"})
    machines.variables[0]["HF_TOKEN"] = secret = "hf_" + "Ab1" * 11
    (finding,) = machines.run()
    assert (finding.severity, machines.started) == ("warning", True)
    assert "the secret HF_TOKEN, which alpha has and beta lacks" in finding.summary
    assert not any(secret.encode() in content for content in contents(tmp_path).values())


def test_packages(machines, tmp_path):
    installed = [
        {"peft": "0.9", "trl": "1.0", "PyYAML": "6.0", "tqdm": "4", "extra": "1", "torch": "2+cpu"},
        {"trl": "1.1", "PyYAML": "5.0", "tqdm": "5", "unused": "1", "torch": "2+cu128"},
    ]
    for number, packages in enumerate(installed):
        folder = tmp_path / f"environment {number}"
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
        machines.pythons[number] = str(folder / "bin/python")
        for name, version in packages.items():
            module = name.replace("PyYAML", "yaml")
            record = {f"{name}-{version}.dist-info/RECORD": f"{module}.py,,", f"{module}.py": ""}
            write(next(folder.glob("lib/*/site-packages")), record)
    imports = "import os, peft, trl, yaml, tqdm, torch\ntry: import extra\nexcept ImportError: pass"
    machines.write({"train.py": imports})
    error, warning = machines.align().findings
    install = f"uv pip install --python '{machines.pythons[1]}' peft==0.9 trl==1.0 pyyaml==6.0"
    assert error.fix.commands == (install,)
    assert "trl is 1.0 on alpha, and 1.1 on beta. The one on beta is newer." in error.evidence
    assert warning.severity == "warning" and "imports extra" in warning.summary
    assert machines.align(allowed=["peft", "trl", "PyYAML"]).may_start


IN_COMPILED_CODE = """
    import sqlite3
    rows = sqlite3.connect("sets" + "/data.db")
    rows.execute("select * from rows")
    sqlite3.connect("own.db").execute("create table if not exists t (a)")
    step()
"""


def test_a_file_that_only_compiled_code_reads(machines):
    machines.write({"train.py": IN_COMPILED_CODE, "sets/about": ""})
    for number, folder in enumerate(machines.folders):
        with contextlib.closing(sqlite3.connect(folder / "sets/data.db")) as rows:
            rows.executescript(f"create table rows (a); insert into rows values ({number})")
    (gap,) = (c for c in machines.align().checks if "reads what differs" in c.name)
    assert gap.state == "not-checked" and "sets/data.db" in gap.reason
    (finding,) = machines.run()
    assert finding.severity == "error" and "versions of sets/data.db" in finding.summary
    assert machines.run(copy=True) == machines.run(copy=False) == ()


@pytest.mark.parametrize("imports", ["import model", "__import__('mod' + 'el')"])
def test_a_module_is_no_output_because_python_has_compiled_it(machines, imports):
    machines.write({"train.py": f"{imports}; step()", "model.py": "WIDTH = 8"})
    assert machines.run() == () and (machines.beta / "__pycache__").exists()
    write(machines.beta, {"model.py": "WIDTH = 16"})
    machines.command += ["--another-flag"]
    (finding,) = machines.run()
    assert finding.severity == "error" and "model.py" in finding.summary
