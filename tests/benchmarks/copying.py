"""What comparing adds to a start, and how fast a copy is beside plain rsync. Needs root.

python -m tests.benchmarks.copying start [ROUNDS]
python -m tests.benchmarks.copying copy [RATE] [MEGABYTES] [FILES]
"""

import os
import shutil
import statistics
import sys
import time

from tests.lab.hosts import scratch_lab
from tests.lab.links import shape
from tests.lab.same_job import apart


def timed(start):
    began = time.monotonic()
    program = start().wait(900)
    assert program.returncode == 0, program.output
    return time.monotonic() - began


def start_in(alpha, name):
    arguments = ("run", "--ssh", "trainer", "--copy", "--no-script", "--", "true")
    return timed(lambda: alpha.unhang(*arguments, cwd=alpha.home / name))


def fill(project):
    """100,000 files and 20 GB. The large files are sparse, which spares only the disk."""
    for number in range(100_000):
        path = project / f"data/{number // 1000}/{number}.jpg"
        if number % 1000 == 0:
            path.parent.mkdir(parents=True)
        with path.open("wb") as file:
            file.write(b"%d" % number)
            file.truncate(10**9 if number < 20 else None)
    time.sleep(2)  # a file that has only just been changed is read again


def start(hosts, rounds="5"):
    alpha = hosts[0]
    for host in hosts:
        (host.home / "empty").mkdir()
        fill(host.home / "large")
    print(f"The first start, which reads everything: {start_in(alpha, 'large'):.1f} s")
    pairs = [(start_in(alpha, "empty"), start_in(alpha, "large")) for _ in range(int(rounds))]
    rows = ((empty, large, large - empty) for empty, large in pairs)
    empty, large, added = map(statistics.median, zip(*rows, strict=True))
    print(f"Medians: {empty:.2f} s when empty, {large:.2f} s when large, and {added:.2f} s added.")


def copy(hosts, rate="1gbit", megabytes="2000", files="10"):
    alpha, beta = hosts
    without = min(start_in(alpha, "project") for _ in range(3))
    (data := alpha.home / "project/data").mkdir()
    for number in range(int(files)):
        (data / f"{number}.bin").write_bytes(os.urandom(int(megabytes) * 10**6 // int(files)))
    shape(hosts, rate)
    plain = timed(lambda: alpha.start("rsync", "-a", data, "trainer:plain"))
    shutil.rmtree(beta.home / "plain")
    ours = start_in(alpha, "project") - without
    print(f"rsync takes {plain:.1f} s, and a start {ours:.1f} s longer: {plain / ours:.0%}.")


if __name__ == "__main__":
    with scratch_lab() as lab:
        {"start": start, "copy": copy}[sys.argv[1]](apart(lab), *sys.argv[2:])
