"""Each script in the text files must give exactly the findings marked in it with `#>`."""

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


def found(source, folder):
    (folder / "train.py").write_text(re.sub(r" *#>.*", "", source))
    findings = lint_files([folder / "train.py"]).findings
    return sorted((int(f.location.rpartition(":")[2]), f.severity, f.code) for f in findings)


@pytest.mark.parametrize("source", scripts("mistakes.txt") + scripts("framework_mistakes.txt"))
def test_names_the_mistake_and_its_line(source, tmp_path):
    lines = enumerate(source.splitlines(), 1)
    marked = [(n, *line.partition("#>")[2].split()) for n, line in lines if "#>" in line]
    assert marked
    assert found(source, tmp_path) == marked


@pytest.mark.parametrize("source", scripts("correct.txt") + scripts("framework_correct.txt"))
def test_is_silent_on_correct_code(source, tmp_path):
    assert found(source, tmp_path) == []
