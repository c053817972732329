import contextlib

import pytest

from tests.core.project.machines import write
from unhang.core.agent.same_files import describe, difference, not_compared

PROJECT = {
    "src/train.py": "import os, model\nfrom lib import data as d\nload('out/last.pt')\n",
    "src/model.py": "1\n",
    "src/lib/data.py": "1",
    "src/unused.py": "1",
    "a.yaml": "1",
    "run.log": "1",
    "out/last.pt": "1",
}


@pytest.mark.parametrize(
    ("on_beta", "said", "stops"),
    [
        ({"src/model.py": b"1\r\n", "src/unused.py": "2", "run.log": "2"}, "", False),
        ({"src/model.py": "2"}, "src/model.py differs, and is newer on beta.", True),
        ({"src/lib/data.py": "2"}, "--backup -- src/lib/data.py beta:/there/", True),
        ({"a.yaml": "2"}, "a.yaml differs", True),
        ({"out/last.pt": "2"}, "out/last.pt differs", False),
        ({"out/last.pt": None}, "out/last.pt is only on alpha.", False),
    ],
)
def test_what_the_script_alone_finds(tmp_path, on_beta, said, stops):
    found = []
    for name, changes, age in (("alpha", {}, 10), ("beta", on_beta, 0)):
        write(tmp_path / name, PROJECT)
        write(tmp_path / name, changes)
        with contextlib.chdir(tmp_path / name):
            files = describe(["src/train.py", "--config=a.yaml", "--to", "run.log"])
        found.append({path: [digest, age, sure] for path, (digest, _, sure) in files.items()})
    text, does_stop = difference(["alpha", "beta"], *found, "/there")
    assert said in text and (bool(text), does_stop) == (bool(said), stops)


def test_large_checkpoints_of_one_size_are_told_apart(tmp_path, monkeypatch):
    monkeypatch.setattr("unhang.core.agent.same_files.MAX_BYTES", 1000)
    monkeypatch.chdir(tmp_path)
    seen = []
    for weights in b"1", b"1", b"2":
        (tmp_path / "last.pt").write_bytes(bytes(500_000) + weights * 50_000 + bytes(500_000))
        seen.append(describe(["train.py", "--resume=last.pt"]))
    stops = [difference(["alpha", "beta"], seen[0], other, "/there")[1] for other in seen[1:]]
    assert stops == [False, True]


def test_a_large_checkpoint_is_compared_with_one_that_was_cut_short(tmp_path, monkeypatch):
    monkeypatch.setattr("unhang.core.agent.same_files.MAX_BYTES", 1000)
    monkeypatch.chdir(tmp_path)
    seen = []
    for first, size in (900, 500), (0, 500), (0, 5000):  # the first file uses up the allowance
        write(tmp_path, {"first": bytes(first), "last.pt": bytes(size)})
        seen.append({"last.pt": describe(["train.py", "first", "last.pt"])["last.pt"]})
    stops = [difference(["alpha", "beta"], seen[1], other, "/there")[1] for other in seen]
    assert stops == [False, False, True]


def test_a_folder_is_said_to_be_left_out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path, {"train.py": "", "last/model.pt": "1", "logs/a": "1"})
    (tmp_path / "empty").mkdir()
    assert not_compared(["train.py", "--out=empty", "--to", "logs"], {}) == ""
    assert "Not compared: last." in not_compared(["train.py", "--resume=last"], {})
