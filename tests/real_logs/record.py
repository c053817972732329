"""Record real jobs on two lab hosts, under the staged faults. Needs root.

python -m tests.real_logs.record [FAULT.PROGRAM...]

Without names, it records those that `recorded/` lacks. A recording has both machines' lines in the
order of their arrival, each after its machine's name.
"""

import sys
import time

from tests.core.job.explain.record import portable
from tests.lab import cache
from tests.lab.hosts import scratch_lab

from .cuts import RECORDED
from .faults import FAULTS, HEALTHY, SHORT
from .programs import command, script

PATIENCE = 35
"""Seconds of silence after which a user would copy the logs of a job that has failed."""


def record(name):
    kind, program = name.split(".")
    fault = (FAULTS | HEALTHY)[kind]
    with scratch_lab() as lab:
        hosts, gate = lab.pair(), lab.folder / "gate"
        gate.mkdir()
        for host in hosts:
            (host.home / "train.py").write_text(script(program, fault.lines))
            host.env.update(SHORT if fault.times_out else {"TIMEOUT": "600"}, GATE=str(gate))
        fault.set_up(*hosts)
        jobs = {
            host.name: host.start("bash", "-c", 'exec "$@" 2>&1', "-", *command(program, host))
            for host in hosts[: fault.machines]
        }
        text = "".join(_follow(jobs, gate, PATIENCE if fault.codes else 200))
        if not fault.codes:
            assert all(job.returncode == 0 for job in jobs.values()), text
        for host in hosts:
            text = text.replace(str(host.home), "/srv/job")
        text = text.replace(str(cache.FOLDER), "/opt/site-packages")
        (RECORDED / f"{name}.log").write_bytes(portable(text, lab.folder).encode())


def _follow(jobs, gate, patience):
    seen, heard = dict.fromkeys(jobs, 0), time.monotonic()
    while True:
        running = [name for name, job in jobs.items() if job.returncode is None]
        if not all((gate / name).exists() for name in running):
            heard = time.monotonic()
        else:
            (gate / "open").touch()
        over = not running or time.monotonic() - heard > patience
        for name, job in jobs.items():
            *lines, rest = job.raw.decode(errors="replace").split("\n")
            for line in (lines + [rest] * bool(over and rest))[seen[name] :]:
                seen[name], heard = seen[name] + 1, time.monotonic()
                yield f"{name}|{line}\n"
        if over:
            return
        time.sleep(0.1)


def missing():
    kinds = (HEALTHY | FAULTS).items()
    names = (f"{kind}.{program}" for kind, fault in kinds for program in fault.programs.split())
    return [name for name in names if not (RECORDED / f"{name}.log").exists()]


if __name__ == "__main__":
    for name in sys.argv[1:] or missing():
        record(name)
        print(name, flush=True)
