"""Buttons and fields."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal

from PySide6.QtCore import QEvent, QSize, Qt, QTimer, Signal
from PySide6.QtGui import QKeyEvent, QWheelEvent
from PySide6.QtWidgets import (
    QApplication,
    QButtonGroup,
    QComboBox,
    QLineEdit,
    QPushButton,
    QSizePolicy,
    QWidget,
)

from ...core.text import printable
from .icons import Glyph, icon
from .layout import Part, column, holder, row
from .text import Text, caption

Mode = Literal["ExistingFile", "ExistingFiles", "Directory"]

COPIED_MS = 1500
"""How long a Copy button says that it has copied."""


class Button(QPushButton):
    def __init__(
        self, text: str, action: Callable[[], object] | None = None, glyph: str = "", kind: str = ""
    ) -> None:
        super().__init__()
        self.setProperty("kind", kind)
        self.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self._ink = "on_accent" if kind == "primary" else "muted"
        self.set(text, glyph)
        if action:
            self.clicked.connect(lambda: action())

    def set(self, text: str, glyph: str = "") -> None:
        self._glyph = glyph
        self.setText(caption(f" {text}" if glyph and text else text))
        self.setAccessibleName(text)
        self._colour_icon()

    def _colour_icon(self) -> None:
        if self._glyph:
            self.setIcon(icon(self._glyph, self._ink if self.isEnabled() else "faint"))

    def changeEvent(self, event: QEvent) -> None:
        if event.type() in (QEvent.Type.StyleChange, QEvent.Type.EnabledChange):
            self._colour_icon()
        super().changeEvent(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.click()
        else:
            super().keyPressEvent(event)


class CopyButton(Button):
    def __init__(self, text: Callable[[], str], what: str) -> None:
        super().__init__("Copy", glyph="copy")
        self._text, self._what = text, what
        self._timer = QTimer(self, singleShot=True, interval=COPIED_MS)
        self._timer.timeout.connect(self._rest)
        self.clicked.connect(self._copy)
        self._rest()

    def _rest(self) -> None:
        self.set("Copy", "copy")
        self.setAccessibleName(f"Copy {self._what}")

    def _copy(self) -> None:
        QApplication.clipboard().setText(self._text())
        self.set("Copied", "passed")
        self._timer.start()


class Tile(Button):
    """A button that holds other widgets."""

    def __init__(self, name: str, *parts: Part, kind: str = "tile") -> None:
        super().__init__("", kind=kind)
        self.setCheckable(True)
        self.setAccessibleName(name)
        self.body = column(*parts, gap=4)
        self.body.setContentsMargins(12, 11, 10, 11)
        self.setLayout(self.body)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Preferred)
        for child in self.findChildren(QWidget):
            child.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)

    def sizeHint(self) -> QSize:
        return self.body.sizeHint()

    def minimumSizeHint(self) -> QSize:
        return self.body.minimumSize()


class Tiles(QWidget):
    """A choice of one among a few, each with an icon, a name and a sentence."""

    chosen = Signal()

    def __init__(self, choices: dict[str, tuple[str, str, str]], first: str) -> None:
        super().__init__()
        self._keys = list(choices)
        self._group = QButtonGroup(self)
        tiles = row(gap=10)
        for place, (glyph, name, sentence) in enumerate(choices.values()):
            words = Text(name, bold=True), Text(sentence, "muted", scale=0.92)
            tile = Tile(name, Glyph(glyph, 26, "accent"), *words, None)
            tile.setAccessibleDescription(sentence)
            self._group.addButton(tile, place)
            tiles.addWidget(tile, 1)
        self.setLayout(tiles)
        self.choose(first)
        self._group.idToggled.connect(lambda _, on: self.chosen.emit() if on else None)

    @property
    def key(self) -> str:
        return self._keys[self._group.checkedId()]

    def choose(self, key: str) -> None:
        tile = self._group.button(self._keys.index(key) if key in self._keys else 0)
        tile.setChecked(True)
        self.setFocusProxy(tile)


class Menu(QComboBox):
    def __init__(self, name: str, items: Iterable[tuple[str, object]] = ()) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setSizeAdjustPolicy(self.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(14)
        self.setMaxVisibleItems(16)
        for text, value in items:
            self.addItem(printable(text), value)

    def choose(self, value: object) -> None:
        self.setCurrentIndex(max(0, self.findData(value)))

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()  # Scrolling the page must not change a choice.


def field(name: str, text: str = "", hint: str = "") -> QLineEdit:
    made = QLineEdit(text)
    made.setAccessibleName(name)
    made.setPlaceholderText(hint)
    return made


def ask_for_files(
    parent: QWidget,
    title: str,
    then: Callable[[list[str]], object],
    mode: Mode = "ExistingFile",
    start: str = "",
) -> None:
    """Opens a dialog without a nested event loop, so that Ctrl-C still ends the program."""
    from PySide6.QtWidgets import QFileDialog  # Slow to set up, and the first page needs none.

    dialog = QFileDialog(parent, title, start)
    dialog.setFileMode(QFileDialog.FileMode[mode])
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.filesSelected.connect(lambda names: names and then([str(Path(n)) for n in names]))
    dialog.open()


class PathField(QWidget):
    def __init__(self, name: str, text: str = "", hint: str = "", *, folder: bool = False) -> None:
        super().__init__()
        self.edit = field(name, text, hint)

        def browse() -> None:
            start = str(self.path or "")
            mode: Mode = "Directory" if folder else "ExistingFile"
            ask_for_files(self, name, lambda names: self.edit.setText(names[0]), mode, start)

        button = Button("Browse…", browse)
        button.setAccessibleName(f"Browse: {name}")
        self.setLayout(row(self.edit, button))

    @property
    def path(self) -> Path | None:
        return typed_path(self.edit.text())


def typed_path(text: str) -> Path | None:
    """File managers copy a path in quotes, and people type `~`."""
    text = text.strip().strip("\"'")
    return Path(os.path.expanduser(text)) if text else None


class Fold(QWidget):
    """Detail that is built when it is first opened."""

    def __init__(self, title: str, build: Callable[[], Iterable[Part]]) -> None:
        super().__init__()
        self._title, self._build = title, build
        self._content: QWidget | None = None
        self.button = Button(title, glyph="folded", kind="quiet")
        self.button.setCheckable(True)
        self.button.toggled.connect(self._toggle)
        self._box = column(self.button, gap=6)
        self.setLayout(self._box)

    def _toggle(self, opened: bool) -> None:
        if self._content is None:
            self._content = holder(column(*self._build()))
            self._box.addWidget(self._content)
        self._content.setVisible(opened)
        self.button.set(self._title, "unfolded" if opened else "folded")
