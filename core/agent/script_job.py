"""A job under a launch script: its agent knows the plan, and is in touch with the others."""

from __future__ import annotations

import os
import shutil
import signal
import sys
import time
from typing import Callable, Sequence

from . import commands, console, endings, notes
from .checks import Refusal
from .in_torchrun import EXIT_SECONDS
from .links import Link
from .notes import Facts
from .peers import Peers
from .plan import Plan, rank_variables
from .run_files import State
from .stopping import LONGER_SECONDS, SURE_SECONDS, Request
from .supervisor import Supervisor

JOIN_SECONDS = 60
"""Until ranks that have not joined the planned world get a warning. They are never stopped."""
HEAD_START = 0.6
QUIET_SECONDS = 2
"""A shorter wait needs no message."""

_TORCHRUN = (
    "import sys; sys.path[:] = [sys.argv.pop(1), *filter(None, sys.path)]; "
    "from _job_agent.in_torchrun import main; main()"
)


class ScriptJob(Supervisor):
    def __init__(self, state: State, folder: str, plan: Plan, say: Callable[[str], None]) -> None:
        super().__init__(state, folder)
        self._plan, self._say = plan, say
        self._peers = Peers(plan, {}, say)
        self._must_join: Plan | None = None
        self._children_are_ranks = False
        self._said: set[object] = set()
        self._began = self._ended_at = 0.0

    def join(self, links: dict[int, Link], *, any_world: bool) -> None:
        self._peers = Peers(self._plan, links, self._say)
        self._must_join = None if any_world or self._plan.world == 1 else self._plan
        self._began = time.monotonic()

    def start_torchrun(self, rank: Sequence[str], restarts: int) -> None:
        plan, self.own_torchrun = self._plan, True
        options = {
            "nnodes": len(plan.nodes),
            "node_rank": plan.me,
            "nproc_per_node": plan.own.procs,
            "master_addr": plan.master,
            "master_port": plan.port,
            "max_restarts": restarts,
            "monitor_interval": 0.1,
            "log_dir": os.path.join(self.notes.folder, "torchrun"),
        }
        flags = [f"--{name}={value}" for name, value in options.items()]
        self._start([plan.python, "-c", _TORCHRUN, self.notes.folder, *flags, "--", *rank], {})

    def start_ranks(self, rank: Sequence[str]) -> None:
        """Where torchrun cannot run."""
        self._children_are_ranks = True
        elastic = {"RUN_ID": "none", "RESTART_COUNT": "0", "MAX_RESTARTS": "0"}
        os.environ.update({f"TORCHELASTIC_{name}": value for name, value in elastic.items()})
        for local in range(self._plan.own.procs):
            self._start(rank, rank_variables(self._plan, local))

    def start_launcher(self, command: Sequence[str], restarts: int) -> None:
        words, plan = list(command), self._plan
        name, place = commands.launcher_in(words) or ("", 0)
        if name == "accelerate":  # no variable can set this
            words[place:place] = ["--main_process_port", str(plan.port)]
        variables = rank_variables(plan, 0) if plan.own.procs == 1 else {}
        self._start(
            words, {**variables, **({"PET_MAX_RESTARTS": str(restarts)} if restarts else {})}
        )

    def _start(self, command: Sequence[str], variables: dict[str, str]) -> None:
        whole = [shutil.which(command[0]) or command[0], *command[1:]]
        streams = {"stdout": sys.stdout, "stderr": sys.stderr}
        self.processes.start(whole, {**os.environ, **variables}, **streams)

    def refuse_if_stopped(self) -> None:
        """While the machines meet."""
        super()._listen({})
        if number := self.stop.request.signal:
            self.state.asked, self.state.stopping_since = True, time.time()
            raise Refusal("", 128 + number)
        if self.stop.request.gone:
            raise Refusal("")

    def refuse(self, refusal: Refusal) -> int:
        """One without a reason is a stop."""
        state = self.state
        state.reason, state.status = str(refusal), refusal.status
        state.ending, state.failed_at = (
            ("failed", time.time()) if state.reason else ("stopped", None)
        )
        self.processes.kill()
        self._peers.tell(state.reason, state.ending)
        if state.reason:
            self._say(state.reason)
        return state.status

    def _once(self, text: str, key: object = None, *, to_all: bool = False) -> None:
        if (key or text) not in self._said:
            self._said.add(key or text)
            self._say(text)
            if to_all:
                self._peers.tell(text)

    def _listen(self, facts: Facts) -> None:
        if self._children_are_ranks and not self.stop.request.signal:
            facts = self._note_failed_children(facts)
        super()._listen(facts)
        self._take(self._peers.listen())
        self._peers.ask(self.state.request)
        self.state.others = self._peers.endings()
        if failure := endings.latest_failure(facts):
            self._once(failure.text(self.state.label), ("failure", failure.attempt), to_all=True)
        if self.stop.began is not None:
            self._tell_of_stop(time.monotonic() - self.stop.began)
        elif not (self.state.ending or self.stop.request.signal):
            self._tell_of_waits(facts)

    def _act(self, facts: Facts) -> None:
        """When all are stopped, rank 0 hears of it before it finds that other ranks have gone."""
        if self._plan.me and self.state.request.signal and self.stop.began is None:
            time.sleep(HEAD_START)
        super()._act(facts)

    def _note_failed_children(self, facts: Facts) -> Facts:
        """As torchrun does, which then stops the other ranks of its machine."""
        ended = notes.values(facts, notes.LAST_LINE)
        for rank, child in zip(self._plan.ranks_of(self._plan.me), self.processes.children):
            if status := child.returncode:
                late = not 0 < status < 256 and child.pid in ended
                self.notes.add(notes.FAILED, 0, rank, status, 0, int(late))
                if not late:
                    self.stop.take(Request(signal.SIGTERM), asked=False)
        return self.notes.read()

    def _tell_of_waits(self, facts: Facts) -> None:
        is_late = time.monotonic() - self._began > JOIN_SECONDS
        if {"failed", "stopped"} & set(self.state.others.values()):
            goes_on = f"The ranks on {self.state.label} may be saving, so they go on"
            self._once(f"{goes_on} until they end, or wait for a rank that is gone.")
        elif is_late and endings.how_to_join(facts, self._must_join):
            self._once(endings.not_joined_yet(facts, self._plan), "not joined")

    def _tell_of_stop(self, seconds: float) -> None:
        stop, state, name = self.stop, self.state, self.state.label
        if stop.asked and not state.request.signal:
            how = signal.Signals(stop.request.signal).name
            self._once(f"The job was stopped on {name} by {how}.", to_all=True)
        elif not (stop.asked or state.failed_at):
            ended = " and ".join(label for label, ending in state.others.items() if ending)
            self._once(f"Stopping the job on {name}, because it has ended on {ended}.", "stop")
        if state.ending or seconds < 1 or stop.request.now:
            return
        if self._killed:
            self._once(f"The ranks on {name} have not stopped in time, and are killed.")
        elif not state.request.signal:  # whoever asked for that one shows the time
            left = f"The ranks on {name} have {stop.deadline - (stop.began or 0):.0f} s to stop."
            keys = "Press Ctrl-C to end them now, or Enter to wait longer."
            typed = "`unhang stop --now` ends them now, and `--wait SECONDS` waits longer."
            self._once(f"{left} {keys if console.has_keyboard() else typed}", "time")
        if console.enter_pressed():
            stop.wait_longer()
            self._say(f"The ranks on {name} have {LONGER_SECONDS / 60:g} more minutes.")

    def _status(self, facts: Facts) -> int:
        """torchrun gives 1, whatever the rank's own was."""
        status, failure = super()._status(facts), endings.latest_failure(facts)
        of_a_rank = status == 1 or (status and (self.own_torchrun or self._children_are_ranks))
        return failure.status if of_a_rank and failure and not failure.restarts_left else status

    def _ending(self, facts: Facts, status: int) -> tuple[str, int, str]:
        return endings.unstopped_ending(facts, status, self.state.label, self._must_join)

    def _conclude(self, facts: Facts) -> None:
        self._listen(facts)
        told, state, self._ended_at = self.state.reason, self.state, time.monotonic()
        super()._conclude(self.notes.read())
        if state.ending == "stopped":
            state.status = 128 + self.stop.request.signal if self.stop.asked else 1
        if news := state.reason.replace(told, "", 1).strip():
            self._once(news, to_all=True)
        self._peers.tell(ending=state.ending)

    def _may_leave(self) -> bool:
        """A machine that has finished keeps the store for the others, and hears how they end."""
        state, waited = self.state, time.monotonic() - self._ended_at
        needed = ("", "unknown") if self._plan.me == 0 and self.processes.running() else ("",)
        awaited = any(ending in needed for ending in state.others.values())
        if (
            awaited
            and state.request.signal
            and time.monotonic() < self.stop.deadline + SURE_SECONDS
        ):
            return "" not in state.others.values()  # whoever has stopped them all wants to know
        if awaited and not (state.status or self.stop.request.signal) and waited < EXIT_SECONDS:
            if waited > QUIET_SECONDS:
                waits = f"waits up to {EXIT_SECONDS // 60} minutes for the others to finish"
                self._once(f"{state.label} has finished, and {waits}.")
            return False
        self.notes.add(notes.RELEASE)
        return True

    def _exit_status(self) -> int:
        state = self.state
        if self.stop.asked:
            return 128 + self.stop.request.signal
        status = state.status or int(bool({"failed", "stopped"} & set(state.others.values())))
        if not status:
            self._tell_of_doubts()
        if state.restarts and not status:
            restarts = f"{state.restarts} restart{'s' * (state.restarts > 1)}"
            self._say(f"The job has finished on {state.label}, after {restarts}.")
        return status

    def _tell_of_doubts(self) -> None:
        """Status 0 is about this machine, as under torchrun."""
        name, hooked = self.state.label, notes.values(self.notes.read(), notes.HOOKED)
        if unknown := [label for label, how in self.state.others.items() if how != "finished"]:
            self._say(f"{name} has finished, but has not heard how {' and '.join(unknown)} ended.")
        if self._must_join and not (1 in hooked if self.own_torchrun else hooked):
            self._say(
                f"Whether the ranks on {name} joined the others was not checked: they are not "
                "Python, or did not get PYTHONPATH."
            )
