"""Runs a generated job with plain torch, which decides whether it fails, and then under watch."""

import contextlib
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.core.job.watch.helpers import watch_quietly
from tests.generated.programs import PAUSE, SHORT_TIMEOUT
from unhang.core.agent import as_is, job_start
from unhang.core.job.watch import records
from unhang.core.model.variables import without_settings

NURSERY = str(Path(__file__).with_name("nursery.py"))
STALL = 1.5
"""Less than a healthy job's pause."""
PATIENCE = 120
_MODULES = {
    "": ["torch._dynamo"],  # which DDP and the optimizers import
    "fsdp": ["torch.distributed.fsdp", "torch.distributed.checkpoint.state_dict"],
    "dtensor": ["torch.distributed.fsdp", "torch.distributed.checkpoint.state_dict"],
    "accelerate": ["accelerate"],
    "trainer": ["transformers:Trainer"],
    "lightning": ["lightning"],
}
_SETTINGS = {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}


@dataclass(frozen=True)
class Result:
    plain: str
    """ends, fails or hangs."""
    status: int
    errors: tuple[str, ...]
    """The codes of all that were shown at any time."""
    first: str
    """The place and the sentence of the first error in the last report."""
    located: bool
    """That error is at the planted line."""
    named: bool
    """It is there, or its sentence names that line."""
    silent: bool
    """The job did not end, or failed with no error."""


@contextlib.contextmanager
def nurseries(folder, programs, kinds=("plain", "watched")):
    parts = {"", *(part for program in programs for part in program.parts)}
    modules = sorted({module for part in parts for module in _MODULES.get(part, ())})
    records.prepare(hooks := Path(as_is.unpack()))
    hooked = records.variables_for(hooks) | job_start.hook_variables(str(hooks), {})
    with contextlib.ExitStack() as stack:
        stack.callback(shutil.rmtree, hooks)
        started = []
        for kind in kinds:
            variables = hooked if kind == "watched" else {}
            nursery = subprocess.Popen(
                [sys.executable, "-P", NURSERY, "serve", folder / kind, *modules],
                env={**without_settings(os.environ), **_SETTINGS, **variables},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
            )
            started.append(stack.enter_context(nursery))
        assert all(nursery.stdout.readline() for nursery in started)
        yield


def _script(program, folder, kind):
    script = folder / f"{program.seed}-{kind}" / "job.py"
    script.parent.mkdir()
    script.write_text(program.source)
    return script


def _port(program, kind):
    """Below the ports that the system hands out, which the ranks of other jobs take meanwhile."""
    return 20000 + program.seed % 3000 * 3 + ["plain", "watched", "torchrun"].index(kind)


def _forked(program, folder, kind):
    ask = [sys.executable, "-S", "-P", NURSERY, "ask", str(folder / kind)]
    return [
        "env",
        f"MASTER_PORT={_port(program, kind)}",
        *ask,
        str(_script(program, folder, kind)),
        str(program.ranks),
    ]


def verdict_file(program, cache):
    return cache / hashlib.sha256(f"{program.ranks}{program.source}".encode()).hexdigest()[:16]


def plain_verdict(program, folder, cache):
    """A job hangs when all its ranks have slept for longer than its source can explain."""
    if (known := verdict_file(program, cache)).exists():
        return known.read_text()
    longest = SHORT_TIMEOUT if f"seconds={SHORT_TIMEOUT})" in program.source else PAUSE
    longest = 2 + longest * ("sleep" in program.source)
    with subprocess.Popen(_forked(program, folder, "plain"), stdout=subprocess.PIPE) as job:
        ranks = []
        for pid in json.loads(job.stdout.readline()):
            with contextlib.suppress(psutil.Error):
                ranks.append(psutil.Process(pid))
        active, used = time.monotonic(), 0
        while job.poll() is None and time.monotonic() < active + longest:
            time.sleep(0.2)
            before, used = used, 0
            for rank in ranks:
                with contextlib.suppress(psutil.Error):
                    used += sum(rank.cpu_times()[:2])
                    if rank.status() != psutil.STATUS_SLEEPING:
                        active = time.monotonic()
            if abs(used - before) > 0.035:
                active = time.monotonic()
        known.write_text({None: "hangs", 0: "ends"}.get(job.poll(), "fails"))
        job.kill()
    return known.read_text()


def try_watching(program, folder, cache, *, torchrun=False, variables=None):
    plain = plain_verdict(program, folder, cache)
    if torchrun:
        port = _port(program, "torchrun")
        launcher = [sys.executable, "-m", "torch.distributed.run", f"--master-port={port}"]
        script = _script(program, folder, "torchrun")
        command = [*launcher, f"--nproc-per-node={program.ranks}", str(script)]
    else:
        command = _forked(program, folder, "watched")
    settings = [f"{name}={value}" for name, value in {**_SETTINGS, **(variables or {})}.items()]
    # Any PYTHONPATH among them goes behind that of watch.
    shell = 'own=$PYTHONPATH; while [ "$1" != -- ]; do export "$1"; shift; done; shift; '
    shell += 'PYTHONPATH=$own:$PYTHONPATH exec "$@"'
    seen, cancel = set(), threading.Event()
    deadline = time.monotonic() + PATIENCE

    def note(report):
        seen.update(finding.code for finding in report.errors)
        if time.monotonic() > deadline:
            cancel.set()

    outcome, lines = watch_quietly(
        ["sh", "-c", shell, "sh", *settings, "--", *command],
        stall=STALL,
        stop_on_hang=True,
        on_update=note,
        cancel=cancel,
        cwd=folder,
    )
    (folder / f"{program.seed}.json").write_bytes(outcome.report.to_json())
    (folder / f"{program.seed}.log").write_text("".join(lines))
    errors = outcome.report.errors
    first = f"{errors[0].location}: {errors[0].summary}" if errors else outcome.report.summary
    first = re.sub(r"/\S*/job\.py", "job.py", first)
    return Result(
        plain,
        outcome.status,
        tuple(sorted(seen)),
        first,
        located=bool(errors) and first.startswith(f"job.py:{program.planted}:"),
        named=bool(errors and re.search(rf"job\.py:{program.planted}\b", first)),
        silent=cancel.is_set() or (plain != "ends" and not errors),
    )
