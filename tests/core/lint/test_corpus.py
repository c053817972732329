"""Each script in the text files must give exactly the findings marked in it with `#>`.

A line `--- NAME` starts another file of the script's project. Only the script is named to lint.
"""

import re
from pathlib import Path

import pytest

from unhang.core.lint import lint_files

IMPORTS = """\
import argparse, os, socket, sys, time
import torch
import torch.distributed as dist
import torch.multiprocessing as mp
"""


def scripts(name):
    _, *parts = re.split(r"^=== (.*)\n", Path(__file__).with_name(name).read_text(), flags=re.M)
    pairs = zip(parts[::2], parts[1::2], strict=True)
    return [pytest.param(IMPORTS + body, id=title) for title, body in pairs]


def files(source):
    script, *parts = re.split(r"^--- (.*)\n", source, flags=re.M)
    others = zip(parts[::2], parts[1::2], strict=True)
    return {"train.py": script} | {n: IMPORTS * n.endswith(".py") + text for n, text in others}


def found(source, folder, named="train.py"):
    for name, text in files(source).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(re.sub(r" *#>.*", "", text))
    return sorted((f.location, f.severity, f.code) for f in lint_files([folder / named]).findings)


def marked(source, folder):
    return sorted(
        (f"{folder / name}:{number}", *line.partition("#>")[2].split())
        for name, text in files(source).items()
        for number, line in enumerate(text.splitlines(), 1)
        if "#>" in line
    )


@pytest.mark.parametrize("source", scripts("mistakes.txt") + scripts("framework_mistakes.txt"))
def test_names_the_mistake_and_its_line(source, tmp_path):
    assert found(source, tmp_path) == marked(source, tmp_path) != []


@pytest.mark.parametrize("named", ["train.py", "."])
@pytest.mark.parametrize("source", scripts("projects.txt"))
def test_follows_imports_from_a_script_and_in_a_folder(source, named, tmp_path):
    assert found(source, tmp_path, named) == marked(source, tmp_path)


@pytest.mark.parametrize("source", scripts("correct.txt") + scripts("framework_correct.txt"))
def test_is_silent_on_correct_code(source, tmp_path):
    assert found(source, tmp_path) == []
