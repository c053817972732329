import functools
import math

import pytest

from unhang.app.window import settings
from unhang.app.window.controller import CheckupController
from unhang.app.window.main_window import Window
from unhang.wizard_steps.parts.remembered import Remembered
from unhang.wizard_steps.widgets import theme
from unhang.wizard_steps.widgets.background import wait_for_background

PATIENCE_MS = 30_000


@functools.cache
def follow_system_once(app):
    theme.follow_system(app)


@pytest.fixture
def window(qapp, qtbot, tmp_path, monkeypatch):
    """The real window. What it asks of the engine is kept in `asked`, and starts no checkup."""
    monkeypatch.setattr(settings, "settings_file", lambda: tmp_path / "config" / "wizard.json")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    follow_system_once(qapp)
    asked = []
    monkeypatch.setattr(CheckupController, "submit", lambda _, request: asked.append(request))
    made = Window(Remembered(), turn=math.inf)
    made.asked, made.controller.start = asked, asked.append
    made.until = lambda condition: qtbot.waitUntil(lambda: bool(condition()), timeout=PATIENCE_MS)
    qtbot.addWidget(made)
    made.resize(1120, 700)
    made.show()
    made.activateWindow()
    made.until(made.isActiveWindow)
    yield made
    made.close()
    assert wait_for_background(PATIENCE_MS / 1000)
