"""Imports pyqtgraph on the window's thread, and serves input meanwhile.

That takes a third of a second. It defines Qt classes, and PySide can crash when another thread
does that.
"""

import builtins
import importlib
import os
import time
from collections.abc import Callable
from typing import Any

from PySide6 import QtCore, QtGui, QtWidgets

from .pacing import TURN_SECONDS, in_its_own_turn

_BINDING = "PYQTGRAPH_QT_LIB"

_has_begun = False
_outcome: dict[type, Any] | Exception | None = None
_served_at = 0.0


def with_charts(owner: QtCore.QObject, build: Callable[[Any], object]) -> None:
    """Later, `build` gets the chart for each type of data, or the error that prevents that."""
    global _has_begun
    if not _has_begun:
        _has_begun = True
        QtCore.QTimer.singleShot(0, _load)
    in_its_own_turn(owner, lambda: build(_outcome) if _outcome else with_charts(owner, build))


def _load() -> None:
    global _outcome
    # PySide makes a class when it is first named, and pyqtgraph names them all in one statement.
    for module in (QtCore, QtGui, QtWidgets):
        for name in dir(module):
            getattr(module, name, None)
            _serve_input()
    plain_import = builtins.__import__

    def import_after_input(name: str, globals: Any = None, *args: Any, **kwargs: Any) -> Any:
        if globals and globals.get("__name__") == "pyqtgraph":  # No other module is half made.
            _serve_input()
        return plain_import(name, globals, *args, **kwargs)

    # It takes the binding that is loaded, unless the user has named another for their own work.
    named = os.environ.pop(_BINDING, None)
    builtins.__import__ = import_after_input
    try:
        _outcome = importlib.import_module(".charts", __package__).CHARTS
    except Exception as error:  # Such as a numpy that does not load.
        _outcome = error
    finally:
        builtins.__import__ = plain_import
        os.environ.update({_BINDING: named} if named else {})


def _serve_input() -> None:
    global _served_at
    if time.monotonic() - _served_at > TURN_SECONDS:
        QtCore.QCoreApplication.processEvents()
        _served_at = time.monotonic()
