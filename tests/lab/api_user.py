"""A program that uses the API in every way that docs/api.md promises. It prints nothing."""

import asyncio
import os
import signal
import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil

from unhang.core import Checkup, Options, UnhangError

TORCH = Path("fake/torch.py").absolute()
"""What the training interpreter imports instead of torch, so that a checkup is short."""
LOADING = TORCH.with_name("loading")


def surroundings():
    me = psutil.Process()
    return {
        "children": me.children(),
        "files": me.num_fds(),
        "threads": threading.enumerate(),
        "handlers": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGCHLD)],
        "variables": dict(os.environ),
        "written": (os.listdir(), os.listdir(tempfile.gettempdir())),
        "torch": "torch" in sys.modules,
    }


def assert_no_torch(report):
    Path("fake/report.json").write_bytes(report.to_json())
    assert (report.verdict, report.errors[0].code) == ("blocked", "torch-missing"), report


def twice():
    assert_no_torch((checkup := Checkup(Options())).run())
    try:
        checkup.run()
    except UnhangError as error:
        assert "already been run" in str(error)
    else:
        raise AssertionError("it ran again")


def in_a_notebook():
    async def cell():
        assert_no_torch(Checkup(Options()).run())

    asyncio.run(cell())


def once_torch_is_loading(action):
    TORCH.write_text(f"open({str(LOADING)!r}, 'w').close(); import time; time.sleep(200)")

    def wait():
        while not LOADING.exists():
            time.sleep(0.02)
        LOADING.unlink()
        action()

    threading.Thread(target=wait, daemon=True).start()


def cancelled_on_a_thread():
    checkup = Checkup(Options())
    once_torch_is_loading(checkup.cancel)
    assert asyncio.run(asyncio.to_thread(checkup.run)).verdict == "unfinished"


def interrupted():
    once_torch_is_loading(lambda: os.kill(os.getpid(), signal.SIGINT))
    try:
        Checkup(Options(role="host", code="nobody will come")).run()
    except KeyboardInterrupt:
        return
    raise AssertionError("Ctrl-C was swallowed")


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)
    TORCH.parent.mkdir()
    TORCH.write_text("raise ImportError('No module named torch')")
    os.environ["PYTHONPATH"] = str(TORCH.parent)
    before = surroundings()
    for use in (twice, in_a_notebook, cancelled_on_a_thread, interrupted):
        use()
        assert psutil.Process().children() == []
        deadline = time.monotonic() + 20  # a thread takes a moment to end
        while (after := surroundings()) != before and time.monotonic() < deadline:
            time.sleep(0.02)
        assert after == before, (use, [(before[k], v) for k, v in after.items() if v != before[k]])
