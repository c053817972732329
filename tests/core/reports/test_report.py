import json
import random
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.core.builders import adapter, machine, probed, report, with_trial
from tests.fuzz.targets import reports
from tests.released.files import as_today
from unhang.core.base.errors import BadInput
from unhang.core.job.explain.saved_reports import replay
from unhang.core.reports.loading import load_report, parse_report
from unhang.core.reports.masking import Mask
from unhang.core.reports.replay import reopen
from unhang.core.reports.sharing import markdown

EVIDENCE = probed(machine(0, resolves_to=("127.0.1.1",)), machine(1))
REPORT = report(with_trial(with_trial(EVIDENCE, "as-is", "failed"), "planned", "passed"))


def test_the_documented_fields():
    data = json.loads(REPORT.to_json())
    assert (data["schema"], data["verdict"], data["scripts"]) == (1, "fixed", [])
    assert [entry["name"] for entry in data["machines"]] == ["alpha", "beta"]
    assert data["findings"][0].keys() >= {"code", "severity", "machine", "summary", "evidence"}
    assert data["findings"][0]["fix"].keys() == {"summary", "commands", "undo"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_the_rules_run_again_on_a_saved_report(tmp_path, encoding):
    data = {**json.loads(REPORT.to_json()), "findings": []}
    (tmp_path / "report.json").write_text(json.dumps(data), encoding)
    saved = load_report(tmp_path / "report.json")
    assert replay([saved, saved]).findings == REPORT.findings
    assert reopen(saved).plan == REPORT.plan


@pytest.mark.parametrize(
    ("text", "cause"), [("[1", "not an unhang report"), ('{"schema": 2}', "has format 2")]
)
def test_what_is_not_a_report(text, cause):
    with pytest.raises(BadInput, match=cause):
        parse_report(text)


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*path, key))


PLACES = [path for path in places(json.loads(REPORT.to_json())) if path[:1] == ("evidence",)]


@settings(deadline=None, max_examples=200)
@given(st.sampled_from(PLACES), st.sampled_from([None, -1, 0, 7, 2**70, "", "::", "1.2", [], {}]))
def test_damaged_evidence_is_replayed_or_refused(path, value):
    data = holder = json.loads(REPORT.to_json())
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = value
    try:
        assert markdown(replay([parse_report(json.dumps(data))]))
    except BadInput as error:
        assert "not an unhang report" in str(error)


@settings(deadline=None, max_examples=60, database=None)
@given(st.sampled_from(list(reports.seeds())), st.lists(st.integers(), min_size=1, max_size=4))
def test_any_report_with_absurd_values_is_opened_or_refused(data, changes):
    for seed in changes:
        data = reports.mutate(data, random.Random(seed))
    reports.check(data)


def test_sharing_masks_people_paths_and_public_addresses():
    text = (
        "/home/marta/my envs/bin/python on martas-pc; C:\\Users\\Jörg K\\venv\\python.exe; "
        "93.184.216.34 and 2a00:1450::5 beside 192.168.1.10/24, /etc/hosts and 12:30:01"
    )
    assert Mask(text)(text) == (
        "<path>/python on <user>-pc; <path>/python.exe; "
        "<public-ipv4-1> and <public-ipv6-2> beside 192.168.1.10/24, /etc/hosts and 12:30:01"
    )


def test_a_peers_markup_stays_text():
    hostile = machine(1, adapter("```\n<img src=x>\x1b[2J", "10.0.0.1/8"))
    text = markdown(report(probed(machine(0), hostile)))
    assert text.count("````") == 2 and text.endswith("````\n") and "\x1b" not in text


def holds(whole, part):
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


def test_a_report_of_format_1_opens_whole():
    """From two lab hosts, with the paths shortened. It must never be regenerated."""
    file = Path(__file__).parent / "format-1-checkup.json"
    saved = load_report(file)
    assert holds(json.loads(saved.to_json()), as_today(file))
    again = replay([saved])
    assert again.verdict == "fixed"
    assert [finding.code for finding in again.errors] == ["hostname-loopback", "data-ports-blocked"]
