import gzip
import itertools
import json
import zlib
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unhang.core.base.errors import BadInput
from unhang.core.job.explain import explain_files, explain_text, inputs
from unhang.core.logs.reader import PIECE, read_log
from unhang.core.signatures import signatures

LINE = "\x1b[31mRuntimeError: Duplicate \x1b[1mGPU\x1b[0m detected : rank 0 and rank 1"
NOISE = st.text(st.sampled_from("ab 1\n\r\té█?\0"), max_size=60)
FRAGMENTS = [text for signature in signatures() for text in signature.text]
thorough = settings(deadline=None, max_examples=150, database=None)


@thorough
@given(NOISE, st.integers(0, 1500), NOISE, st.integers(0, 900), st.lists(st.floats(0, 1)))
def test_a_line_is_found_once_wherever_the_pieces_are_cut(above, times, below, more, cuts):
    before = above * times
    text = f"{before}\n{LINE}\n{below * more}"
    places = sorted({0, len(text), len(before) + 3, *(int(cut * len(text)) for cut in cuts)})
    log = read_log("log", (text[a:b] for a, b in itertools.pairwise(places)))
    [hit] = (hit for hit in log.hits if hit.signature.role != "fact")
    assert hit.line == before.count("\n") + 2
    assert "Duplicate GPU detected : rank 0" in hit.quote


@thorough
@given(st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=9) | NOISE))
def test_any_text_gets_a_report_or_a_refusal(parts):
    try:
        report = explain_text("".join(parts))
    except BadInput as refusal:
        assert "pasted text" in str(refusal)
    else:
        assert report.summary
        assert all(finding.evidence for finding in report.findings)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_a_character_split_between_pieces_is_read_whole(encoding, tmp_path):
    (tmp_path / "log").write_bytes(f"x{'é' * (PIECE // 2)} {LINE}".encode(encoding))
    [finding] = explain_files([tmp_path / "log"]).errors
    assert "ééé RuntimeError" in finding.evidence[0]
    assert "\ufffd" not in finding.evidence[0]


def test_a_cause_is_found_under_a_flood_of_other_lines():
    retry = 'Traceback (most recent call last):\n  File "a.py", line 1\n'
    retry += "OSError: Connection reset by peer\n"
    report = explain_text(retry * 5000 + LINE + "\n" + retry * 5000)
    assert [finding.location for finding in report.errors] == ["pasted text:15001"]


def test_a_giant_line_is_quoted_briefly():
    [finding] = explain_text("x" * 10**6 + LINE + "y" * 10**6).errors
    assert "Duplicate GPU" in finding.evidence[0]
    assert len(finding.evidence[0]) < 600


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "nothing in"),
        (b" \r\n", "nothing in"),
        (zlib.compress(str(list(range(3000))).encode()), "not text"),
        (gzip.compress(b"step 1")[:-9], "incomplete gzip"),
        (b'{"schema": 1, "findings": [', "not an unhang report"),
    ],
    ids=["empty", "blank", "compressed", "cut short", "broken report"],
)
def test_unusable_input_is_named(content, message, tmp_path):
    (tmp_path / "log").write_bytes(content)
    with pytest.raises(BadInput, match=message):
        explain_files([tmp_path / "log"])


def test_a_report_is_known_with_its_fields_in_any_order():
    saved = (Path(__file__).parents[2] / "reports/format-1-watch-ddp.json").read_text()
    reordered = json.dumps(dict(reversed(json.loads(saved).items())), indent=2)
    assert explain_text(f"```json\n{reordered}\n```") == explain_text(saved)


@pytest.mark.parametrize(
    "around", ["Here it is:\n{}", "$ cat report.json\n{}\nAny idea? {{}}", "A: {}"]
)
def test_a_report_is_known_between_lines_of_text(around):
    saved = (Path(__file__).parents[2] / "reports/format-1-watch-ddp.json").read_text()
    assert explain_text(around.format(saved)) == explain_text(saved)


def test_a_log_of_json_lines_is_not_taken_for_a_report():
    log = '{"schema": "v2", "checks": 3}\n{"log": "CUDA error: invalid device ordinal"}\n'
    assert [finding.code for finding in explain_text(log).errors] == ["gpu-missing"]


def test_too_much_is_refused_unread(tmp_path):
    with (tmp_path / "log").open("wb") as file:
        file.truncate(inputs.MAX_BYTES + 1)
    with pytest.raises(BadInput, match="512 MB"):
        explain_files([tmp_path / "log"])


def test_an_endless_stream_is_refused(monkeypatch):
    monkeypatch.setattr(inputs, "MAX_BYTES", 2 * PIECE)
    endless = SimpleNamespace(read=lambda size: b"y\n" * (size // 2))
    monkeypatch.setattr("sys.stdin", SimpleNamespace(buffer=endless))
    with pytest.raises(BadInput, match="the limit for logs"):
        explain_files([Path("-")])


@pytest.mark.parametrize("limit", ["MAX_FILES", "MAX_SEARCHED"])
def test_too_many_files_are_refused_unread(limit, tmp_path, monkeypatch):
    monkeypatch.setattr(inputs, limit, 2)
    for name in "abc":
        (tmp_path / f"{name}.log").touch()
    with pytest.raises(BadInput, match=r"limit is 2|more than 2 files"):
        explain_files([tmp_path])


def test_a_line_number_of_any_length_is_read():
    log = f'Traceback (most recent call last):\n  File "a.py", line {"9" * 5000}\nKeyError: 1\n'
    assert "KeyError" in explain_text(log).errors[0].summary


def test_a_folder_stands_for_its_logs(tmp_path):
    (tmp_path / "0").mkdir()
    (tmp_path / "0" / "stderr.log").write_text(LINE)
    (tmp_path / "stdout.log").touch()
    report = explain_files([tmp_path])
    assert [finding.code for finding in report.errors] == ["gpu-shared"]
    assert "nothing in" in report.summary
