"""The report, shown as it will be shared before anything is copied."""

from pathlib import Path

from ...core.base.errors import UnhangError
from ...core.base.files import save
from ...core.model.report import Report
from ...core.reports.sharing import markdown
from ..widgets.background import in_background
from ..widgets.code import Listing
from ..widgets.controls import Button, CopyButton
from ..widgets.fields import ask_for_files
from ..widgets.layout import Card, heading, row
from ..widgets.text import Text, restyle


class ShareCard(Card):
    def __init__(self, report: Report, lines: int = 9) -> None:
        self._report = report
        self.preview = Listing("The report, as it will be copied", lines=lines)
        self.copy = CopyButton(self.preview.toPlainText, "the report")
        self.copy.setEnabled(False)
        self._note = Text()
        keep = Button("Save in full…", self._ask_where, "save")
        about = (
            "Copy copies the Markdown below, for a forum or an issue. Secrets, user names, paths "
            "and public addresses are masked. The full report masks only secrets."
        )
        top = row(heading("A report to share"), None, keep, self.copy)
        super().__init__(top, Text(about, "muted"), self.preview, self._note)
        in_background(self, lambda: markdown(report), self._show, self._fail)

    def _show(self, text: str) -> None:
        self.preview.set(text)
        self.copy.setEnabled(True)

    def _fail(self, problem: str) -> None:
        restyle(self._note, "kind", "ink-failed")
        self._note.set(problem)

    def _ask_where(self) -> None:
        title, name = "Save the full report", "report.json"
        ask_for_files(self, title, lambda names: self.save_as(Path(names[0])), "AnyFile", name)

    def save_as(self, path: Path) -> None:
        try:
            save(path, self._report.to_json())
        except UnhangError as error:
            self._fail(str(error))
        else:
            restyle(self._note, "kind", "ink-passed")
            self._note.set(f"Saved as {path}.")
