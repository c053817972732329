import importlib.util
import json
import re
import tracemalloc
from pathlib import Path

import pytest

from unhang.core.base.errors import BadInput
from unhang.core.lint import check, lint_files

HEAD = "import torch.distributed as dist\n"
MISTAKE = HEAD + "dist.init_process_group('gloo', rank=0, world_size=2)  # größer\n"
WORDS = re.compile("distributed(?! under| on an)|ccelerator|fabric|is_global_zero")
FORKING = "".join(f"def f{n}():\n" + f"    f{n + 1}()\n" * 9 for n in range(12))


def lint(folder, content, name="train.py"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return lint_files([folder / name])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_reads_a_script_however_it_was_saved(encoding, ending, tmp_path):
    [finding] = lint(tmp_path, MISTAKE.replace("\n", ending).encode(encoding)).errors
    assert finding.location == f"{tmp_path / 'train.py'}:2"


def test_a_coding_comment_names_the_encoding(tmp_path):
    [finding] = lint(tmp_path, f"# coding: cp1252\n{MISTAKE}".encode("cp1252")).errors
    assert finding.evidence[0].endswith("größer")


def test_another_encoding_in_a_comment_does_not_stop_an_import_or_the_check(tmp_path):
    assert lint(tmp_path, MISTAKE.encode("cp1252")).errors


@pytest.mark.parametrize("text", ["+AGE-", "~{<:Ky2;S{#,NpJ)l6HK!#~}", "\x1b$B", "\x0c\x1a"])
def test_ascii_is_never_taken_for_another_encoding(text, tmp_path):
    assert lint(tmp_path, f"x = '{text}'\n{MISTAKE}").errors


def notebook(*cells):
    kinds = ["markdown" if cell.startswith("# Title") else "code" for cell in cells]
    pairs = zip(kinds, cells, strict=True)
    return json.dumps({"cells": [{"cell_type": k, "source": c.splitlines(True)} for k, c in pairs]})


def test_a_notebook_is_read_cell_by_cell(tmp_path):
    content = notebook(
        "# Title\nIt's text.",
        "!pip install \\\n  torch\nfiles = !ls\n" + HEAD + "dist?",
        "%%bash\nif true; then echo; fi",
        "x = (5\n% 2)",
        "pip install torch==2.13.0",
        "%%time\nif dist.get_rank() == 0:\n    %time f()\n    dist.barrier()",
    )
    [finding] = lint(tmp_path, content, "a.ipynb").errors
    assert finding.location == f"{tmp_path / 'a.ipynb'}:cell 6:4"
    assert "on line 2 of cell 6" in finding.summary


def test_a_large_literal_takes_little_memory_and_keeps_the_lines(tmp_path):
    source = "x = [" + ("[" + "1," * 500 + "'a'],\n") * 101 + "]\n" + MISTAKE
    tracemalloc.start()
    try:
        [finding] = lint(tmp_path, source).errors
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert finding.location.endswith(":104")
    assert peak < 30 * len(source)


def test_a_huge_number_can_be_quoted(tmp_path):
    source = f"{HEAD}if dist.get_rank() == 0 and x < 0x{'f' * 5000}:\n    dist.barrier()"
    assert lint(tmp_path, source).findings[0].code == "barrier-skipped"


def test_never_runs_the_script(tmp_path):
    report = lint(tmp_path, f"open({str(tmp_path / 'ran')!r}, 'w')\n{MISTAKE}")
    assert report.errors
    assert not (tmp_path / "ran").exists()


def test_says_which_ranks_are_missing(tmp_path):
    source = HEAD + (
        "import torch.multiprocessing as mp\n"
        "mp.spawn(lambda i: dist.init_process_group('gloo', rank=i, world_size=4), nprocs=2)"
    )
    assert "nobody starts ranks 2 and 3" in lint(tmp_path, source).errors[0].summary


UNUSABLE = {
    "syntax": ("x = 1\ndef f(:\n", r"train\.py:2: this is not valid"),
    "python 2": ("print 'hello'\n", "Python 2"),
    "binary": (bytes(range(256)) * 8, r"train\.py.*binary file"),
    "utf-16": (MISTAKE.encode("utf-16"), "UTF-16, which Python cannot run.*save it.*UTF-8"),
    "utf-16 without a mark": (MISTAKE.encode("utf-16-le"), "cannot run.*UTF-16.*save it.*UTF-8"),
    "code page": ("x = 'größer'".encode("cp1252"), "cannot run it either.*save it.*UTF-8"),
    "collectives": (MISTAKE + "dist.barrier()\n" * 1000, "more than 1,000 collectives"),
    "huge": ("#" * 2**22, "larger than the limit of 2 MB"),
    "brackets": ("(" * 5000, "too many nested"),
    "long sum": (MISTAKE + "x = " + "1 + " * 50_000 + "1", "nested too deeply"),
    "long chain": (MISTAKE + "if a: pass\n" + "elif a: pass\n" * 600, "nested too deeply"),
    "endless paths": (MISTAKE + FORKING + "f0()", "too many paths"),
    "doubling": (MISTAKE + "def f(*a): return a\na = 1, 1\n" + "a = f(*a, *a)\n" * 60, "too many"),
}


@pytest.mark.parametrize("kind", UNUSABLE)
def test_what_cannot_be_checked_is_refused_with_the_reason(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(check, "MAX_STEPS", 20_000)
    content, message = UNUSABLE[kind]
    with pytest.raises(BadInput, match=message):
        lint(tmp_path, content)


def test_a_broken_file_in_a_folder_neither_stops_nor_passes(tmp_path):
    (tmp_path / "env").mkdir()
    (tmp_path / "env" / "pyvenv.cfg").touch()
    (tmp_path / "env" / "library.py").write_text(MISTAKE)
    (tmp_path / "old.py").write_text("print 1")
    (tmp_path / "train.py").write_text(MISTAKE, "utf-8")
    report = lint_files([tmp_path])
    assert [finding.code for finding in report.findings] == ["not-checked", "rank-missing"]
    assert "1 file could not be checked" in report.summary


def test_folders_that_are_left_out_are_named(tmp_path):
    for name in ".old/a.py", "env/pyvenv.cfg", ".git/HEAD", "__pycache__/a.pyc", "src/a.py":
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).touch()
    (tmp_path / "link").symlink_to("src")
    hidden, link, env = (tmp_path / name for name in (".old", "link", "env"))
    assert lint_files([tmp_path]).summary.endswith(f"Not read: {hidden}, {link} and {env}.")
    both = lint_files([tmp_path, hidden]).summary
    assert "2 files" in both
    assert ".old" not in both


def test_each_unread_file_is_listed_with_its_reason(tmp_path):
    (tmp_path / "a.ipynb").write_text("{")
    (tmp_path / "b.ipynb").write_text(notebook("x = 1", "def f(:"))
    (tmp_path / "c.py").symlink_to("gone.py")
    (tmp_path / "d.py").write_bytes(bytes(9))
    (tmp_path / "train.py").write_text(MISTAKE, "utf-8")
    *unread, mistake = lint_files([tmp_path]).findings
    reasons = ["not a Jupyter notebook", "cell 2:1: this is not valid", "No such file", "binary"]
    assert all(r in f.summary for r, f in zip(reasons, unread, strict=True))
    assert mistake.code == "rank-missing"


@pytest.mark.parametrize(
    "comment", ["", "# Copied from transformers", "# software distributed under the License"]
)
def test_a_script_without_torch_is_not_called_correct(comment, tmp_path):
    assert "nothing to check" in lint(tmp_path, f"{comment}\nprint(1)").summary


def test_too_many_files_are_refused_unread(tmp_path, monkeypatch):
    monkeypatch.setattr(check, "MAX_SCRIPTS", 2)
    for name in "abc":
        (tmp_path / f"{name}.py").touch()
    for paths in ([tmp_path], list(tmp_path.iterdir())):
        with pytest.raises(BadInput, match="more than 2 Python files"):
            lint_files(paths)


def in_torch(folder):
    torch = Path(importlib.util.find_spec("torch").origin).parent
    return lint_files([torch / folder])


@pytest.mark.slow
@pytest.mark.parametrize(
    "folder",
    [
        "nn/parallel",
        "distributed/algorithms",
        "distributed/distributed_c10d.py",
        pytest.param("distributed", marks=pytest.mark.long),
    ],
)
def test_no_false_error_in_torch_itself(folder):
    assert in_torch(folder).findings == ()


@pytest.mark.long
@pytest.mark.timeout(3600)
@pytest.mark.parametrize(
    "package", ["torch", "accelerate", "transformers", "lightning", "torchmetrics"]
)
def test_no_false_error_in_the_frameworks(package):
    folder = Path(importlib.util.find_spec(package).origin).parent
    files = [f for f in folder.rglob("*.py") if WORDS.search(f.read_text("utf-8"))]
    files = [f for f in files if not f.is_relative_to(folder / "testing")]  # see the next test
    assert lint_files(files).errors == ()


@pytest.mark.long
def test_no_false_error_in_torchs_tests():
    """They desynchronise ranks on purpose. One leaves out a barrier, to see it time out."""
    tests = in_torch("testing/_internal/distributed")
    assert [error.code for error in tests.errors] == ["barrier-skipped"]
    assert "dist.barrier(group_id)" in tests.errors[0].evidence[-1]
    assert "could not be checked" not in tests.summary
