"""What a real rank notes, through the hook that every watched job gets."""

import os
import subprocess
import sys

import pytest

from tests.lab.hosts import UNHANG
from unhang.core.project.journal import Journal, Setup
from unhang.core.project.names import Folders

JOB = """
import os, pathlib, pickle, shutil
import safetensors, torch
from safetensors.torch import load_file, save_file

os.getenv("LR"), pathlib.Path("absent").exists(), os.environ.copy()
torch.load("given.pt", mmap=True) if os.path.exists("given.pt") else None
weight = torch.ones(2, requires_grad=True)
weight.sum().backward()
os.mkdir("draft")
for _ in range(2):
    torch.save(weight, "last.pt")
save_file({"w": weight.detach()}, "draft/w.safetensors")
os.rename("draft", "out")
load_file("out/w.safetensors"), torch.load("last.pt", mmap=True)
assert isinstance(safetensors.safe_open("out/w.safetensors", "pt"), safetensors.safe_open)
assert pickle.loads(pickle.dumps(os.stat))(".") == os.stat(path=".")
os.symlink("nowhere", "link"), shutil.copy2("link", "copy", follow_symlinks=False)

@torch.compile(fullgraph=True, backend="eager")
def scaled(x):
    return x * float(os.environ.get("LR", "2"))

assert scaled(weight).sum() == 4
"""


@pytest.mark.long
def test_files_of_compiled_code_are_seen_and_the_job_runs_as_it_would(tmp_path):
    (project := tmp_path / "project").mkdir()
    (project / "job.py").write_text(JOB)
    folder = Journal.begin(tmp_path, Setup(run="1"))
    (folder / "hold").unlink()
    command = [UNHANG, "watch", "--", sys.executable, "job.py"]
    variables = {**os.environ, "UNHANG_USES": str(folder)}
    done = subprocess.run(command, cwd=project, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    (journal := Journal(folder)).read(Folders(project, {}))
    assert {name: (w.times, w.kind) for name, w in journal.written.items() if w.times} == {
        "last.pt": (2, "result"),
        "out/w.safetensors": (1, "result"),
    }
    assert journal.uses.items() >= {
        (("absent", False), "missed"),
        (("given.pt", False), "missed"),
        (("last.pt", True), "read"),
        (("out/w.safetensors", True), "read"),
    }
    assert list(journal.own_variables) == ["LR"]
