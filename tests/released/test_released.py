"""What the docs of a release promised still works, and what it stored still opens."""

import json
import re
from dataclasses import asdict
from pathlib import Path

import msgspec
import pytest
from click.testing import CliRunner

from tests.core.schema import valid
from tests.released.files import FOLDER, LATEST, REPORTS, as_today
from tests.released.surface import surface
from unhang.app.cli import cli
from unhang.app.window import settings
from unhang.core import Report, load_report
from unhang.core.firewall import journal
from unhang.core.firewall.planning import lines
from unhang.core.model.catalogue import catalogue
from unhang.core.reports.loading import parse_report

PROMISED = json.loads((LATEST / "surface.json").read_text("utf-8"))
WITHDRAWN = ("exact_code",)
"""Each has its upgrade step in the changelog."""


def stored(name):
    return as_today(FOLDER / f"{name}.json")


def lost(old, new, path=""):
    """The paths at which `new` lacks a value of `old`, or has another."""
    if isinstance(old, dict) and isinstance(new, dict):
        found = [f"{path}/{key}" for key in old if key not in new]
        return found + [p for k in old if k in new for p in lost(old[k], new[k], f"{path}/{k}")]
    if isinstance(old, list) and isinstance(new, list) and "/calls/" in path:
        new = new[: len(old)]  # a call is a row of fields, and gains them at its end
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return lost(dict(enumerate(old)), dict(enumerate(new)), path)
    return [] if old == new else [f"{path}: {old!r} became {new!r}"]


def unhang(*arguments):
    result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code in (0, 1), result.output
    return result.stdout


@pytest.fixture(scope="module")
def today():
    return surface(Path(__file__).parents[2] / "docs")


def test_a_loss_or_change_is_noticed_at_any_depth():
    old = {"a": [{"b": 1, "c": 2}], "d": [1]}
    new = {"a": [{"b": 3, "more": 2}], "d": []}
    assert lost(old, new) == ["/a/0/c", "/a/0/b: 1 became 3", "/d: [1] became []"]


@pytest.mark.parametrize("section", ["names", "commands", "codes", "report"])
def test_the_surface(today, section):
    missing = lost(PROMISED[section], today[section])
    assert [path for path in missing if not path.endswith(WITHDRAWN)] == []


def test_the_codes_are_in_the_catalogue():
    assert PROMISED["codes"].keys() <= catalogue().keys()


def test_what_was_added_is_optional(today):
    for name, old in PROMISED["commands"].items():
        for flag, how in today["commands"][name].items():
            assert flag in old or not how["required"], name


@pytest.mark.parametrize("name", REPORTS)
def test_a_report_opens_whole(name):
    again = json.loads(load_report(FOLDER / f"{name}.json").to_json())
    assert lost(stored(name), again) == []
    valid(stored(name))


def test_a_report_with_two_codes_opens_with_the_exact_one():
    old = as_today(LATEST / "two-codes.json")
    (finding,) = old["findings"]
    assert (finding["code"], finding["exact_code"]) == ("rank-crashed", "gpu-out-of-memory")
    finding["code"] = finding.pop("exact_code")
    assert lost(old, json.loads(load_report(LATEST / "two-codes.json").to_json())) == []


def test_an_old_fields_name_inside_a_text_stays():
    report = Report(command="explain", summary='{"dials": 1} "wishes')
    assert parse_report(report.to_json()) == report


@pytest.mark.parametrize("name", REPORTS)
def test_explain_replays_a_report(name):
    def faults(report):
        kept = ("code", "severity", "machine", "location")
        return [
            ([finding[key] for key in kept], finding["fix"]["commands"])
            for finding in report["findings"]
            if finding["severity"] != "info"
        ]

    file = FOLDER / f"{name}.json"
    again = json.loads(unhang("explain", "--json", file))
    assert (faults(again), again["verdict"]) == (faults(stored(name)), stored(name)["verdict"])
    assert all(finding["code"] in unhang("explain", file) for finding in again["findings"])


def test_the_estimate_has_its_fields_and_figures():
    flags = "--model", "25M", "--step", "120ms", "--json"
    new, old = json.loads(unhang("estimate", FOLDER / "sweep.json", *flags)), stored("estimate")
    for text in ("summary", "assumptions"):
        assert type(old.pop(text)) is type(new[text])
    assert lost(old, new) == []


def test_a_journal_entry_opens_whole_and_undoes_the_rule_that_was_made():
    entry = journal.load(FOLDER / "journal.json")
    assert lost(stored("journal"), json.loads(msgspec.json.encode(entry))) == []
    # The line around it may change. Its awk program finds the rule by its label, and deletes it.
    (released,) = stored("blocked")["findings"][0]["fix"]["undo"]
    listing, program = re.search(r"(nft -a list .*) \| awk ('.*')", released).groups()
    undo = lines(entry.change, "sudo ").undo
    assert listing in undo and program in undo


def test_the_settings_open_whole(monkeypatch):
    monkeypatch.setattr(settings, "settings_file", lambda: FOLDER / "wizard.json")
    loaded = {"version": settings.VERSION, **asdict(settings.load_settings())}
    assert lost(stored("wizard"), loaded) == []
