"""Seeded histories of edits and runs. The same job without unhang says which differences count."""

import os
import random
import shutil
import subprocess
import sys

import pytest

from tests.core.project.machines import contents, write

JOB = """
    import glob, json, os
    import model
    from parts import layer
    rank = os.environ["RANK"]
    plugin = __import__("plug" + "in")
    seen = [model.VALUE, layer.VALUE, plugin.VALUE, open("conf/a.yaml").read()]
    seen += [open(name).read() for name in sorted(glob.glob("data/*.bin"))]
    seen += [open("extra" + ".txt").read() if os.path.exists("extra" + ".txt") else None]
    saved = sorted(glob.glob("out/step-*/model"))
    seen += [open(saved[-1]).read() if saved else "new"]
    if not os.path.exists("tokens.cache"):
        open("tokens.cache", "w").write(str(os.getpid()))
    open("tokens.cache").read()
    step()
    open("progress.txt", "a").write(rank)
    if rank == "0":
        number = int(saved[-1].split("/")[1][5:]) + 10 if saved else 10
        os.makedirs(f"out/step-{number:03}", exist_ok=True)
        open(f"out/step-{number:03}/model", "w").write(str(number))
    print(seen)
"""
MODULES = ["model.py", "parts/layer.py", "plugin.py"]
NEEDED = [*MODULES, "conf/a.yaml", "data/0.bin"]
OPTIONAL = ["data/1.bin", "data/2.bin", "extra.txt", "README.md", "unused.py", "notes/a.txt"]


def change(choose, machines, number):
    folder = choose.choice(machines.folders)
    name, text = choose.choice([*NEEDED, *OPTIONAL, "out"]), f"VALUE = {number}" + " " * number
    if name == "out":
        shutil.rmtree(folder / name, ignore_errors=True)
    elif (folder / name).exists() and name in OPTIONAL and choose.random() < 0.5:
        write(folder, {name: None})
    else:
        write(folder, {name: text})


def plain_outputs(machines, scratch):
    outputs = []
    for rank, folder in enumerate(machines.folders):
        shutil.rmtree(scratch, ignore_errors=True)
        shutil.copytree(folder, scratch, ignore=shutil.ignore_patterns("__pycache__"))
        job = [sys.executable, "-S", "-c", "exec(open('train.py').read(), {'step': int})"]
        variables = {**os.environ, "RANK": str(rank)}
        outputs.append(subprocess.check_output(job, cwd=scratch, env=variables, text=True))
    return outputs


@pytest.mark.parametrize(
    "seed", [*range(2), *(pytest.param(n, marks=pytest.mark.long) for n in range(2, 25))]
)
def test_a_difference_is_named_exactly_when_the_ranks_would_differ(machines, tmp_path, seed):
    choose = random.Random(seed)
    machines.write({"train.py": JOB, "parts/__init__.py": "", **dict.fromkeys(NEEDED, "VALUE = 0")})
    for number in range(1, 9):
        for each in range(choose.randrange(3)):
            change(choose, machines, 3 * number + each)
        machines.command[1:] = choose.choice([[], [], ["--flag"]])
        copy, before = choose.random() < 0.5, contents(machines.beta)
        ours, theirs = plain_outputs(machines, tmp_path / "plain")
        errors = [f.summary for f in machines.run(copy=copy) if f.severity == "error"]
        if not errors:
            assert machines.output == [ours, ours], number
        elif not copy:
            assert ours != theirs, (number, errors)
        else:  # What only beta's user has put there is not moved away unasked.
            assert ours != theirs and before.keys() - contents(machines.alpha).keys(), errors
