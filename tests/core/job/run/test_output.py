import os
import subprocess
import sys

from unhang.core.job.run import own_part
from unhang.core.job.run.output import Lines

BARS = """
from rich.progress import Progress
with Progress(auto_refresh=False) as bars:
    tasks = [bars.add_task(name, total=50) for name in ("Epoch 0", "Validation")]
    for step in range(50):
        bars.advance(tasks[1])
        bars.refresh()
        step == 20 and print("hello")
print("end")
"""


def test_the_bars_of_rich_are_shown_while_they_run_and_flood_nothing():
    variables = os.environ | own_part._AS_ON_A_TERMINAL | own_part._STREAMS | {"TERM": "xterm"}
    output = subprocess.check_output([sys.executable, "-c", BARS], env=variables)
    first, *rest = Lines(0).take(0, output, last=True)
    assert "Epoch 0" in first and " 0%" in first and len(rest) < 6
    assert "hello" in rest and "100%" in rest[-2] and rest[-1] == "end"


def test_a_last_line_that_ends_in_a_carriage_return_is_kept():
    lines = Lines(0)
    assert lines.take(0, b"1%\r2%\rsaved\r", last=False) == ["1%"]
    assert lines.take(12, b"", last=True) == ["saved"]
