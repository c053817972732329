import contextlib
import sys
import time
from dataclasses import replace

import psutil
import pytest
from PySide6.QtCore import QPoint, QPointF, Qt, QTimer
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QApplication

from tests.wizard_steps import jobs, samples
from tests.wizard_steps.screen import named, open_at, press, read, type_in
from unhang.core.job.run.client import Client
from unhang.core.job.run.job_run import JobRun
from unhang.core.model.state import Proposal
from unhang.core.systems.desktop import join_words
from unhang.wizard_steps.order import RUN
from unhang.wizard_steps.parts import job_client

COMMAND = "Your script and its arguments, or a server's command"


@pytest.fixture(autouse=True)
def notified(monkeypatch):
    told = []
    monkeypatch.setattr(job_client, "show_notification", lambda _, title, text: told.append(title))
    return told


def watch(window, program):
    press(window, "Diagnose my job")
    line = join_words([sys.executable, "-c", program])
    type_in(window, "The command that starts your job", line, enter=True)


def output(window):
    return window.run_page.live.log.listing.toPlainText()


def test_a_job_that_fails_is_not_called_healthy_and_can_be_opened_again(window):
    watch(window, "print('<b>out of', 'memory'); print('bye'); raise SystemExit(3)")
    window.until(lambda: named(window, "Run another job") and output(window))
    assert output(window) == "<b>out of memory\nbye"
    press(window, "Run another job")
    press(window, "Machines")
    window.until(lambda: "Failed ·" in read(window))
    press(window, "Open")
    window.until(lambda: "with status 3" in read(window) and named(window, "Search the log"))
    type_in(window, "Search the log", "MEMORY", enter=True)
    window.until(lambda: output(window) == "<b>out of memory")


@pytest.fixture
def job(window):
    watch(window, "import os, time; print(os.getpid()); time.sleep(600)")
    window.until(lambda: output(window))
    process = psutil.Process(int(output(window)))
    yield process
    with contextlib.suppress(psutil.Error):
        process.kill()


def test_stop_ends_the_job_and_the_desktop_is_told(window, job, notified):
    press(window, "Stop")
    window.until(lambda: not job.is_running() and named(window, "Your job was stopped"))
    assert notified == ["Your job was stopped"]


@pytest.mark.qt_log_ignore("propagateSizeHints")  # said of every dialog that is offscreen
@pytest.mark.parametrize("answer", ["Leave it running", "Stop it, with time to save", "Cancel"])
def test_closing_the_window_asks_about_the_job(window, job, answer):
    def choose():
        buttons = QApplication.activeModalWidget().buttons()
        next(button for button in buttons if button.text().replace("&", "") == answer).click()

    run = window.run_page.client.run
    QTimer.singleShot(0, choose)
    press(window, "Finish")
    assert window.isVisible() == (answer == "Cancel")
    if answer.startswith("Stop"):
        window.until(lambda: not job.is_running())
    else:
        assert JobRun(Client()).look(run.folder).run.state == "running"


@pytest.mark.qt_log_ignore("propagateSizeHints")
def test_closing_the_window_says_that_a_job_will_not_start(window):
    def cancel():
        said.append(read(box := QApplication.activeModalWidget()))
        box.reject()

    said = []
    jobs.show(window, None)
    QTimer.singleShot(0, cancel)
    press(window, "Finish")
    assert "it will not start" in said[0] and window.isVisible()


def test_the_live_view_says_who_waits_and_then_the_time_to_save(window):
    client = jobs.show(window, jobs.training())
    window.until(lambda: "of it for beta" in read(window) and "it is hot" in read(window))
    assert "alpha: Waits" in named(window, "Each machine's step").accessibleDescription()
    assert "°C" in named(window, "GPU temperature").accessibleDescription()
    client.on_state(jobs.training(deadline=time.time() + 1000))
    window.until(lambda: "s left to save" in read(window) and named(window, "Wait longer"))


def test_a_server_shows_its_stages_and_then_its_address(window):
    client = jobs.show(window, jobs.training(stage="loading the model"))
    window.until(lambda: "beta is loading the model." in read(window))
    client.on_state(jobs.training(stage="serving at http://10.0.0.1:8000/v1"))
    window.until(lambda: named(window, "Copy the server's address"))
    press(window, "Copy the server's address")
    assert QApplication.clipboard().text() == "http://10.0.0.1:8000/v1"


def test_a_joiner_shows_the_hosts_command_and_starts_it_only_when_pressed(window, monkeypatch):
    started = []
    monkeypatch.setattr(job_client.JobClient, "follow", lambda _, work: started.append(work))
    view = samples.live(samples.fixed(), "join")
    window.controller.show(view)
    proposal = Proposal(("train.py", "a; b"), "42-1234-5678")
    window.controller.show(replace(view, latest=replace(view.state, proposal=proposal)))
    assert window.place == RUN and join_words(proposal.command) in read(window)
    window.until(lambda: named(window, "Start it here"))
    assert not started
    press(window, "Start it here")
    assert len(started) == 1


def test_the_host_proposes_its_command_without_secrets(window, monkeypatch, tmp_path):
    monkeypatch.setattr(job_client.JobClient, "follow", lambda *_: None)
    open_at(window, samples.live(samples.fixed()), "Run")
    type_in(window, COMMAND, "vllm serve model --api-key hunter2hunter2", enter=True)
    (proposal,) = window.asked
    assert proposal.command[:3] == ("vllm", "serve", "model") and "hunter2" not in str(proposal)
    assert (tmp_path / "unhang-out/launch.sh").read_bytes() == samples.SCRIPT


def test_nothing_starts_while_the_checkup_is_blocked(window):
    open_at(window, samples.live(samples.blocked()), "Run")
    type_in(window, COMMAND, "train.py", enter=True)
    assert "No launch script has passed" in read(window) and not window.asked


def test_the_users_script_is_linted(window, tmp_path):
    (tmp_path / "train.py").write_text(samples.LONELY_BARRIER)
    open_at(window, samples.live(samples.fixed()), "Run")
    press(window, "Look for mistakes")
    assert "Choose your training script" in read(window)
    type_in(window, COMMAND, "train.py --epochs 3")
    press(window, "Look for mistakes")
    window.until(lambda: "barrier-skipped" in read(window))
    assert "train.py:4" in read(window)


def test_a_listing_leaves_the_wheel_to_the_page_until_it_is_clicked(window):
    open_at(window, samples.live(samples.fixed()), "Export")
    listing = named(window, "The launch script")
    listing.set("line\n" * 200)

    def is_taken():
        down, none = QPoint(0, -120), (Qt.NoButton, Qt.NoModifier, Qt.NoScrollPhase, False)
        listing.wheelEvent(event := QWheelEvent(QPointF(), QPointF(), QPoint(), down, *none))
        return event.isAccepted()

    assert not is_taken()
    listing.setFocus()
    assert is_taken()
