import signal
import subprocess
import sys

import pytest

from unhang.core.job.watch.crashes import with_crash
from unhang.core.job.watch.records import read_record
from unhang.core.model.job import Crash, Member
from unhang.core.recorder import record as layout
from unhang.core.recorder.crash import note_crashes


def call(number):
    template = layout.call_template(
        "barrier", ("call", "world", (), "", 0), ("100%/größe.py:1", "", ())
    )
    return template, number, number + 1, 1.0, None


def test_a_record_keeps_its_size_and_the_first_and_latest_calls(tmp_path):
    path = tmp_path / "1.rank"
    record = layout.Record(str(path))
    record.write_state({"pid": 1})
    for number in range(10_000):
        record.write_call(call(number))
    numbers = [entry.number for entry in read_record(path).calls]
    assert numbers == [*range(layout.FIRST_CALLS), *range(10_000 - layout.LATEST_CALLS, 10_000)]
    assert path.stat().st_size == layout.SIZE


def test_what_is_half_written_is_not_read(tmp_path):
    path = tmp_path / "1.rank"
    record = layout.Record(str(path))
    assert read_record(path) is None
    record.write_state({"pid": 1})
    record.write_call(call(0))
    record.write_call(call(1))
    with path.open("r+b") as file:
        file.seek(layout.CALLS_AT + layout.CALL.size + layout.HEADER.size + 1)
        file.write(b"7")
    assert [entry.number for entry in read_record(path).calls] == [1]


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_the_place_of_a_crash_is_read_whatever_the_files_name(tmp_path):
    script = tmp_path / "größe 訓練.py"
    lines = ["import os", f"from {note_crashes.__module__} import note_crashes"]
    script.write_text("\n".join([*lines, "note_crashes('.')", "os.abort()"]))
    with subprocess.Popen([sys.executable, script], cwd=tmp_path) as job:
        assert job.wait() == -signal.SIGABRT
    crash = with_crash(Member(pid=job.pid), tmp_path).crash
    assert crash == Crash("Aborted", f"{script}:4", in_background=False)


def test_a_call_after_the_last_sample_outdates_the_flight_recorder(tmp_path):
    path = tmp_path / "1.rank"
    record = layout.Record(str(path))
    record.write_state({"pid": 1})
    record.write_call(call(0))
    record.write_collectives([])
    record.write_sample([1.0, False, [], "", True, 0])
    assert read_record(path).collectives_current
    record.write_call(call(1))
    assert not read_record(path).collectives_current
