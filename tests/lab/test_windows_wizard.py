"""The wizard under Wine, from its first page to a saved script, on Qt's own Windows platform."""

import subprocess

import pytest

from tests.lab import wine
from tests.lab.test_windows import PATIENCE, assert_no_python_left, mislead
from tests.lab.wizard import Wizard, start_display

# The driver waits for its input with a QSocketNotifier, which on Windows takes only sockets.
DRIVER = """
import queue, sys, threading, types
from PySide6 import QtCore, QtGui

QtGui.QGuiApplication.setDesktopSettingsAware(False)  # Wine 8 has no accent colour to ask for

lines, real = queue.SimpleQueue(), sys.stdin
threading.Thread(target=lambda: [lines.put(line) for line in real], daemon=True).start()
sys.stdin = types.SimpleNamespace(readline=lines.get, isatty=lambda: False)

class Notifier(QtCore.QTimer):
    activated, Type = QtCore.Signal(), QtCore.QSocketNotifier.Type

    def __init__(self, _file, _kind, parent):
        super().__init__(parent)
        self.timeout.connect(lambda: lines.empty() or self.activated.emit())
        self.start(50)

QtCore.QSocketNotifier = Notifier
import tests.lab.wizard_driver
"""


class WindowsWizard(Wizard):
    def __init__(self, windows):
        (windows.host.home / "driver.py").write_text(DRIVER)
        options = {"stdin": subprocess.PIPE, "env": {"WINEQT_QPA_PLATFORM": "windows:darkmode=0"}}
        self.program = windows.start(wine.PYTHON, "driver.py", seconds=PATIENCE, **options)
        self._asked = 0

    def _until(self, condition, what):
        return super()._until(condition, what, PATIENCE / 2)


@pytest.mark.long
@pytest.mark.timeout(2 * PATIENCE)
def test_from_the_first_page_to_a_saved_script(lab):
    """It leaves a screenshot of each page in the test's folder."""
    python, hosts = wine.other_python(*wine.OLDEST), lab.pair(("Wi-Fi", "Wi-Fi"))
    for host in hosts:
        mislead(host)
        host.env.update(GLOO_SOCKET_IFNAME="WiFi", CONDA_PREFIX=python.rpartition("\\")[0])
    start_display(hosts[0])
    alpha, beta = map(wine.Windows, hosts)
    wizard = WindowsWizard(alpha)

    def see(page, pattern):
        wizard.expect(pattern)
        assert wizard.ask("photograph", wine.windows_path(lab.folder / f"{page}.png"))

    see("start", "Get a code")
    wizard.press("Get a code")
    joiner = beta.unhang("join", wizard.code(), "--peer", hosts[0].address, seconds=PATIENCE)
    see("machines", "beta")
    for page, pattern in [
        ("interface", "Use Wi-Fi"),
        ("firewall", "All tested ports are open"),
        ("variables", "GLOO_SOCKET_IFNAME"),
        ("live-test", "(?s)Fixed: the launch script trains.*interface-missing"),
        ("export", "launch.cmd"),
    ]:
        wizard.press("Next")
        see(page, pattern)
    wizard.type("Save in the folder", wine.windows_path(lab.folder / "my out"), enter=True)
    wizard.press("Next", "Finish")
    wizard.assert_ended()
    assert (lab.folder / "my out" / "launch.cmd").exists()
    assert joiner.wait().returncode == 0, joiner.output
    assert_no_python_left(alpha, beta)
