import json
from dataclasses import replace
from types import SimpleNamespace

import platformdirs
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QFileDialog, QLineEdit

from tests.wizard_steps import samples
from tests.wizard_steps.conftest import window  # noqa: F401
from tests.wizard_steps.screen import named, press, read, type_in
from unhang.app.window import settings
from unhang.app.window.main_window import Window
from unhang.core.base.errors import BadInput
from unhang.core.model.report import Report
from unhang.core.model.state import Answer
from unhang.wizard_steps.order import FIREWALL, LIVE_TEST, STEPS, VARIABLES
from unhang.wizard_steps.parts.remembered import Remembered, filled_in
from unhang.wizard_steps.parts.view import View
from unhang.wizard_steps.widgets import theme

# ruff: noqa: F811


def test_later_steps_are_closed_until_the_machines_are_paired(window):
    assert [name for name in STEPS.values() if named(window.sidebar, name)] == ["Machines", "Run"]
    window.controller.show(samples.live(samples.fixed()))
    assert all(named(window.sidebar, name) for name in STEPS.values())


def test_the_keyboard_goes_through_every_step_and_back(window):
    window.controller.show(samples.live(samples.fixed()))
    for place in range(1, 6):
        QTest.keyClick(window.focusWidget(), Qt.Key_Right, Qt.AltModifier)
        assert window.place == place
    QTest.keyClick(window.focusWidget(), Qt.Key_Left, Qt.AltModifier)
    assert window.place == 4
    QTest.keyClick(window.focusWidget(), Qt.Key_Return)
    assert window.place == 5


def test_tab_goes_down_the_page_and_then_to_next(window, qapp):
    window.controller.show(samples.live(samples.blocked()))
    press(window, "Firewall and ports")
    qapp.processEvents()
    visited = []
    for _ in range(6):
        QTest.keyClick(window.focusWidget(), Qt.Key_Tab)
        visited.append(window.focusWidget().accessibleName())
    assert visited == ["Copy the fix", "Apply", "How to undo it", "Disconnect", "Back", "Next"]


def test_the_first_page_needs_only_the_keyboard(window):
    QTest.keyClick(window.focusWidget(), Qt.Key_Return)
    QTest.keyClick(window.focusWidget(), Qt.Key_Right)
    QTest.keyClick(window.focusWidget(), Qt.Key_Return)
    QTest.keyClicks(window.focusWidget(), "42-1234-5678")
    QTest.keyClick(window.focusWidget(), Qt.Key_Return)
    assert [(o.role, o.code) for o in window.asked] == [("host", None), ("join", "42-1234-5678")]


def test_a_joiner_follows_the_host_until_its_user_moves(window):
    window.page.form.modes.choose("join")
    type_in(window, "Code", "42-1234-5678", enter=True)
    window.controller.show(samples.live(samples.blocked(), "join"))
    assert window.place == FIREWALL
    window.controller.show(samples.live(samples.fixed(), "join", stage="planned", report=None))
    assert window.place == LIVE_TEST
    press(window, "Back")
    window.controller.show(samples.live(samples.fixed(), "join"))
    assert window.place == VARIABLES


def test_a_page_that_is_built_over_many_turns_ends_up_the_same(window, qtbot):
    paced = Window(Remembered(), turn=0)
    qtbot.addWidget(paced)
    paced.resize(window.size())
    paced.show()
    for each in (window, paced):
        each.controller.show(samples.live(samples.fixed()))
        each.visit(VARIABLES)
    assert "MASTER_ADDR" not in read(paced)
    window.until(lambda: read(paced) == read(window))


def test_remembered_options_are_in_sight_from_the_start(window, qtbot):
    later = Window(Remembered(port="29611", env_file="job.env"), turn=0)
    qtbot.addWidget(later)
    later.show()
    window.until(lambda: "29611" in read(later) and "job.env" in read(later))


def test_a_question_is_asked_on_any_page(window):
    window.controller.show(samples.live(samples.pairing(), question="Set up a copy on beta?"))
    assert "Set up a copy on beta?" in read(window)
    press(window, "No")
    assert window.asked == [Answer(False)]


def test_a_notice_does_not_follow_the_user_to_the_next_page(window):
    window.controller.show(samples.live(samples.fixed(), notices=("Opening the firewall.",)))
    window.controller.show(
        samples.live(samples.fixed(), notices=("Opening the firewall.", "Done."))
    )
    assert "Done." in read(window)
    press(window, "Next")
    assert "Done." not in read(window)


def test_a_notice_stays_until_it_is_dismissed(window):
    window.controller.show(samples.live(samples.pairing(), notices=("A wrong code was tried.",)))
    assert "A wrong code" in read(window)
    press(window, "Dismiss")
    window.controller.show(
        samples.live(samples.pairing(), notices=("A wrong code was tried.", "B."))
    )
    assert "A wrong code" not in read(window) and "B." in read(window)


@pytest.mark.qt_log_ignore("propagateSizeHints")  # said of every dialog that is offscreen
def test_a_long_notice_never_shows_part_of_a_command(window):
    command = "nft " + "accept " * 30
    window.controller.show(samples.live(samples.pairing(), notices=(f"Allowed. Add: {command}",)))
    assert "Allowed." in read(window) and "accept" not in read(window)
    press(window, "Show all")
    assert command.strip() in read(window)


def test_a_lost_peer_is_named_and_nothing_goes_on_spinning(window):
    report = Report(command="host", verdict="unfinished", summary="beta stopped answering.")
    state = replace(samples.fixed(), stage="ended", report=report, scripts={})
    window.controller.show(View(latest=state, role="host"))
    assert "beta stopped answering." in read(window)
    assert "running" not in [entry.glyph.name for entry in window.sidebar.entries]
    press(window, "Start over")
    assert "Which machines will train together?" in read(window)


def test_what_cannot_start_says_why_and_keeps_the_typing(window):
    del window.controller.start  # The real engine refuses this code before it opens a socket.
    window.page.form.modes.choose("join")
    type_in(window, "Code", "123", enter=True)
    window.until(lambda: "too short" in read(window))
    assert named(window, "Code").text() == "123" and named(window, "Code").hasFocus()


def test_on_macos_a_checkup_is_refused_with_the_reason(window, monkeypatch):
    monkeypatch.setattr("unhang.core.systems.local.sys", SimpleNamespace(platform="darwin"))
    del window.controller.start
    press(window, "Only this machine")
    press(window, "Start")
    window.until(lambda: "this machine runs macOS" in read(window))
    assert "Which machines will train together?" in read(window)


def test_a_saved_report_reopens_without_controls(window, tmp_path):
    (tmp_path / "report.json").write_bytes(samples.fixed().report.to_json())
    window.open_report(tmp_path / "report.json")
    window.until(lambda: "With your current settings" in read(window))
    assert window.windowTitle().startswith("report.json") and "A saved report" in read(window)
    assert not named(window, "Test again") and not named(window, "Disconnect")


@pytest.mark.qt_log_ignore("does not support propagateSizeHints")  # The off-screen platform.
def test_a_report_is_chosen_in_a_dialog_that_does_not_block(window, tmp_path):
    (tmp_path / "lint.json").write_bytes(Report(command="lint", summary="Read 1 file.").to_json())
    press(window, "Open a saved report")
    dialog = window.findChild(QFileDialog)
    dialog.findChild(QLineEdit).setText(str(tmp_path / "lint.json"))
    dialog.accept()
    window.until(lambda: "Read 1 file." in read(window))


def test_a_file_that_is_no_report_leaves_the_checkup_alone(window, tmp_path):
    (tmp_path / "notes.json").write_text("[1, 2")
    window.controller.show(samples.live(samples.fixed()))
    window.open_report(tmp_path / "notes.json")
    window.until(lambda: "not an unhang report" in read(window))
    assert "Paired: alpha and beta" in read(window)


def test_the_last_peer_is_remembered_and_the_code_is_not(window, qtbot):
    window.page.form.modes.choose("join")
    type_in(window, "The other machine's address", "alpha.lan")
    type_in(window, "Code", "42-1234-5678", enter=True)
    assert "1234" not in settings.settings_file().read_text()
    later = Window(settings.load_settings())
    qtbot.addWidget(later)
    assert (later.page.form.modes.key, later.page.form.peers.text()) == ("join", "alpha.lan")


@pytest.mark.parametrize("content", [b"", b"\xff\xfe", b'{"version": 1, "peers": 3}'])
def test_damaged_settings_mean_the_defaults(window, content):
    settings.save_settings(Remembered(peers="beta"))
    settings.settings_file().write_bytes(content)
    assert settings.load_settings() == Remembered()


def test_a_token_that_an_earlier_release_remembered_is_removed_when_loaded(window):
    settings.save_settings(Remembered())
    file = settings.settings_file()
    file.write_text(json.dumps({"version": 1, "command": "python a.py --token abc", "port": "1"}))
    file.chmod(0o644)
    loaded = settings.load_settings()
    assert loaded == Remembered(command="python a.py --token ***", port="1")
    assert "abc" not in file.read_text()
    assert file.stat().st_mode & 0o077 == 0
    with pytest.raises(BadInput, match="in place of"):
        filled_in(loaded.command)


def test_the_settings_are_where_earlier_versions_kept_them():
    folder = platformdirs.user_config_path("unhang", appauthor=False)
    assert settings.settings_file() == folder / "wizard.json"


def test_a_newer_versions_settings_are_left_alone(window):
    settings.save_settings(Remembered())
    newer = json.dumps({"version": 2, "peers": "beta"})
    settings.settings_file().write_text(newer)
    settings.save_settings(Remembered())
    assert settings.load_settings() == Remembered()
    assert settings.settings_file().read_text() == newer


def test_the_window_follows_the_systems_scheme(window, qapp):
    for scheme, colours in ((Qt.ColorScheme.Dark, theme.DARK), (Qt.ColorScheme.Light, theme.LIGHT)):
        qapp.styleHints().colorSchemeChanged.emit(scheme)
        qapp.processEvents()
        assert window.grab().toImage().pixelColor(window.width() - 20, 3).name() == colours.window
