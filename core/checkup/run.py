"""One checkup on this machine, from pairing to the report. It can be cancelled at any time."""

import asyncio
import queue
from collections.abc import Callable

from msgspec.structs import replace

from ..base import deadline
from ..base.errors import BadInput, UnhangError
from ..base.files import save
from ..base.tasks import first_of
from ..diagnosis.conclusion import conclude
from ..machine.shortages import Shortage, require_room, shortage_in
from ..model.evidence import Evidence
from ..model.options import Options
from ..model.report import REPORT_FILE, Report
from ..model.state import Finish, Request, Retest, StartSweep, State
from ..reports.export import export
from .inputs import Inputs
from .local_firewall import LocalFirewall
from .local_machine import LocalMachine
from .session import CheckupSession
from .stages.sweep import abandon_sweep
from .state_store import StateStore
from .turn import BUSY, Turn

_POLL = 0.03
_FINISHED = "it has finished."


class CheckupRun:
    """`run` blocks, and calls `on_state` on its own thread. The rest is for any thread."""

    def __init__(
        self, options: Options, on_state: Callable[[State], None] = lambda _: None
    ) -> None:
        """Raises BadInput for options that cannot be used."""
        self._options, self._inputs = options, Inputs.read(options)
        self._on_state, self._turn = on_state, Turn()
        self._store = StateStore(self._show)
        self._requests: queue.SimpleQueue[Request] = queue.SimpleQueue()
        self._report: Report | None = None
        self._firewall: LocalFirewall | None = None

    def submit(self, request: Request) -> None:
        self._requests.put(request)

    def cancel(self) -> None:
        self.submit(Finish())

    def run(self) -> Report:
        try:
            require_room(self._options.out)
            report = asyncio.run(self._run())
        except (Shortage, OSError) as error:
            if not (shortage := shortage_in(error)):
                raise
            # Without the evidence, which the shortage may have spoilt.
            report = conclude(self._options.role, Evidence(), shortage)
        finally:
            self._turn.give_up()
        self._store.show(stage="ended", activity="", question=None, report=report)
        return report

    async def _run(self) -> Report:
        store = self._store
        async with LocalMachine(self._inputs, store) as local:
            self._firewall = local.firewall
            session = CheckupSession(self._inputs, local, store, lambda: self._conclude(local))
            cancelled, failure = False, ""
            try:
                work = self._in_turn(session), self._take_requests(session), deadline.enforce()
                cancelled = isinstance(await first_of(*work), Finish)
            except (UnhangError, deadline.TooMuchEvidence) as error:
                failure = str(error)
            except Exception as error:
                failure = shortage_in(error) or f"unhang failed, which is a bug: {error!r:.500}"
            abandon_sweep(store, failure)
            if store.state.stage == "verdict" and self._report:
                self._add_sweep()
                await session.close(_FINISHED)
                return self._report
            await session.close("it was cancelled there." if cancelled else failure or _FINISHED)
            return self._conclude(local, "The checkup was cancelled." if cancelled else failure)

    async def _in_turn(self, session: CheckupSession) -> None:
        options = self._options
        await self._turn.wait(self._store, options.wait, joining=options.role == "join")
        await session.run()

    def _show(self, state: State) -> None:
        """A window that only shows a passed script uses no ports, and keeps nobody waiting."""
        if state.stage == "verdict" and state.scripts and not self._options.sweep:
            sweeping = state.evidence.sweep and state.evidence.sweep.state == "running"
            (self._turn.take if sweeping else self._turn.give_up)()
        elif self._report and state.stage != "ended":
            self._turn.take()
        if state.can_fix and self._firewall:
            self._firewall.note_offers()
        self._on_state(state)

    async def _take_requests(self, session: CheckupSession) -> Finish:
        while True:
            while self._requests.empty():
                await asyncio.sleep(_POLL)
            if isinstance(request := self._requests.get(), Finish):
                return request
            if isinstance(request, Retest | StartSweep) and not self._turn.take():
                self._store.tell(f"{BUSY}. Try again when it has ended.")
            else:
                session.handle(request)

    def _conclude(self, local: LocalMachine, interruption: str = "") -> Report:
        store, out = self._store, self._options.out
        if not interruption and self._report and self._add_sweep():
            return self._report
        report = conclude(self._options.role, store.evidence, interruption)
        if report.verdict not in ("works", "fixed"):
            require_room(out)  # The disk may have filled up meanwhile, and made a test fail.
        scripts = store.state.scripts if report.validated else {}
        if out:
            try:
                if scripts:
                    local.staged.publish()
                report = export(out, report, scripts)
            except (BadInput, OSError) as error:
                if not interruption:
                    raise UnhangError(f"The results could not be saved. {error}") from None
        self._report = report
        store.show(report=report, scripts=scripts)
        return report

    def _add_sweep(self) -> bool:
        """If only the sweep has changed since the report was made, bring that part up to date."""
        old, evidence, out = self._report, self._store.evidence, self._options.out
        if not (old and old.evidence) or replace(old.evidence, sweep=evidence.sweep) != evidence:
            return False
        report = replace(old, evidence=evidence)
        if report != old and not (evidence.sweep and evidence.sweep.state == "running"):
            self._report = report
            try:
                if out:
                    save(out / REPORT_FILE, report.to_json(), over=old.to_json())
            except (BadInput, OSError) as error:
                self._store.tell(f"The sweep could not be saved. {error}")
        self._store.show(report=report)
        return True
