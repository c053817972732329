"""Bad input to check, host and join is refused before anything starts."""

import pytest
from click.testing import CliRunner

from unhang.app.cli import cli


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["join", "42"], "too short"),
        (["host", "--peer", "192.168.1.300"], "not an address"),
        (["host", "--peer", "beta:99999"], "1 to 65535"),
        (["host", "--ssh", "me@beta; id"], "not an SSH destination"),
        (["host", "--machines", "17"], "2 to 16"),
        (["host", "--wait", "nan"], "The wait"),
        (["host", "train.py"], "goes after --"),
        (["check", "--port", "0"], "1 to 65535"),
        (["check", "--procs", "0"], "1 to 64"),
        (["check", "--python", "no-such-python"], "does not exist"),
        (["check", "--interface", "no such adapter at all"], "no adapter called"),
        (["check", "--env-file", "missing.env"], "Cannot read"),
        (["check", "--out", "a-file/out"], "Cannot write to the folder"),
    ],
)
def test_bad_input(arguments, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        "unhang.core.checkup.run.CheckupRun.run", lambda _: pytest.fail("it started")
    )
    (tmp_path / "a-file").touch()
    result = CliRunner().invoke(cli, [*arguments, "--json"])
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["a-file"]


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["host"], "from the variable"),
        (["join", "--peer", "alpha"], "from the variable"),
        (["join", "--", "train.py"], "from the variable"),
        (["host", "--code", "typed by hand"], "typed by hand"),
        (["join", "typed", "by", "hand"], "typed by hand"),
    ],
)
def test_the_code_may_come_from_a_variable(arguments, code, monkeypatch):
    given = []
    monkeypatch.setattr("unhang.app.commands.checkup._run", lambda _, **flags: given.append(flags))
    CliRunner().invoke(cli, arguments, env={"UNHANG_CODE": "from the variable"})
    assert [flags["code"] for flags in given] == [code]
