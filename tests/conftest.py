import os
import signal

import pytest

pytest.register_assert_rewrite("tests.lab", "tests.core.builders")

from tests.lab.hosts import Lab, why_no_lab  # noqa: E402

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")


def pytest_configure():
    """A background job ignores SIGINT and SIGQUIT, and nohup SIGHUP, and so would its children.

    A signal that has a handler here has its default action in them, which the tests rely on.
    """
    for name in "SIGINT", "SIGQUIT", "SIGHUP":
        if (number := getattr(signal, name, None)) and signal.getsignal(number) == signal.SIG_IGN:
            interrupts = number == signal.SIGINT
            signal.signal(number, signal.default_int_handler if interrupts else lambda *_: None)


def cannot_run(reason):
    """Skip on a developer's machine. In CI, a test that cannot run has failed."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def one_in_ci(cases, chosen):
    """Parameters of which CI runs one. `-m long` runs the others."""
    return [c if c == chosen else pytest.param(c, marks=pytest.mark.long) for c in cases]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "lab" in item.fixturenames:
            item.add_marker(pytest.mark.lab)
    items.sort(key=lambda item: "lab" not in item.fixturenames)  # No worker idles at the end.


@pytest.fixture
def lab(tmp_path):
    if reason := why_no_lab():
        cannot_run(reason)
    lab = Lab(tmp_path)
    yield lab
    lab.close()
