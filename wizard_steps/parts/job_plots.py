"""The measurements of a job: each machine's step, and how its load has changed."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from PySide6.QtCore import QTimer

from ...core.base.text import rate, step_time
from ...core.model.measurements import RECENT_POINTS, History, Pace, Usage, typical
from ..widgets.fields import Menu
from ..widgets.layout import (
    GAP,
    Card,
    Panel,
    Part,
    Slot,
    column,
    heading,
    holder,
    is_narrow,
    row,
    tiled,
)
from ..widgets.legend import LINE_STYLES, legend_entry
from ..widgets.plots import Bar, Lanes, OverTime, Plot
from ..widgets.text import Line, Text, shorten
from ..widgets.theme import Mark

HEIGHT = 104
REDRAW_MS = 1000
"""The steps and the curves take turns, so that neither makes the window pause."""
AT_ONCE = len(LINE_STYLES)
"""Machines in one plot."""

Points = list[tuple[float, float]]


class _Measure(NamedTuple):
    points: Callable[[History], Points]
    words: Callable[[float], str]
    top: float = 0
    """Of its axis, if that is fixed."""


def _usage(value: Callable[[Usage], float | None]) -> Callable[[History], Points]:
    return lambda history: [(u.time, v) for u in history.usage if (v := value(u)) is not None]


def _of_gpus(name: str) -> Callable[[History], Points]:
    """The highest of a machine's."""
    return _usage(
        lambda usage: max(
            (value for gpu in usage.gpus if (value := getattr(gpu, name)) is not None), default=None
        )
    )


_PERCENT = "{:.0f}%".format
MEASURES = {
    "Work": _Measure(lambda h: [(p.time, p.work) for p in h.paces], step_time),
    "Link": _Measure(_usage(lambda usage: usage.mbps), rate),
    "Processor": _Measure(_usage(lambda usage: usage.processor), _PERCENT, 100),
    "Memory": _Measure(_usage(lambda usage: usage.memory), _PERCENT, 100),
    "GPU load": _Measure(_of_gpus("load"), _PERCENT, 100),
    "GPU memory": _Measure(_of_gpus("memory"), _PERCENT, 100),
    "GPU temperature": _Measure(_of_gpus("temperature"), "{:.0f} °C".format, 100),
}


def step_lanes(paces: Mapping[str, Pace]) -> Lanes:
    bars = []
    for lane, pace in enumerate(paces.values()):
        parts: list[tuple[str, Mark, float]] = [
            ("Loads data", "unknown", pace.loading),
            (
                "Works or waits" if pace.waiting is None else "Works",
                "info",
                pace.work - pace.loading,
            ),
            ("Waits", "warning", pace.step - pace.work if pace.waiting else 0),
        ]
        start = 0.0
        for verb, mark, seconds in parts:
            if seconds > pace.step / 100:
                text = f"{verb} {step_time(seconds)}"
                bars.append(Bar(lane, start, start := start + seconds, mark, text, text))
    return Lanes(tuple(paces), tuple(bars), max([1e-4, *(bar.end for bar in bars)]), plain=True)


class JobPlots(Panel):
    def __init__(self) -> None:
        super().__init__()
        self._histories: Mapping[str, History] = {}
        self._steps = Plot("Each machine's step")
        self._step_card = Card(heading("One step"), self._steps, gap=5)
        self._group, self._legend, self._gpus = (
            Menu("The machines shown"),
            Slot(),
            Text(kind="muted"),
        )
        self._group.activated.connect(self._draw_curves)
        self._turns = itertools.cycle((self._draw_steps, self._draw_curves))
        redraw = QTimer(self, interval=REDRAW_MS)
        redraw.timeout.connect(lambda: next(self._turns)() if self.isVisible() else None)
        redraw.start()
        self._plots = {name: Plot(name, HEIGHT) for name in MEASURES}
        self._titles = {name: Line(name, "muted", scale=0.92) for name in MEASURES}
        self._cells = {n: holder(column(self._titles[n], self._plots[n], gap=0)) for n in MEASURES}
        self._grid = tiled(self._cells.values())
        self._arranged: object = None
        top = row(heading("Over time"), self._legend, None, self._group, gap=20)
        self._time_card = Card(top, self._grid, self._gpus)
        self.setLayout(column(self._step_card, self._time_card, gap=GAP))

    def _arrange(self, names: list[str]) -> None:
        """A measure that the job lacks leaves no hole."""
        columns = min(2 if is_narrow(self) else 4, len(names) or 1)
        if (columns, names) != self._arranged:
            self._arranged = columns, names
            for name, cell in self._cells.items():
                self._grid.removeWidget(cell)
                cell.setVisible(name in names)
            for place, name in enumerate(names):
                self._grid.addWidget(self._cells[name], *divmod(place, columns))
            for place in range(4):
                self._grid.setColumnStretch(place, int(place < columns))

    def present(self, histories: Mapping[str, History]) -> None:
        was_hidden, before, self._histories = self.isHidden(), self._histories, histories
        self.setVisible(any(history.usage for history in histories.values()))
        if was_hidden or list(histories) != list(before):
            self._group.clear()
            for first in range(0, len(histories), AT_ONCE):
                last = min(first + AT_ONCE, len(histories))
                self._group.addItem(f"Machines {first + 1} to {last}", first)
            self._group.setVisible(len(histories) > AT_ONCE)
            self._draw_steps()
            self._draw_curves()
        self._show_legend()

    def _shown(self) -> dict[str, History]:
        first = self._group.currentData() or 0
        return dict(list(self._histories.items())[first : first + AT_ONCE])

    def _show_legend(self) -> None:
        self._legend.fill(names := list(self._shown()), lambda: _legend(names))

    def _draw_steps(self) -> None:
        paces = {
            n: typical(h.paces[-RECENT_POINTS:]) for n, h in self._histories.items() if h.paces
        }
        self._step_card.setVisible(bool(paces))
        if paces:
            lanes = step_lanes(paces)
            self._steps.plot(
                lanes, ". ".join(f"{lanes.names[b.lane]}: {b.text}" for b in lanes.bars)
            )

    def _draw_curves(self) -> None:
        shown = self._shown()
        self._show_legend()
        self._gpus.set("\n".join(_gpu_lines(shown)))
        measured = {name: list(map(m.points, shown.values())) for name, m in MEASURES.items()}
        self._arrange([name for name, points in measured.items() if any(points)])
        for name, measure in MEASURES.items():
            if any(points := measured[name]):
                latest = [measure.words(each[-1][1]) for each in points if each]
                told = latest if len(set(latest)) > 1 else latest[:1]
                self._titles[name].set(f"{name}: {' · '.join(told)}")
                data = OverTime(tuple(map(tuple, points)), measure.words, measure.top)
                self._plots[name].plot(data, ", ".join(latest))


def _legend(names: list[str]) -> Iterator[Part]:
    yield row(*(legend_entry(place, shorten(name, 20)) for place, name in enumerate(names)), gap=14)


def _gpu_lines(histories: Mapping[str, History]) -> Iterator[str]:
    """A plot has one line for a machine, so several GPUs are also listed."""
    for name, history in histories.items():
        gpus = history.usage[-1].gpus if history.usage else ()
        for gpu in gpus if gpus[1:] else ():
            parts = {"% load": gpu.load, "% memory": gpu.memory, " °C": gpu.temperature}
            known = (f"{value:.0f}{unit}" for unit, value in parts.items() if value is not None)
            yield f"{name}, GPU {gpu.index}: {', '.join(known)}"
