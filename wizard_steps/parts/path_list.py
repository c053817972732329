"""The paths between the machines, in words and as a choice."""

from collections.abc import Callable, Iterator
from functools import partial

from PySide6.QtWidgets import QButtonGroup, QRadioButton, QWidget

from ...core.base.text import counted, listed, rate
from ...core.model.plan import NetworkPath
from ..widgets.controls import Fold
from ..widgets.icons import Glyph
from ..widgets.layout import Card, Part, column, heading, holder, row
from ..widgets.text import Line, Text, caption, duration, shorten
from ..widgets.theme import Mark
from .view import View

STATES: dict[str, tuple[Mark, str]] = {
    "open": ("passed", "Connects"),
    "one-way": ("warning", "One way only"),
    "blocked": ("failed", "Blocked"),
    "dead": ("unknown", "No connection"),
    "not-checked": ("unknown", "Not checked"),
}
OPEN_PATHS = 4


def route(path: NetworkPath) -> str:
    names = [shorten(end.interface, 24) for end in path.endpoints]
    return " ↔ ".join(names) if len(names) <= 2 else listed(names)


def path_state(path: NetworkPath) -> tuple[Mark, str]:
    """A path within one machine has not been tested, so it is not said to connect."""
    local = len(path.endpoints) == 1 and path.usable
    return ("info", "Local") if local else STATES[path.state]


def figures(path: NetworkPath) -> str:
    parts = [rate(path.mbps)] if path.mbps else []
    parts += [duration(path.latency_ms / 1000)] if path.latency_ms is not None else []
    return " · ".join(parts)


def path_list(view: View, choose: Callable[[NetworkPath], None]) -> Iterator[Part]:
    paths = view.state.paths
    if len(paths) < 2:
        return
    card = Card(heading("Paths"))
    make = partial(_path_row, view, group=QButtonGroup(card), choose=choose)
    live = [path for path in paths[:OPEN_PATHS] if path.state != "dead"]
    first = [path for path in paths if path in live or path == view.path]
    card.body.addLayout(column(*map(make, first), gap=9))
    if rest := [path for path in paths if path not in first]:
        card.body.addWidget(Fold(counted(len(rest), "other path"), lambda: map(make, rest)))
    yield card


def _path_row(
    view: View, path: NetworkPath, group: QButtonGroup, choose: Callable[[NetworkPath], None]
) -> QWidget:
    mark, word = path_state(path)
    radio = QRadioButton(caption(shorten(route(path), 36)))
    radio.setChecked(path == view.path and path.usable)
    radio.setEnabled(view.can_change_plan and path.usable)
    radio.setAccessibleDescription(f"{word}. {path.note}")
    radio.clicked.connect(lambda: choose(path))
    group.addButton(radio)
    addresses = [end.address for end in path.endpoints]
    between = " ↔ ".join(addresses) if len(addresses) <= 2 else f"{addresses[0]} and others"
    detail = Text(f"{between}. {path.note}", "muted", scale=0.92)
    detail.setContentsMargins(26, 0, 0, 0)
    state = Line(" · ".join(filter(None, [word, figures(path)])), f"ink-{mark}")
    return holder(column(row(radio, None, Glyph(mark, 16), state, gap=6), detail, gap=1))
