"""A checkup as a call in somebody else's program."""

import concurrent.futures
from collections.abc import Callable

from .base.errors import BadInput, UnhangError
from .base.tasks import result_of
from .checkup.run import CheckupRun
from .model.options import Options
from .model.report import Report
from .model.state import Answer, State


class Checkup(CheckupRun):
    """One checkup on this machine. `run` returns its report, and `cancel` is for any thread."""

    def __init__(self, options: Options, on_state: Callable[[State], None] | None = None) -> None:
        """Raises BadInput for options that cannot be used."""
        super().__init__(options, on_state or self._decline)
        if options.role == "host" and not (options.code or options.ssh or on_state):
            raise BadInput("Give the host a code. Nobody would see a random one.")
        self._has_run = False

    def _decline(self, state: State) -> None:
        """Nobody is there to be asked."""
        if state.question:
            self.submit(Answer(yes=False))

    def run(self) -> Report:
        """Blocks until the verdict. Ctrl-C ends all that it started, and is then raised."""
        if self._has_run:
            raise UnhangError("This Checkup has already been run. Make a new one.")
        self._has_run = True
        # The caller's thread may have an event loop already, as a notebook's does.
        with concurrent.futures.ThreadPoolExecutor(1, "unhang") as thread:
            try:
                return result_of(thread.submit(super().run))
            except BaseException:
                self.cancel()
                raise
