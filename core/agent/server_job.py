"""A model server under a launch script: its stages, its first token, and what stops it serving."""

from __future__ import annotations

import os
import signal
import threading
import time
from typing import Sequence

from . import checks, commands, notes, server_stages
from .notes import Facts
from .plan import offer_tested_programs
from .script_job import ScriptJob
from .server_line import ServerLine, server_line
from .server_probe import Probe
from .server_stages import News
from .stopping import Request

BEAT_SECONDS = 1.0
SILENT_SECONDS = 12.0
"""Without a word from another machine's agent, which speaks at every beat."""
SLOW_STAGE_SECONDS = 180.0
_KILL_PATIENCE = 30.0
"""A killed process can take this long to give back a GPU."""


class ServerJob(ScriptJob):
    _line: ServerLine
    _is_over = False

    def prepare(self, command: Sequence[str]) -> str:
        """Returns what is in the way on this machine. A server takes no variable of torchrun's."""
        plan, name = self._plan, self._plan.own.label
        whole = [plan.python, *command] if command[0] == "-m" else command
        server = commands.server_in(whole)
        assert server
        self._line = line = server_line(server[0], whole, server[1], plan)
        offer_tested_programs(plan)
        os.environ[line.engine.address_variable] = plan.own.address  # as it is today
        if line.uses_ray:
            return (
                f"On Ray, {line.engine.title} is started once, without this script. See the files "
                f"launchers/*-ray.sh, or leave out {line.serve.backend_flag}."
            )
        if line.is_head and (probe := Probe(line, plan.own.address)).is_listening():
            return f"Port {probe.port} is taken on {name}. Stop that server, or give --port."
        for conflict in line.conflicts:
            self._say(conflict)
        return checks.command_problem(plan, "--once", whole)

    def start_server(self, restarts: int, *, shows_others: bool) -> None:
        self._restarts, self._shows_others = restarts, shows_others
        self._attempt, self._beat = 0, 0.0
        self._shown: dict[int, str] = {}
        if self._line.added:
            self._say(f"Added on {self.state.label}: {commands.shown(self._line.added)}")
        self._start_attempt()

    def _start_attempt(self) -> None:
        line = self._line
        self._probe = Probe(line, self._plan.own.address)
        self._start(line.words, {})
        self._stage_since = time.monotonic()
        if line.is_head:
            threading.Thread(target=self._probe.run, daemon=True).start()

    def _restart(self, attempt: int, why: str) -> None:
        self._say(f"{why} Starting it again (restart {attempt} of {self._restarts}).")
        self._attempt, self._probe.is_over = attempt, True
        self.notes.add(notes.ATTEMPT, attempt)
        self._peers.share(vars(News(server_stages.STARTING, attempt=attempt)))
        self._end_processes()
        self.processes.children.clear()
        self._start_attempt()

    def _end_processes(self) -> None:
        """What a server leaves behind keeps its ports and its GPUs."""
        self.processes.kill()
        end = time.monotonic() + _KILL_PATIENCE
        while self.processes.remaining() and time.monotonic() < end:
            time.sleep(0.05)

    def _tell_of_waits(self, facts: Facts) -> None:
        """While the server should be running."""
        line = self._line
        if self._is_over:
            return
        if {"finished", "failed", "stopped"} & set(self.state.others.values()):
            return self.stop.take(Request(signal.SIGTERM), asked=False)
        others = {node: News.of(told) for node, told in self._peers.news.items()}
        for node, news in others.items():
            if self._attempt < news.attempt <= self._restarts:
                why = f"{line.engine.title} has ended on {self._plan.nodes[node].label}."
                self._restart(news.attempt, why)
        if time.monotonic() - self._beat >= BEAT_SECONDS:
            self._beat = time.monotonic()
            self._report(line, {n: o for n, o in others.items() if o.attempt == self._attempt})

    def _report(self, line: ServerLine, others: dict[int, News]) -> None:
        state, name, title = self.state, self.state.label, line.engine.title
        own = server_stages.of_processes(line, self.processes.remaining(), name)
        own.attempt, told = self._attempt, list(others.values())
        if line.is_head:
            own = server_stages.with_answer(own, self._probe, title)
        elif any(news.serves for news in told) and not own.trouble:
            own.stage = server_stages.SERVING
        self._peers.share(vars(own))
        causes = [*self._silences(), own.trouble, *(news.trouble for news in told)]
        trouble = next(filter(None, [*causes, own.symptom, *(n.symptom for n in told)]), "")
        stage = "not serving" if trouble and own.stage.startswith("serving") else own.stage
        if trouble and trouble != state.reason:
            self._say(trouble)
        if stage != state.stage:
            self._stage_since = time.monotonic()
            self._say(f"{title} on {name} is {stage}.")
        state.stage, state.reason = stage, trouble
        for node, news in others.items() if self._shows_others and line.is_head else ():
            if self._shown.get(node) != news.stage and not self._probe.has_served:
                self._say(f"{title} on {self._plan.nodes[node].label} is {news.stage}.")
            self._shown[node] = news.stage
        self._tell_of_slow_stage(line, told)

    def _silences(self) -> list[str]:
        return [
            f"{self.state.label} has lost its link to {label}: the cable, the network or that "
            "machine is down. The server cannot answer until the link is back."
            for label in self._peers.silent_for(SILENT_SECONDS)
        ]

    def _tell_of_slow_stage(self, line: ServerLine, told: Sequence[News]) -> None:
        is_up = self._probe.latest or any(news.answers for news in told)
        if time.monotonic() - self._stage_since > SLOW_STAGE_SECONDS and not is_up:
            self._once(
                f"{line.engine.title} on {self.state.label} has been {self.state.stage} for "
                f"{SLOW_STAGE_SECONDS / 60:g} minutes. That is normal for a large model. If no "
                "machine's log moves, run `unhang inspect` on each."
            )

    def _ranks_are_over(self, facts: Facts, ranks: set[int]) -> bool:
        if self.stop.request.signal or self.processes.running():
            return super()._ranks_are_over(facts, ranks)
        if self._attempt < self._restarts and not any(self.state.others.values()):
            self._restart(self._attempt + 1, self._how_it_ended(facts))
            return False
        self._end_processes()
        return True

    def _how_it_ended(self, facts: Facts) -> str:
        title = self._line.engine.title
        return f"{title} has ended on {self.state.label}, with status {self._status(facts)}."

    def _ending(self, facts: Facts, status: int) -> tuple[str, int, str]:
        """A server that has lost its engine can still exit with 0."""
        return "failed", status or 1, self._how_it_ended(facts)

    def _conclude(self, facts: Facts) -> None:
        self.state.stage = self.state.reason = ""
        self._is_over = True
        super()._conclude(facts)
