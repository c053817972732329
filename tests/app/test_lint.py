import json

import pytest
from click.testing import CliRunner

from tests.lab.hosts import TRAIN
from unhang.app.cli import cli as main

SKIPS = """\
import torch.distributed as dist
dist.init_process_group("gloo")
if dist.get_rank() == 0:
    dist.barrier()
"""


@pytest.fixture
def lint(tmp_path, monkeypatch):
    def run(source, *options):
        (tmp_path / "train.py").write_text(source)
        return CliRunner().invoke(main, ["lint", "train.py", *options])

    monkeypatch.chdir(tmp_path)
    return run


def test_prints_file_and_line_as_compilers_do(lint):
    result = lint(SKIPS)
    assert result.exit_code == 1
    assert result.stdout.startswith("train.py:4: error: Rank 0 calls barrier and rank 1 does not")


def test_json_is_one_report(lint):
    [finding] = json.loads(lint(SKIPS, "--json").stdout)["findings"]
    assert (finding["code"], finding["location"]) == ("barrier-skipped", "train.py:4")


def test_a_warning_does_not_fail(lint):
    result = lint(SKIPS.replace("== 0", "== 0 and verbose"))
    assert result.exit_code == 0
    assert result.stdout.startswith("train.py:4: warning: ")


def test_a_note_is_one_for_all_lines_and_leaves_standard_output_empty(lint):
    saves = "if a.is_main_process:\n    a.save_state()\na.wait_for_everyone()\n"
    result = lint("import accelerate\na = accelerate.Accelerator()\n" + saves * 2)
    assert (result.exit_code, result.stdout) == (0, "")
    assert result.stderr.startswith("train.py:4: note: 2 lines could hang if the model is sharded")


def test_is_silent_on_correct_code():
    result = CliRunner().invoke(main, ["lint", TRAIN])
    assert (result.exit_code, result.stdout) == (0, "")


def test_a_syntax_error_is_named(lint):
    result = lint("def f(:\n")
    assert result.exit_code == 2
    assert "train.py:1: this is not valid" in result.stderr
