"""Imports pyqtgraph, which takes a second, a slice at a time.

It defines Qt classes, and PySide has crashed in its look-up of types while another thread did so.
Hence the importing thread runs only while the window's thread stands still.
"""

import functools
import importlib
import sys
import threading
import time
from collections.abc import Callable
from types import FrameType, ModuleType
from typing import Any

from PySide6.QtCore import QObject

from .background import in_background
from .pacing import later

SLICE_SECONDS = 0.012

Receiver = Callable[[ModuleType | str], object]


class _Import(QObject):
    def __init__(self) -> None:
        super().__init__()
        self._result: ModuleType | str | None = None
        self._receivers: list[tuple[QObject, Receiver]] = []
        self._go, self._back = threading.Semaphore(0), threading.Semaphore(0)
        self._until = 0.0
        in_background(self, lambda: importlib.import_module("numpy"), self._start, self._end)

    def ask(self, owner: QObject, receive: Receiver) -> None:
        if (result := self._result) is None:
            self._receivers.append((owner, receive))
        else:
            later(owner, lambda: receive(result))

    def _start(self, _: ModuleType) -> None:
        threading.Thread(target=self._work, name="unhang chart import", daemon=True).start()
        later(self, self._slice)

    def _slice(self) -> None:
        self._until = time.monotonic() + SLICE_SECONDS
        self._go.release()
        self._back.acquire()
        if self._result is None:
            later(self, self._slice)
        else:
            self._end(self._result)

    def _end(self, result: ModuleType | str) -> None:
        self._result = result
        while self._receivers:
            self.ask(*self._receivers.pop(0))

    def _work(self) -> None:
        self._go.acquire()
        sys.settrace(self._give_way)
        try:
            self._result = importlib.import_module(".charts", __package__)
        except Exception as error:
            self._result = str(error)
        finally:
            sys.settrace(None)
            self._back.release()

    def _give_way(self, frame: FrameType, *_: object) -> Any:
        # Only in pyqtgraph's own code: elsewhere it might hold a module that the window needs.
        if not frame.f_globals.get("__name__", "").startswith("pyqtgraph"):
            return None
        if time.monotonic() > self._until:
            self._back.release()
            self._go.acquire()
        return self._give_way


_the_import = functools.cache(_Import)


def with_charts(owner: QObject, receive: Receiver = lambda _: None) -> None:
    """`receive` gets the module `charts`, or the reason why it cannot be imported."""
    _the_import().ask(owner, receive)
