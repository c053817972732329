import os
import stat
import sys

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from unhang.core.agent import log
from unhang.core.agent.run_files import RunFiles


@pytest.fixture(autouse=True)
def small_files(monkeypatch):
    monkeypatch.setattr(log, "LARGEST_FILE", 100)
    monkeypatch.setattr(log, "SMALLEST_FILE", 100)


def kept(output):
    """By position."""
    found, position = {}, 0
    while (read := output.read(position, 33))[1]:
        found.update(enumerate(read[1], read[0]))
        position = read[0] + len(read[1])
    return found


@settings(
    suppress_health_check=[HealthCheck.function_scoped_fixture], deadline=None, max_examples=40
)
@given(st.lists(st.binary(min_size=1, max_size=60), min_size=1, max_size=30))
def test_the_start_and_the_end_are_kept_however_often_a_piece_is_written(tmp_path_factory, pieces):
    folder, whole = tmp_path_factory.mktemp("log"), b""
    one, other = (log.Log(str(folder / "a.log")) for _ in range(2))
    for piece in pieces:
        for writer in one, other:
            writer.write(len(whole), piece)
        whole += piece
    found = kept(one)
    assert all(whole[position] == byte for position, byte in found.items())
    assert {*range(len(whole))[:100], *range(len(whole))[-100:]} <= found.keys()
    assert one.end() == len(whole)
    assert sum(file.stat().st_size for file in folder.iterdir()) < 3 * 230


def test_a_gap_keeps_the_positions(tmp_path):
    output = log.Log(str(tmp_path / "a.log"))
    output.write(0, b"first\n")
    output.write(5000, b"later\n")
    assert (output.read(0, 99), output.read(6, 99)) == ((0, b"first\n"), (5000, b"later\n"))


def test_a_log_is_private_and_a_machines_name_cannot_place_it_elsewhere(tmp_path):
    (tmp_path / "run").mkdir()
    RunFiles(str(tmp_path / "run"), "../x").log.write(0, b"text\n")
    (file,) = tmp_path.rglob("*.log")
    assert file.parent.name == "run"
    assert sys.platform == "win32" or stat.S_IMODE(os.stat(file).st_mode) == 0o600
