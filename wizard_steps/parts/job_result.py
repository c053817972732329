"""What watch, inspect, explain or lint found."""

from collections.abc import Callable, Iterator

from PySide6.QtWidgets import QWidget

from ...core.base.text import counted
from ...core.model.causes import causes
from ...core.model.report import Report
from ...core.model.timeline import Call, Timeline
from ..widgets.background import in_background
from ..widgets.controls import Fold
from ..widgets.findings import FindingList, worst
from ..widgets.focus import reveal
from ..widgets.layout import GAP, Card, Part, Slot, column, heading
from ..widgets.notes import banner, remark
from ..widgets.plots import Bar, Lanes, Plot
from ..widgets.text import Text, duration, shorten
from ..widgets.theme import Mark
from .share import ShareCard

UNCHECKED = ("not-checked", "crashed")
MAX_LANES = 32
MAX_CALLS = 60
"""For each rank, the latest. A stall is at the end."""


def lanes_of(timeline: Timeline) -> Lanes:
    ranks: dict[tuple[int, str], list[Call]] = {}
    for call in timeline.calls:
        ranks.setdefault((-1 if call.rank is None else call.rank, call.machine), []).append(call)
    shown = sorted(ranks)[:MAX_LANES]
    bars = []
    origin = min((call.entered for call in timeline.calls), default=0.0)
    for lane, key in enumerate(shown):
        for call in ranks[key][:1] + ranks[key][1:][-MAX_CALLS:]:
            left = max(call.entered, timeline.seconds if call.left is None else call.left)
            mark: Mark = "failed" if call.failed else "warning" if call.left is None else "passed"
            took = duration(left - call.entered) + (", and did not return" * (call.left is None))
            tip = f"{call.name}: {took}\n{call.location}".strip()
            bars.append(Bar(lane, call.entered - origin, left - origin, mark, call.name, tip))
    names = (f"{shorten(name, 15)} · rank {rank if rank >= 0 else '?'}" for rank, name in shown)
    end = max(timeline.seconds - origin, *(bar.end for bar in bars), 0)
    if not end:  # One look at a job shows where its ranks are, and not since when.
        now = (Bar(b.lane, 0, 1, b.mark, b.text, b.text) for b in bars)
        return Lanes(tuple(names), tuple(now), 1, ("When unhang looked",))
    return Lanes(tuple(names), tuple(bars), max(end, 0.001))


def _headline(report: Report) -> tuple[Mark, str]:
    if report.errors:
        return "failed", f"{counted(len(causes(report.errors)), 'problem')} found"
    if worst(report.findings) == "warning":
        return "warning", "Something may be wrong"
    if any(check.state in UNCHECKED for check in report.checks):
        return "unknown", "No problem found, but not everything was checked"
    return "info", "No problem found"


class JobResult(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.report: Report | None = None
        self.busy = False
        self._turn = 0
        self._summary, self._findings, self._rest = Slot(), FindingList(), Slot()
        self._timeline = TimelineCard()
        self._timeline.hide()
        self.setLayout(column(self._summary, self._findings, self._timeline, self._rest, gap=GAP))
        self.hide()

    def run(self, activity: str, work: Callable[[], Report]) -> None:
        """A newer run's result replaces an older one's, whichever ends first."""
        self._turn = turn = self._turn + 1
        self.busy = True
        self._say("running", activity)
        self._show(None)
        reveal(self._summary)
        in_background(self, work, self.present, self.refuse, lambda: turn == self._turn)

    def refuse(self, problem: str) -> None:
        self.busy = False
        self._say("failed", "That did not work", problem)
        self._show(None)
        reveal(self._summary)

    def present(self, report: Report) -> None:
        self.busy = False
        self._say(*_headline(report), report.summary)
        self._show(report)

    def _say(self, mark: Mark, title: str, detail: str = "") -> None:
        self._summary.fill((mark, title, detail), lambda: [banner(mark, title, detail)])
        self.show()

    def _show(self, report: Report | None) -> None:
        self.report = report
        self._findings.present(report.findings if report else ())
        self._timeline.present(report.timeline if report else None)
        self._rest.fill(report, lambda: closing_parts(report))


class TimelineCard(Card):
    def __init__(self) -> None:
        self._plot, self._about = Plot("The ranks' timeline"), Text(kind="muted", scale=0.92)
        super().__init__(heading("What each rank did"), self._about, self._plot, gap=5)
        self._shown: Timeline | None = None

    def present(self, timeline: Timeline | None) -> None:
        if self.parentWidget():
            self.setVisible(bool(timeline and timeline.calls))
        if timeline and timeline.calls and timeline is not self._shown:
            lanes, self._shown = lanes_of(timeline), timeline
            left_out = len(timeline.calls) + timeline.omitted - len(lanes.bars)
            about = "Calls to torch.distributed. A warning sign marks one that has not returned."
            about = "The call that each rank was in." if lanes.columns else about
            self._about.set(
                about + f" {counted(left_out, 'more call')} not drawn." * bool(left_out)
            )
            waiting = (f"Rank {c.rank} is in {c.name}" for c in timeline.calls if c.left is None)
            self._plot.plot(lanes, ". ".join(waiting) or "Every call returned.")


def closing_parts(report: Report | None, *, is_final: bool = True) -> Iterator[Part]:
    if report:
        skipped = [check for check in report.checks if check.state in UNCHECKED]
        for check in skipped[:8]:
            yield remark("unknown", f"Not checked: {check.title}. {check.reason}", "muted")
        if is_final:
            yield Fold("Share this result", lambda: [ShareCard(report)])
