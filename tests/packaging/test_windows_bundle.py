"""The Windows bundle, built and run under Wine."""

import contextlib
import functools
import json
import struct

import psutil
import pytest

from tests.lab import wine
from tests.lab.hosts import TRAIN, wait_for
from tests.lab.test_windows import PATIENCE, checkup, errors, mislead
from tests.packaging.desktop import Desktop
from tests.packaging.installed import assert_untouched_by, other_programs

pytestmark = [pytest.mark.long, pytest.mark.lab, pytest.mark.timeout(5 * PATIENCE)]

# /proc does not show a Windows program's variables, so the interpreter notes them as it starts.
WITNESS = r"""
import ctypes, json, os, sys
folder = ctypes.create_unicode_buffer(1000)
ctypes.windll.kernel32.GetDllDirectoryW(1000, folder)
with open(rf"C:\seen\{os.getpid()}.json", "w") as file:
    json.dump({"dlls": folder.value, "path": sys.path, "variables": dict(os.environ)}, file)
"""


class Unpacked(wine.Windows):
    """A Windows machine with the bundle, and a training environment in C:\\train."""

    def __init__(self, host, bundle):
        super().__init__(host)
        self.bundle = bundle
        del self.env["PYTHONPATH"]
        flags = ("--without-pip", "--system-site-packages")
        assert self.run(wine.PYTHON, "-m", "venv", *flags, r"C:\train").returncode == 0
        (self.drive_c / "seen").mkdir()
        (self.drive_c / "train/Lib/site-packages/sitecustomize.py").write_text(WITNESS)

    def unhang(self, *arguments, **options):
        return self.start(self.bundle / "unhang.exe", *arguments, **options)

    def window(self, *arguments):
        program = wine.windows_path(self.bundle / "unhang-wizard.exe")
        # As from Explorer, it is given no standard streams.
        return self.start("start", "/wait", program, *arguments, seconds=PATIENCE)

    def witnessed(self):
        return [file.read_text() for file in (self.drive_c / "seen").iterdir()]

    def assert_nothing_was_inherited(self):
        assert self.witnessed()
        for seen in self.witnessed():
            assert json.loads(seen)["dlls"] == ""
            assert self.bundle.name not in seen and "_PYI" not in seen


def test_a_checkup_whose_training_interpreter_inherits_nothing(lab, windows_bundle):
    hosts = lab.pair(("Wi-Fi", "Wi-Fi"))
    mislead(hosts[0])
    machines = [Unpacked(host, windows_bundle) for host in hosts]
    with other_programs(windows_bundle, *hosts) as programs:
        report = checkup(*machines, "--python", r"C:\train")
    assert report["verdict"] == "fixed"
    assert ("hostname-wrong-address", "alpha") in errors(report)
    pythons = [seen for seen in programs if "python.exe" in seen[0].split()[0]]
    assert_untouched_by(windows_bundle, pythons, "torch_cpu.dll", "probe_worker")
    for machine in machines:
        machine.assert_nothing_was_inherited()


def test_the_other_commands(lab, windows_bundle):
    alpha = Unpacked(lab.pair()[0], windows_bundle)
    (alpha.host.home / "job.log").write_text("RuntimeError: Unable to find address for: WiFi\n")
    assert "interface-missing" in alpha.unhang("explain", "job.log").wait().stdout
    script = wine.windows_path(TRAIN)
    for command in ["--version"], ["undo"], ["inspect"], ["lint", script], ["estimate", "-h"]:
        done = alpha.unhang(*command).wait()
        assert done.returncode == 0, done.output
    job = (r"C:\train\Scripts\python.exe", script)
    watched = alpha.unhang("watch", "--json", "--stall=2", "--stop-on-hang", "--", *job).wait(250)
    assert [finding["code"] for finding in watched.report["findings"]] == ["rank-missing"]
    alpha.assert_nothing_was_inherited()


def test_the_window_program_runs_without_a_console(lab, windows_bundle):
    """Offscreen, since Qt's Windows platform asks for an accent colour, which Wine 8 lacks."""
    alpha = Unpacked(lab.pair()[0], windows_bundle)
    window = alpha.window()

    def loaded(library):
        assert window.returncode is None, window.output
        with contextlib.suppress(psutil.Error):
            maps = [m.path for process in alpha.host.processes() for m in process.memory_maps()]
            return any(path.startswith(str(windows_bundle)) and library in path for path in maps)

    # The engine, with msgspec, is loaded once the first page has been painted.
    for library in "qoffscreen.dll", "Qt6Svg.dll", "msgspec":
        wait_for(functools.partial(loaded, library), PATIENCE, library)
    (log,) = (alpha.drive_c / "users").rglob("wizard.log")
    assert "Traceback" not in log.read_text()


def test_the_window_program_shows_its_complaint_in_a_box(lab, windows_bundle):
    host = lab.pair()[0]
    desktop, alpha = Desktop(host), Unpacked(host, windows_bundle)
    box = alpha.window("check")
    desktop.wait_for_window(box)
    wait_for(lambda: desktop.keys("Return") or box.returncode is not None, what="the box to close")
    assert box.returncode == 2


def test_only_one_program_has_a_console_and_both_have_the_icon(windows_bundle):
    icon = (windows_bundle / "unhang.ico").read_bytes()
    largest = icon[icon.rindex(b"\x89PNG") :]
    for name, subsystem in ("unhang.exe", 3), ("unhang-wizard.exe", 2):
        program = (windows_bundle / name).read_bytes()
        (header,) = struct.unpack_from("<I", program, 0x3C)
        assert program[header + 0x5C] == subsystem
        assert largest in program
