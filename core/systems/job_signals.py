"""Hands the signals that `watch` gets on to the job, as if unhang were not there."""

import contextlib
import os
import queue
import re
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

from ..agent.console import ENDING

SWEEP_SECONDS = 0.1
"""A scheduler that signals a job's processes one after another has reached them all by now."""

if sys.platform == "win32":
    _OTHERS: set[int] = set()

    class Forwarder:
        """A console signals all of its processes."""

        reached_group = True

        def __init__(self, job: subprocess.Popen[bytes]) -> None: ...

        def forward(self, number: int) -> None: ...

        def close(self) -> None: ...

else:
    _OTHERS = {*signal.valid_signals()} - {
        *(signal.SIGKILL, signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU),
        *(signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGTRAP),
        *(signal.SIGSYS, signal.SIGCHLD, signal.SIGCONT, signal.SIGURG, *ENDING),
    }
    """All but those of job control, and those that tell of unhang's own faults."""

    class Forwarder:
        """Passes on the signals that were sent to unhang alone.

        A signal does not say whether it went to the whole process group, which the job is in. So
        an idle witness waits in that group with all signals blocked, where they stay pending.
        """

        def __init__(self, job: subprocess.Popen[bytes]) -> None:
            self.reached_group = False
            """The job's other processes have been told to end too."""
            self._job, self._witness = job, _start_witness()
            self._numbers: queue.SimpleQueue[int] = queue.SimpleQueue()
            self._thread = threading.Thread(target=self._run, daemon=True)
            self._thread.start()

        def forward(self, number: int) -> None:
            self._numbers.put(number)

        def close(self) -> None:
            self._numbers.put(0)
            self._thread.join()

        def _run(self) -> None:
            numbers: list[int] = []
            while 0 not in numbers:
                numbers = [self._numbers.get()]
                time.sleep(SWEEP_SECONDS if numbers[0] else 0)
                while not self._numbers.empty():
                    numbers.append(self._numbers.get())
                reached = self._take_witnessed()
                for number in filter(None, numbers):
                    if number in reached:
                        self.reached_group |= number in ENDING
                    else:
                        with contextlib.suppress(OSError):
                            self._job.send_signal(number)
            _dismiss(self._witness)

        def _take_witnessed(self) -> set[int]:
            """The signals that have reached the job directly since the last call."""
            with contextlib.suppress(OSError):
                if pending := _pending(self._witness):
                    used, self._witness = self._witness, _start_witness()
                    _dismiss(used)
                if self._job.poll() is not None or os.getpgid(self._job.pid) == os.getpgrp():
                    return pending
            return set()

    def _start_witness() -> subprocess.Popen[bytes] | None:
        """It ends with its input, however unhang ends."""
        with contextlib.suppress(OSError):
            return subprocess.Popen(
                ["cat"],
                env={"PATH": os.defpath + os.pathsep + os.environ.get("PATH", "")},
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                preexec_fn=lambda: signal.pthread_sigmask(signal.SIG_BLOCK, {*ENDING, *_OTHERS}),
            )
        return None

    def _pending(witness: subprocess.Popen[bytes] | None) -> set[int]:
        status = Path(f"/proc/{witness.pid}/status").read_text() if witness else ""
        mask = int("".join(re.findall(r"ShdPnd:\s*(\w+)", status)) or "0", 16)
        return {number for number in range(1, signal.NSIG) if mask >> (number - 1) & 1}

    def _dismiss(witness: subprocess.Popen[bytes] | None) -> None:
        if witness:
            with witness:
                witness.kill()


def passed_on() -> list[int]:
    """The signals that would end unhang."""
    return [*ENDING, *(n for n in _OTHERS if signal.getsignal(n) == signal.SIG_DFL)]
