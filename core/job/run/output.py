"""From a machine's raw output to the lines that are shown."""

import re
import time

from ...base.text import counted

REDRAW_SECONDS = 2.0
"""A progress bar redraws its line many times a second. So often, it is shown as a new line."""
MAX_LINE = 2**16

_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_RICH_BAR = re.compile(r"━{5}.*[\d-]:[\d-]{2}:[\d-]{2}")
"""rich redraws several bars by moving the cursor up, so these lines end as any other does."""
_CURSOR_IS_BACK = b"\x1b[?25h"


def plain(line: bytes) -> str:
    return _ESCAPES.sub("", line.decode(errors="replace")).rstrip("\r\n")


class Lines:
    def __init__(self, position: int) -> None:
        """From the first line that begins after this position."""
        self._position, self._mid_line = position, position > 0
        self._unfinished, self._unshown = b"", ""
        self._redrawn = 0.0

    def take(self, position: int, data: bytes, *, last: bool) -> list[str]:
        shown = []
        if (lost := position - self._position) > 0 and data:
            shown.append(f"[{counted(lost, 'byte')} of output could not be kept.]")
            self._unfinished = b""
        if data := data[max(0, -lost) :]:
            self._position = max(position, self._position) + len(data)
        lines = (self._unfinished + data).splitlines(keepends=True)
        # A carriage return may be the first half of a line's end.
        is_open = lines and not (last or lines[-1].endswith(b"\n") or len(lines[-1]) > MAX_LINE)
        self._unfinished = lines.pop() if is_open else b""
        if self._mid_line and lines:
            self._mid_line, lines = False, lines[1:]
        for line in lines:
            text, now = plain(line), time.monotonic()
            if line.startswith(_CURSOR_IS_BACK) and text and self._unshown:
                shown.append(self._unshown)
            if not (line.endswith(b"\r") or _RICH_BAR.search(text[:500])):
                shown.append(text or self._unshown)
            elif text and now - self._redrawn >= REDRAW_SECONDS:
                self._redrawn = now
                shown.append(text)
            else:
                self._unshown = text or self._unshown
                continue
            self._unshown = ""
        if last and self._unshown:
            shown.append(self._unshown)
            self._unshown = ""
        return shown
