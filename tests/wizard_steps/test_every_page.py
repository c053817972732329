"""What holds on every page, with a dozen adapters and long names that look like markup."""

from dataclasses import replace

import pytest
from PySide6.QtCore import QEvent, QPoint, QRect, QSize, Qt
from PySide6.QtGui import QAccessible, QTextDocumentFragment
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QAbstractButton,
    QApplication,
    QComboBox,
    QLabel,
    QLineEdit,
    QPlainTextEdit,
    QTableView,
    QTextEdit,
)

from tests.wizard_steps import jobs, samples
from tests.wizard_steps.screen import press, read, visible
from unhang.app.window.main_window import SMALLEST
from unhang.wizard_steps.diagnose import TOOLS
from unhang.wizard_steps.order import STEPS
from unhang.wizard_steps.parts.start_form import MODES
from unhang.wizard_steps.widgets.controls import Fold
from unhang.wizard_steps.widgets.plots import Plot
from unhang.wizard_steps.widgets.text import Line, tooltip

NAMES = ("<h1>alpha</h1>&x\x1b[2J\u202e", "W" * 200, "<img src=x>[a](b)")
ADAPTER = "<b>&" + "n" * 90
CONTROLS = (QAbstractButton, QComboBox, QLineEdit, QPlainTextEdit, QTableView)
FULL_HD_AT_200_PERCENT = QSize(920, 470)


def pages(window, names):
    """Turns to each page, in each of its forms, and yields its name."""
    for _, name, _ in MODES.values():
        press(window, name)
        yield name
    window.controller.show(samples.live(samples.pairing(), notices=(NAMES[0], NAMES[1] * 20)))
    yield "pairing"
    press(window, "Dismiss")
    state = samples.fixed(names, ADAPTER, 11)
    window.controller.show(samples.live(state, can_undo=True, lost_at_boot=True))
    for step in STEPS.values():
        press(window, step)
        yield step
    jobs.show(window, jobs.training(names))
    window.until(lambda: "Over time" in read(window))
    yield "the live view"
    window.controller.show(samples.live(samples.blocked(names), question=NAMES[0]))
    press(window, "Firewall and ports")
    yield "blocked"
    window.controller.show(replace(samples.live(state), live=False))
    press(window, "Diagnose my job")
    for _, name, _ in TOOLS.values():
        press(window, name)
        yield name


def settle(window):
    for fold in visible(window, Fold):
        fold.button.setChecked(True)
    window.until(lambda: all(plot.chart for plot in visible(window, Plot)))
    for _ in range(8):  # Each level of layouts asks the next in an event of its own.
        QApplication.sendPostedEvents(None, QEvent.LayoutRequest)


def assert_only_text(window):
    assert {label.textFormat() for label in visible(window, QLabel)} == {Qt.PlainText}
    assert not {"\x1b", "\u202e"} & set(read(window))
    assert not [w for w in visible(window) if "<h1>" in w.toolTip() or "<img" in w.toolTip()]
    assert not [b.text() for b in visible(window, QAbstractButton) if not b.shortcut().isEmpty()]
    assert not [box for box in visible(window, QTextEdit) if "<img" in box.toHtml()]


def assert_nothing_is_cut_off(window):
    assert window.page.width() == window.page.parent().width(), "it scrolls sideways"
    for widget in visible(window, QLabel) + visible(window, QAbstractButton):
        assert widget.parent().rect().contains(widget.geometry()), widget.text()
        if isinstance(widget, QLabel) and widget.wordWrap():
            assert widget.height() >= widget.heightForWidth(widget.width()), widget.text()
        elif widget.text() and not isinstance(widget, Line):  # A line shortens itself.
            assert widget.width() >= widget.sizeHint().width(), widget.text()


def assert_tab_reaches_every_control_by_name(window):
    reached = []
    while window.focusWidget() not in reached[1:]:
        reached.append(focus := window.focusWidget())
        QTest.keyClick(focus, Qt.Key_Tab)
        focus = window.focusWidget()
        assert QAccessible.queryAccessibleInterface(focus).text(QAccessible.Name) or (
            focus.accessibleName()
        ), focus
        assert window.rect().intersects(QRect(focus.mapTo(window, QPoint()), focus.size())), focus
    groups = {control.group() for control in reached if isinstance(control, QAbstractButton)}
    for control in visible(window):
        by_arrows = isinstance(control, QAbstractButton) and control.group() in groups - {None}
        if isinstance(control, CONTROLS) and control.isEnabled() and not by_arrows:
            assert control in reached or isinstance(control.parent(), QTableView), control


@pytest.mark.parametrize(("count", "size"), [(2, SMALLEST), (3, FULL_HD_AT_200_PERCENT)])
def test_it_fits_works_by_keyboard_and_shows_markup_as_text(window, count, size):
    window.resize(size)
    for name in pages(window, NAMES[:count]):
        print(name)
        settle(window)
        assert window.size() == size
        assert_only_text(window)
        assert_nothing_is_cut_off(window)
        assert_tab_reaches_every_control_by_name(window)


def test_a_tooltip_reads_as_what_was_given():
    given = "<b>a</b> &amp; <img src=x>"
    assert QTextDocumentFragment.fromHtml(tooltip(given)).toPlainText() == given
