"""Each fault row beside a plain, healthy two-host DDP job. Needs root.

python -m tests.benchmarks.checkup [ROW...]
"""

import contextlib
import statistics
import sys
import time

import psutil

from tests.lab.hosts import PYTHON, TRAIN, scratch_lab
from tests.lab.rows import ROWS, start_checkup

_POLL = 0.05


def plain_job():
    with scratch_lab() as lab:
        hosts, began = lab.pair(), time.monotonic()
        for job in [host.start(PYTHON, TRAIN) for host in hosts]:
            assert job.wait().returncode == 0, job.output
        return time.monotonic() - began


def measure(row):
    """Seconds until the cause is on screen and until the end, and the engine's peak MB."""
    with scratch_lab() as lab:
        hosts, began = row.build(lab), time.monotonic()
        programs = start_checkup(*hosts, wait=5)
        engine, cause, ended, memory = programs[0].process, None, None, 0
        shown = row.code or "As is, with gloo: passed"
        while any(program.returncode is None for program in programs):
            time.sleep(_POLL)
            now = time.monotonic() - began
            cause = cause or (now if shown in programs[0].stderr else None)
            saved = all((host.home / "unhang-out/report.json").exists() for host in hosts)
            ended = ended or (now if saved else None)
            with contextlib.suppress(psutil.Error):
                memory = max(memory, engine.memory_info().rss)
        assert programs[0].report["verdict"] == row.verdict, programs[0].output
        return cause, ended, memory / 2**20


def main():
    plain_job()  # warms the disk cache
    rows, plain, results = [ROWS[name] for name in sys.argv[1:] or ROWS], [], []
    for number, row in enumerate(rows):
        if number % 4 == 0:
            plain.append(plain_job())
        results.append(measure(row))
    unit = statistics.median(plain)
    print(f"plain job: {unit:.1f} s, the median of {', '.join(f'{s:.1f}' for s in plain)}")
    print(f"{'row':32}{'verdict':9}{'cause':>7}{'verdict and script':>20}{'engine':>9}")
    for row, (cause, ended, memory) in zip(rows, results, strict=True):
        print(
            f"{row.name:32}{row.verdict:9}{cause / unit:6.2f}×{ended / unit:19.2f}×{memory:6.0f} MB"
        )


if __name__ == "__main__":
    main()
