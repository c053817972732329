"""Tells the user something while the window may be out of sight."""

from PySide6.QtCore import QObject, QTimer
from PySide6.QtWidgets import QApplication, QSystemTrayIcon

from ...core.systems.notifications import notify
from .background import in_background

SHOWN_MS = 15_000


def show_notification(owner: QObject, title: str, text: str) -> None:
    def otherwise(was_shown: object) -> None:
        # Qt can notify only through a tray, which Windows has and GNOME lacks.
        if not was_shown and QSystemTrayIcon.isSystemTrayAvailable():
            tray = QSystemTrayIcon(QApplication.windowIcon(), owner)
            tray.show()
            tray.showMessage(title, text.replace("<", "< "), msecs=SHOWN_MS)
            QTimer.singleShot(SHOWN_MS, tray, tray.deleteLater)

    in_background(owner, lambda: notify(title, text), otherwise, print)
