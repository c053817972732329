"""The question when the window is closed while a job runs."""

from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QMessageBox, QWidget

if TYPE_CHECKING:
    from ...wizard_steps.parts.job_client import JobClient


def may_close(window: QWidget, client: "JobClient") -> bool:
    if not client.is_running:
        return True
    box = QMessageBox(
        QMessageBox.Icon.Question, "unhang", "Your job is still running.", parent=window
    )
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setInformativeText(
        "It goes on without this window. To follow it again, open unhang: the first page lists it."
    )
    box.setDefaultButton(box.addButton("Leave it running", QMessageBox.ButtonRole.AcceptRole))
    stop = box.addButton("Stop it, with time to save", QMessageBox.ButtonRole.DestructiveRole)
    cancel = box.addButton(QMessageBox.StandardButton.Cancel)
    box.exec()
    if box.clickedButton() is stop:
        client.run.stop()
    return box.clickedButton() is not cancel
