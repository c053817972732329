from pathlib import Path

import pytest
from msgspec.structs import replace
from PySide6.QtWidgets import QApplication, QFileDialog, QLineEdit

from tests.wizard_steps import samples
from tests.wizard_steps.screen import named, open_at, press, read, type_in
from unhang.core.launch.scripts import torchrun_line
from unhang.core.reports.loading import load_report


def test_save_and_copy_give_the_validated_bytes(window, tmp_path):
    open_at(window, samples.live(samples.fixed()), "Export")
    assert "launch.sh has trained" in read(window)
    press(window, "Copy the launch script")
    assert QApplication.clipboard().text().encode() == samples.SCRIPT
    type_in(window, "Save in the folder", f'"{tmp_path / "new folder"}"', enter=True)
    assert (tmp_path / "new folder" / "launch.sh").read_bytes() == samples.SCRIPT
    assert load_report(tmp_path / "new folder" / "report.json").verdict == "fixed"
    press(window, "Next")
    assert "Run your job" in read(window)


def test_the_ways_to_start_a_job_are_offered(window):
    state = samples.fixed()
    open_at(window, samples.live(state), "Export")
    line = named(window, "the torchrun line").toPlainText()
    assert line == torchrun_line(state.plan, state.plan.nodes[0])
    offer = named(window, "the command for all machines").toPlainText()
    assert f"run --ssh USER@{state.plan.nodes[1].endpoint.address}" in offer


def test_an_unwritable_folder_loses_nothing(window, tmp_path):
    (tmp_path / "file").touch()
    open_at(window, samples.live(samples.fixed()), "Export")
    type_in(window, "Save in the folder", str(tmp_path / "file" / "out"))
    press(window, "Save and continue")
    assert window.isVisible() and "Cannot write" in read(window)
    type_in(window, "Save in the folder", str(tmp_path / "out"))
    press(window, "Save and continue")
    assert (tmp_path / "out" / "launch.sh").exists() and "Run your job" in read(window)


def test_without_a_pass_there_is_a_report_and_no_script(window):
    open_at(window, samples.live(samples.blocked()), "Export")
    assert "none has passed" in read(window) and "has trained" not in read(window)
    assert not named(window, "Save") and not named(window, "Copy the launch script")


def test_the_report_is_masked_and_shown_before_it_is_copied(window):
    state = samples.fixed()
    secret = str(Path.home() / "secret-project" / "train.py")
    finding = replace(state.findings[0], evidence=(f"Seen in {secret}.",))
    open_at(
        window, samples.live(state, report=replace(state.report, findings=(finding,))), "Export"
    )
    window.until(lambda: named(window, "Copy the report"))
    press(window, "Copy the report")
    copied = QApplication.clipboard().text()
    assert copied == named(window, "The report, as it will be copied").toPlainText()
    assert "hostname-loopback" in copied and secret not in copied


@pytest.mark.qt_log_ignore("does not support propagateSizeHints")  # The off-screen platform.
def test_the_full_report_is_saved_under_the_name_that_is_typed(window, tmp_path):
    open_at(window, samples.live(samples.blocked()), "Export")
    press(window, "Save in full…")
    dialog = window.findChild(QFileDialog)
    dialog.findChild(QLineEdit).setText(str(tmp_path / "mine"))
    dialog.accept()
    assert load_report(tmp_path / "mine.json").verdict == "blocked"
