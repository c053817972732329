"""Every page, with names that are long and look like markup."""

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QTextDocumentFragment
from PySide6.QtWidgets import QAbstractButton, QComboBox, QLabel, QLineEdit, QPlainTextEdit

from tests.wizard_steps import samples
from tests.wizard_steps.screen import open_at, read, visible
from unhang.app.window import SMALLEST
from unhang.wizard_steps.order import STEPS
from unhang.wizard_steps.widgets.text import tooltip

NAMES = ("<h1>alpha</h1>&x\x1b[2J\u202e", "W" * 200, "<img src=x>")


@pytest.mark.parametrize("count", [2, 3])
def test_names_stay_text_and_fit_and_every_control_has_a_name(window, qapp, count):
    view = samples.live(samples.fixed(NAMES[:count], "<b>&" + "n" * 90, 11), notices=NAMES)
    window.resize(SMALLEST.width() + 60, 600)
    for step in STEPS.values():
        page = open_at(window, view, step)
        qapp.processEvents()
        assert {label.textFormat() for label in visible(window, QLabel)} == {Qt.PlainText}
        assert not {"\x1b", "\u202e"} & set(read(window)), step
        assert not [w for w in visible(window) if "<h1>" in w.toolTip() or "<img" in w.toolTip()]
        assert page.minimumSizeHint().width() <= page.parent().width(), step
        for kind in (QAbstractButton, QComboBox, QLineEdit, QPlainTextEdit):
            for control in visible(window, kind):
                if control.focusPolicy() != Qt.NoFocus:
                    assert control.accessibleName() or control.text(), (step, control)


def test_a_tooltip_reads_as_what_was_given():
    given = "<b>a</b> &amp; <img src=x>"
    assert QTextDocumentFragment.fromHtml(tooltip(given)).toPlainText() == given
