"""What is worth a desktop notification: a job's end, its failure, or a stall."""

from ...model import codes
from .client import JobState

WANTED_FILE = "notify"
"""In the folder of a run that a window has followed. The watcher goes on telling of that run."""

_ENDINGS = {
    "finished": "Your job has finished",
    "failed": "Your job has failed",
    "stopped": "Your job was stopped",
    "unknown": "Your job can no longer be followed",
}
_STALLS = (codes.RANK_SLOW, codes.RANK_SUSPENDED, codes.RANK_UNWATCHED)


def ending_of(state: JobState) -> str:
    return _ENDINGS.get(state.run.state, _ENDINGS["unknown"])


class News:
    """Nothing is told twice, nor what had happened before the first state."""

    def __init__(self) -> None:
        self._told: set[str] | None = None

    def of(self, state: JobState) -> tuple[str, str] | None:
        """A title and a text."""
        found = [f for f in state.report.findings if f.severity == "error" or f.code in _STALLS]
        if state.status is not None:
            key, title = "end", ending_of(state)
        elif found:
            key, title = found[0].code, "Your job has a problem"
            title = "Your job has stalled" if key in _STALLS else title
        else:
            key = title = ""
        is_new = key and self._told is not None and key not in self._told
        self._told = {*(self._told or ()), key}
        return (title, found[0].summary if found else state.run.command) if is_new else None
