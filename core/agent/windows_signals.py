"""Windows cannot send a process a signal that it may handle. So each raises the agent's itself."""

from __future__ import annotations

import _thread
import os
import signal
import time

LOOK_SECONDS = 0.25


def listen(folder: str) -> None:
    def asked() -> list[int]:
        numbers = (signal.SIGINT, signal.SIGTERM)
        return [n for n in numbers if os.path.exists(os.path.join(folder, f"note_signal_{n:d}"))]

    def wait() -> None:
        while not asked():
            time.sleep(LOOK_SECONDS)
        signal.raise_signal(asked()[0])

    if not asked():  # a process that starts later may be part of the saving
        _thread.start_new_thread(wait, ())
