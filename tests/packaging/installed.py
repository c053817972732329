"""An installed unhang on lab hosts, and what its children inherit."""

import contextlib
import os
import threading
from pathlib import Path

import psutil

from tests.lab.hosts import SYSTEM_PATH

ROOT = Path(__file__).parents[2]


class Installed:
    """A lab host whose `unhang` is `program`, and whose PATH leads to no other."""

    def __init__(self, host, program):
        self.host, self.program = host, program
        host.env["PATH"] = SYSTEM_PATH

    def unhang(self, *arguments, **options):
        return self.host.start(self.program, *arguments, **options)


@contextlib.contextmanager
def other_programs(bundle, *hosts):
    """Collects (command line, environment, mapped files) of every process but the bundle's."""
    seen, done = {}, threading.Event()

    def look(process):
        program = process.exe()
        command, variables = process.cmdline(), process.environ()
        maps = Path(f"/proc/{process.pid}/maps").read_text()
        unchanged = os.readlink(f"/proc/{process.pid}/exe") == program
        if unchanged and variables and not program.startswith(str(bundle)):
            seen[process.pid, program, maps.count("\n")] = " ".join(command), variables, maps

    def keep_looking():
        while not done.wait(0.1):
            for process in [process for host in hosts for process in host.processes()]:
                with contextlib.suppress(OSError, psutil.Error):
                    look(psutil.Process(process.pid))

    thread = threading.Thread(target=keep_looking)
    thread.start()
    try:
        yield seen.values()
    finally:
        done.set()
        thread.join()


def assert_untouched_by(bundle, programs, *expected):
    """`expected` are words from the command lines or libraries of programs that must have run."""
    for word in expected:
        assert any(word in command + maps for command, _, maps in programs), f"never saw {word}"
    for command, variables, maps in programs:
        assert bundle.name not in command + maps, command
        leaked = {
            name: value
            for name, value in variables.items()
            if name.startswith("_PYI") or name.endswith("_ORIG") or bundle.name in value
        }
        assert leaked == {}, command
