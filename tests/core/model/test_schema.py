"""Reports of check, host, join, watch and inspect are validated in their lab tests too."""

import json
from pathlib import Path

import msgspec
import pytest
from click.testing import CliRunner

from tests.core.job.explain.test_recorded import logs_of
from tests.core.lint.test_sources import MISTAKE
from tests.core.schema import SCHEMA, VALIDATOR, valid
from unhang.app.cli import cli
from unhang.core.model.report import Report
from unhang.core.reports.loading import parse_report

SAVED = sorted((Path(__file__).parents[1] / "reports").glob("*.json"))
INTERNAL = ("plan", "evidence", "timeline")


def test_the_command_prints_a_sound_schema():
    printed = json.loads(CliRunner().invoke(cli, ["schema"]).stdout)
    VALIDATOR.check_schema(printed)
    assert printed == SCHEMA


def assert_describes(schema, kind):
    if "$ref" in schema:
        schema = SCHEMA["$defs"][schema["$ref"].rpartition("/")[2]]
    kinds = getattr(kind, "types", [kind])
    if any(isinstance(one, msgspec.inspect.LiteralType) for one in kinds):
        values = {value for one in kinds for value in getattr(one, "values", [None])}
        assert set(schema["enum"]) == values
    elif isinstance(kind := kinds[0], msgspec.inspect.StructType):
        assert schema["properties"].keys() == {field.name for field in kind.fields}
        for field in kind.fields:
            part = schema["properties"][field.name]
            assert part.keys() & {"description", "$ref"}
            if (kind.cls is Report and field.name in INTERNAL) or field.name == "excerpts":
                assert part.keys() == {"description", "type"}
            else:
                assert_describes(part, field.type)
    elif isinstance(kind, msgspec.inspect.VarTupleType):
        assert_describes(schema["items"], kind.item_type)
    elif "const" not in schema:
        names = {
            "StrType": "string",
            "IntType": "integer",
            "FloatType": "number",
            "BoolType": "boolean",
            "NoneType": "null",
        }
        stated = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
        assert set(stated) == {names[type(one).__name__] for one in kinds}


def test_it_is_current():
    assert_describes(SCHEMA, msgspec.inspect.type_info(Report))
    assert SCHEMA["properties"]["schema"]["const"] == Report(command="").schema


@pytest.mark.parametrize("file", SAVED, ids=lambda file: file.stem)
def test_released_reports_fit_and_so_do_their_replays(file):
    saved = valid(json.loads(file.read_bytes()))
    again = valid(json.loads(CliRunner().invoke(cli, ["explain", "--json", str(file)]).stdout))
    assert [(f["code"], f["severity"]) for f in again["findings"]] == [
        (f["code"], f["severity"]) for f in saved["findings"]
    ]


def test_the_reports_of_explain_lint_and_undo_fit(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    (tmp_path / "train.py").write_text(MISTAKE, "utf-8")
    for command, *files in (["explain", *logs_of("busy")], ["lint", tmp_path], ["undo"]):
        printed = CliRunner().invoke(cli, [command, "--json", *map(str, files)]).stdout
        report = valid(json.loads(printed))
        assert (report["command"], bool(report["findings"])) == (command, bool(files))


def changed(change):
    report = json.loads(SAVED[0].read_bytes())
    change(report)
    return report


@pytest.mark.parametrize(
    "change",
    [
        lambda report: report.update(schema=2),
        lambda report: report.update(verdict="fine"),
        lambda report: report.update(evidence=[]),
        lambda report: report.pop("findings"),
        lambda report: report["machines"].append("gamma"),
        lambda report: report["checks"][0].update(state="skipped"),
        lambda report: report["findings"][0].update(severity="fatal"),
        lambda report: report["findings"][0].update(code="Not A Code"),
        lambda report: report["findings"][0].pop("fix"),
        lambda report: report["findings"][0]["fix"].update(commands="one line"),
    ],
)
def test_a_wrong_report_does_not_fit(change):
    assert not VALIDATOR.is_valid(changed(change))


def test_what_a_later_release_may_add_fits_and_is_read():
    def add(report):
        finding = report["findings"][0]
        for part in (report, finding, finding["fix"], report["checks"][0], report["machines"][0]):
            part["new"] = [1]
        report["command"] = finding["code"] = "something-new"

    assert parse_report(json.dumps(valid(changed(add)))).findings[0].code == "something-new"
    valid(changed(lambda report: report.update({name: {"other": 1} for name in INTERNAL})))
