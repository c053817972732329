"""The question when the window is closed while a job runs."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QMessageBox, QWidget


def may_close(window: QWidget) -> bool:
    from ...wizard_steps.parts.watcher import Watcher  # the first page comes sooner without it

    jobs = [watcher.job for watcher in window.findChildren(Watcher) if watcher.job]
    if not jobs:
        return True
    names = " and ".join(f"unhang attach {job.folder.name}" for job in jobs if job.folder)
    box = QMessageBox(
        QMessageBox.Icon.Question, "unhang", "Your job is still running.", parent=window
    )
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setInformativeText(f"It can go on without this window. To follow it again, run: {names}")
    box.setDefaultButton(box.addButton("Leave it running", QMessageBox.ButtonRole.AcceptRole))
    stop = box.addButton("Stop it, with time to save", QMessageBox.ButtonRole.DestructiveRole)
    cancel = box.addButton(QMessageBox.StandardButton.Cancel)
    box.exec()
    for job in jobs if box.clickedButton() is stop else ():
        job.stop()
    return box.clickedButton() is not cancel
