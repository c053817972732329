import pytest
from PySide6.QtWidgets import QApplication

from tests.wizard_steps import samples
from tests.wizard_steps.screen import press, read, type_in
from unhang.core.model.timeline import Call, Timeline
from unhang.wizard_steps.diagnose import MAX_SHOWN_PASTE
from unhang.wizard_steps.parts.job_result import lanes_of

COMMAND = "The command that starts your job"
BUSY_PORT = (
    "torch.distributed.DistNetworkError: The server socket has failed to listen on any local "
    "network address. port: 29500, useIpv6: false, code: -98, name: EADDRINUSE, "
    "message: address already in use\n"
)


@pytest.fixture
def page(window):
    press(window, "Diagnose my job")
    return window.page


@pytest.mark.parametrize("padding", [0, MAX_SHOWN_PASTE])
def test_a_pasted_log_is_explained(window, page, padding):
    press(window, "Explain a log")
    QApplication.clipboard().setText("loss 0.1\n" * (padding // 8) + BUSY_PORT)
    window.focusWidget().paste()
    if not padding:
        press(window, "Explain")
    window.until(lambda: "master-port-busy" in read(window))


def test_a_script_is_read_and_a_missing_one_is_named(window, page, tmp_path):
    (tmp_path / "train.py").write_text(samples.LONELY_BARRIER)
    press(window, "Read a script")
    type_in(window, "A script, or a folder of them", "trian.py", enter=True)
    window.until(lambda: "That did not work" in read(window))
    type_in(window, "A script, or a folder of them", "train.py", enter=True)
    window.until(lambda: "barrier-skipped" in read(window))


@pytest.mark.parametrize(
    ("typed", "reason"),
    [("", "Type the command"), ('python "x', "Cannot read that"), ("no-such-tool", "not found")],
)
def test_a_bad_command_is_refused_with_the_reason(window, page, typed, reason):
    type_in(window, COMMAND, typed, enter=True)
    window.until(lambda: reason in read(window))


def test_a_call_that_never_returned_reaches_the_end_of_the_timeline():
    calls = (Call(1, "beta", "init", 0, 1), Call(0, "alpha", "barrier", 2, location="t.py:4"))
    lanes = lanes_of(Timeline(calls, 9))
    assert lanes.names == ("alpha · rank 0", "beta · rank 1")
    assert [(bar.end, bar.mark) for bar in lanes.bars] == [(9, "warning"), (1, "passed")]


def test_one_look_at_a_job_names_each_call_and_claims_no_times():
    lanes = lanes_of(Timeline((Call(0, "alpha", "init", 0), Call(1, "alpha", "barrier", 0))))
    assert [(bar.end, bar.text) for bar in lanes.bars] == [(1, "init"), (1, "barrier")]
    assert (lanes.width, lanes.columns) == (1, ("When unhang looked",))
