"""The question when the window is closed while a job starts or runs."""

from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QMessageBox, QWidget

if TYPE_CHECKING:
    from ...wizard_steps.parts.job_client import JobClient

_RUNS = (
    "Your job is still running.",
    "It goes on without this window. To follow it again, open unhang: the first page lists it.",
    "Leave it running",
    "Stop it, with time to save",
)
_STARTS = (
    "Your job has not started yet.",
    "If you close the window now, it will not start.",
    "Close, and do not start it",
)


def may_close(window: QWidget, client: "JobClient") -> bool:
    if not (client.job and client.job.is_followed):
        return True
    title, detail, *answers = _RUNS if client.is_running else _STARTS
    box = QMessageBox(QMessageBox.Icon.Question, "unhang", title, parent=window)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setInformativeText(detail)
    leave, *stop = (box.addButton(text, QMessageBox.ButtonRole.AcceptRole) for text in answers)
    cancel = box.addButton("Cancel", QMessageBox.ButtonRole.RejectRole)
    box.setDefaultButton(leave if stop else cancel)
    box.exec()
    if box.clickedButton() in stop:
        client.run.stop()
    return box.clickedButton() in (leave, *stop)
