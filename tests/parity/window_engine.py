"""Runs a command as the window does. A signal stands for Stop, and SIGHUP for closing it."""

import signal
import sys
from pathlib import Path

from unhang.core.job.run.client import Client, RunOptions
from unhang.core.job.run.job_run import JobRun

job = JobRun(Client())
for number in signal.SIGINT, signal.SIGTERM, signal.SIGQUIT:
    signal.signal(number, lambda number, _: job.stop(number))
signal.signal(signal.SIGHUP, lambda *_: job.detach())
sys.exit(job.start_here(RunOptions(command=sys.argv[1:]), Path.cwd()).status)
