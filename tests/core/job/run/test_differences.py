"""Real folders, compared as two machines would be."""

import subprocess
import sys

import msgspec
import pytest
from msgspec.structs import replace

from unhang.core.job.run import fingerprint
from unhang.core.job.run.differences import compare
from unhang.core.job.run.order import Order


@pytest.fixture
def machine(tmp_path, monkeypatch):
    def make(name, files, command="train.py", commit=None):
        for file, text in {"train.py": "", **files}.items():
            (tmp_path / name / file).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name / file).write_text(text)
        monkeypatch.chdir(tmp_path / name)
        if commit:
            git = ["git", "-c", "user.name=a", "-c", "user.email=a@b"]
            for step in ["init", "-q"], ["commit", "-q", "--allow-empty", "-m", commit]:
                subprocess.run([*git, *step], check=True)
        taken = fingerprint.take_fingerprint(Order((sys.executable, *command.split())))
        return msgspec.json.decode(msgspec.json.encode(taken), type=type(taken))

    return make


def summaries(alpha, beta):
    return [finding.summary for finding in compare({"alpha": alpha, "beta": beta}).findings]


def test_what_rightly_differs_is_not_reported(machine):
    launcher = "-m torch.distributed.run --node-rank {0} train.py --rank={0} --node_rank {0}"
    others = (".venv/x.py", "env/pyvenv.cfg", "env/x.py", "notes.txt", ".git/x.py")
    alpha = machine("a", {**dict.fromkeys(others, "1"), "scratch.py": ""}, launcher.format(0))
    beta = machine("b", dict.fromkeys(others, "2"), launcher.format(1))
    assert compare({"alpha": alpha, "beta": beta}) == compare({"alpha": alpha, "beta": alpha})
    assert summaries(alpha, beta) == []


def test_modules_named_files_and_commits_are_compared_by_hash(machine):
    def project(name):
        files = dict.fromkeys(["tools/train.py", "src/pkg/net.py", "c.yaml"], "private " + name)
        return machine(name, files, "tools/train.py --config=c.yaml", commit=name)

    alpha, beta = project("a"), project("b")
    assert summaries(alpha, beta) == [
        "beta differs from alpha in the script train.py, 2 files and the git commit."
    ]
    assert b"private" not in msgspec.json.encode(alpha)


def test_versions_are_read_without_importing(machine):
    alpha = machine("a", {})
    assert alpha.packages["torch"][0].isdigit()
    beta = replace(alpha, packages={**alpha.packages, "torch": "1.10.2", "timm": "1"})
    assert summaries(alpha, beta) == ["beta differs from alpha in the version of torch."]


def test_a_large_project_is_compared_in_part_and_says_so(machine, monkeypatch):
    monkeypatch.setattr(fingerprint, "MAX_FILES", 20)
    data = {f"data/{n}.jpg": "" for n in range(300)} | {"data/deep/unseen.py": ""}
    assert machine("a", data).files == {}
    large = machine("b", {f"pkg/m{n}.py": "" for n in range(30)})
    (check,) = compare({"alpha": large, "beta": large}).checks
    assert (len(large.files), check.state) == (19, "not-checked")
