"""What the public names take and refuse. tests/lab/test_api.py runs checkups through them."""

import contextlib
import dataclasses
import os
import sys
from pathlib import Path

import pytest

from tests.core.model.test_schema import SAVED
from unhang.core import BadInput, Checkup, Options, Report, load_report
from unhang.core.job.explain import explain_files
from unhang.core.lint import lint_files
from unhang.core.reports.loading import MAX_REPORT_BYTES, parse_report


def test_options_take_paths_and_lists_in_any_form(tmp_path):
    options = Options(out=str(tmp_path), env_file="~/job.env", peers="beta")
    assert options == Options(out=tmp_path, env_file=Path.home() / "job.env", peers=["beta"])
    assert (options.out, options.peers) == (tmp_path, ("beta",))
    assert Checkup(dataclasses.replace(options, env_file="", python=Path(sys.executable)))
    with pytest.raises(dataclasses.FrozenInstanceError):
        options.out = None


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"role": "server"}, "role is check, host or join"),
        ({"fix": "no"}, "fix must be True or False, not 'no'"),
        ({"port": "29500"}, "port must be a whole number, not '29500'"),
        ({"procs": True}, "procs must be a whole number"),
        ({"machines": 10**400}, "must be from 2 to 16"),
        ({"wait": None}, "wait must be a number of seconds"),
        ({"wait": float("nan")}, "must be from 0 to 86400, not nan"),
        ({"code": 12345678}, "code must be a string"),
        ({"peers": [("beta", 1)]}, "peers must be a list of strings"),
        ({"peers": None}, "peers must be a list of strings"),
        ({"out": 7}, "out must be a path"),
        ({"out": "a\0b"}, "out must be a path"),
        ({"python": ["python"]}, "python must be a path"),
        ({"backend": ["gloo"]}, "gloo or nccl"),
        ({"role": "host"}, "Give the host a code"),
    ],
)
def test_a_wrong_option_is_named(wrong, cause):
    with pytest.raises(BadInput, match=cause):
        Checkup(Options(**wrong))


def test_a_dictionary_is_not_options():
    with pytest.raises(BadInput, match="takes Options"):
        Checkup({"role": "check"})


def test_a_folder_stands_for_its_report(tmp_path):
    (tmp_path / "report.json").write_text(SAVED[0].read_text(), "utf-16")
    (tmp_path / "earlier").mkdir()
    (tmp_path / "earlier/report.json").write_bytes(SAVED[1].read_bytes())
    assert load_report(str(tmp_path)) == load_report(SAVED[0])
    assert explain_files([tmp_path]) == explain_files(SAVED[:1])


READERS = {
    "load_report": load_report,
    "explain": lambda path: explain_files([path]),
    "lint": lambda path: lint_files([path]),
    "env_file": lambda path: Checkup(Options(env_file=path)),
}


@pytest.mark.skipif(sys.platform == "win32", reason="needs a FIFO and /dev/zero")
@pytest.mark.parametrize("reader", READERS)
def test_what_is_no_file_is_refused_without_waiting(reader, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(BadInput, match="/dev/zero is a device"):
        READERS[reader](Path("/dev/zero"))
    with contextlib.suppress(BadInput):  # it reads as empty, which is a valid script
        assert "nothing to check" in READERS[reader](tmp_path / "pipe").summary
    for name in ("loop", "x" * 5000, "a\0b"):
        with pytest.raises(BadInput):
            READERS[reader](tmp_path / name)


@pytest.mark.parametrize("reader", ["load_report", "explain"])
def test_a_report_past_a_limit_is_refused(reader, tmp_path):
    (file := tmp_path / "job.json").write_text('{"schema": 1, "more": ' + "[" * 100_000)
    with pytest.raises(BadInput, match=r"job\.json: This is not an unhang report"):
        READERS[reader](file)
    file.write_text('{"schema": 1, "more": "' + "x" * MAX_REPORT_BYTES)
    with pytest.raises(BadInput, match="32 MB"):
        READERS[reader](file)


def test_a_file_name_that_is_not_unicode_can_be_reported():
    report = Report(command="lint", summary=b"caf\xe9.py".decode(errors="surrogateescape"))
    assert parse_report(report.to_json()).summary == "caf?.py"
