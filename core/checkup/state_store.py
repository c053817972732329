"""The one place where a checkup's state changes, and is announced."""

import contextlib
import dataclasses
import operator
import time
from collections.abc import Callable, Iterator
from typing import Any

from msgspec.structs import replace

from ..diagnosis.rules.firewalls import to_open
from ..diagnosis.situation import Situation
from ..diagnosis.verdict import diagnose
from ..firewall.proposal import propose
from ..model.evidence import Check, Evidence
from ..model.operations import OperationFailed
from ..model.state import Stage, State
from ..model.trial import Trial


class StateStore:
    def __init__(self, on_state: Callable[[State], None]) -> None:
        self._on_state = on_state
        self.state = State(since=time.monotonic())
        self.situation: Situation
        """Set once the evidence holds a machine."""
        self._passed: tuple[str, dict[str, bytes]] = ("", {})

    @property
    def evidence(self) -> Evidence:
        return self.state.evidence

    def show(self, **changes: Any) -> None:
        self.state = dataclasses.replace(self.state, **changes)
        self._on_state(self.state)

    def begin(self, stage: Stage, activity: str) -> None:
        if (stage, activity) != (self.state.stage, self.state.activity):
            self.show(stage=stage, activity=activity, since=time.monotonic(), report=None)

    def tell(self, notice: str) -> None:
        self.show(notices=(*self.state.notices, notice))

    @contextlib.contextmanager
    def recording_crash(self, name: str) -> Iterator[None]:
        """An operation that fails in here becomes a crashed check."""
        try:
            yield
        except OperationFailed as error:
            crash = Check(name, "crashed", str(error)[:1000])
            self.record(crashes=tuple(dict.fromkeys([*self.evidence.crashes, crash])))

    def offer_scripts(self, digest: str, scripts: dict[str, bytes]) -> None:
        """They are shown once every machine's run of this plan has passed."""
        self._passed = digest, scripts

    def record_trial(self, trial: Trial) -> None:
        key = operator.attrgetter("kind", "backend", "rung", "remedies")
        others = (other for other in self.evidence.trials if key(other) != key(trial))
        self.record(trials=(*others, trial))

    def record(self, **changes: Any) -> None:
        self.replace_evidence(replace(self.evidence, **changes))

    def replace_evidence(self, evidence: Evidence) -> None:
        if _settled(evidence) == _settled(self.evidence):
            self.show(evidence=evidence)
            return
        s = Situation(evidence)
        tried, (digest, scripts) = s.planned_trial, self._passed
        passed = tried and tried.state == "passed" and tried.plan_digest == digest
        own = to_open(s, self.state.me)
        findings, self.situation = diagnose(s).findings, s
        self.show(
            evidence=evidence,
            findings=findings,
            paths=s.paths,
            plan=s.plan,
            stale=tried is None and evidence.trial("planned") is not None,
            scripts=scripts if passed else {},
            can_fix=bool(own and propose(own, s.machines[self.state.me].system).commands),
        )


def _settled(evidence: Evidence) -> Evidence:
    """A trial's progress changes many times a second, and no conclusion changes with it."""
    trials = tuple(
        replace(t, lanes=(), seconds=0, reason="") if t.state == "running" else t
        for t in evidence.trials
    )
    return replace(evidence, trials=trials)
