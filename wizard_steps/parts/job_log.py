"""Each machine's output, to follow or to search."""

from collections import deque
from pathlib import Path

from PySide6.QtCore import QTimer

from ...core.agent.run_files import RunFiles
from ...core.base.text import counted, printable
from ...core.job.run.output import plain
from ..widgets.background import in_background
from ..widgets.code import Listing
from ..widgets.fields import Menu, field
from ..widgets.layout import Card, heading, row
from ..widgets.text import Text
from .job_client import KEPT_LINES, Followed, JobClient

LINES_AT_ONCE = 200
"""A job can print faster than a window can draw. The newest lines are the ones shown."""
LINE_LENGTH = 500
FOLLOW_MS, TYPING_MS = 400, 300
_CHUNK = 2**16


def search_log(folder: Path, machine: str, words: str) -> tuple[int, list[str]]:
    """How many lines hold these words, in any letter case, and the latest of them."""
    log, wanted = RunFiles(str(folder), machine).log, words.casefold()
    found: deque[str] = deque(maxlen=LINES_AT_ONCE)
    count, position, rest = 0, 0, b""
    while True:
        position, data = log.read(position, _CHUNK)
        lines, position = (rest + data).splitlines(keepends=True), position + len(data)
        rest = lines.pop()[-_CHUNK:] if data else b""
        matches = [line for line in map(plain, lines) if wanted in line.casefold()]
        found.extend(matches)
        count += len(matches)
        if not data:
            return count, list(found)


class JobLog(Card):
    def __init__(self, client: JobClient) -> None:
        self._client, self._machine = client, Menu("The machine whose log is shown")
        self._search = field("Search the log", hint="Search")
        self._found = Text(kind="muted")
        self.listing = Listing("The job's output", lines=12)
        self.listing.setMaximumBlockCount(KEPT_LINES)
        self.listing.setUndoRedoEnabled(False)
        top = row(heading("Log"), self._machine, self._search, grow=self._search)
        super().__init__(top, self._found, self.listing)
        self._job: Followed | None = None
        self._names: list[str] = []
        self._shown = self._turn = 0
        self._typing = QTimer(self, singleShot=True, interval=TYPING_MS)
        self._typing.timeout.connect(self._start_again)
        self._search.textChanged.connect(lambda _: self._typing.start())
        self._search.returnPressed.connect(self._start_again)
        self._machine.activated.connect(self._start_again)
        following = QTimer(self, interval=FOLLOW_MS)
        following.timeout.connect(self._follow)
        following.start()

    def present(self, job: Followed) -> None:
        names = [machine.name for machine in job.state.run.machines] if job.state else []
        if (job, names) != (self._job, self._names):
            self._job, self._names = job, names
            self._machine.clear()
            for name in names:
                self._machine.addItem(printable(name), name)
            self._machine.choose(next(filter(job.output.get, names), None))
            self._start_again()

    def _start_again(self) -> None:
        self._shown, self._turn = 0, (turn := self._turn + 1)
        self.listing.clear()
        words, folder = self._search.text().strip(), self._client.run.folder
        self._found.set("Searching…" if words else "")
        if words and folder and (machine := self._machine.currentData()):
            in_background(
                self,
                lambda: search_log(folder, machine, words),
                lambda found: self._show_found(*found),
                self._found.set,
                lambda: turn == self._turn,
            )
        self._follow()

    def _show_found(self, count: int, lines: list[str]) -> None:
        latest = f" These are the last {len(lines)}." * (count > len(lines))
        self._found.set(f"Found in {counted(count, 'line')}.{latest}")
        self._append(lines)

    def _follow(self) -> None:
        if self._job and self.isVisible() and not self._search.text().strip():
            count, lines = self._job.output.get(self._machine.currentData(), (0, ()))
            if new := count - self._shown:
                self._append(["[…]"] * (new > LINES_AT_ONCE) + [*lines[-min(new, LINES_AT_ONCE) :]])
            self._shown = count
            absent = not count and self._names[1:] and not self._has_log()
            self._found.set("This machine has no copy of that log." if absent else "")

    def _has_log(self) -> bool:
        files = RunFiles(str(self._client.run.folder), self._machine.currentData())
        return Path(files.path("log")).exists()

    def _append(self, lines: list[str]) -> None:
        text = "\n".join(line.rstrip()[:LINE_LENGTH] for line in lines)
        self.listing.appendPlainText(printable(text))
