"""The agents meet on the master port before the job takes it, and agree that it is one job."""

from __future__ import annotations

import contextlib
import select
import socket
import time
from typing import Callable, Iterator

from . import commands, same_files
from .checks import Refusal, family_of
from .firewall import AddedRules
from .links import Link, Message, printable
from .plan import Plan

WAIT_MINUTES = 10
"""Time enough to walk to the other machines, and torchrun's own limit."""
TELL_SECONDS = 3
"""After a failed check, to tell the machines that wait or were started at the same time."""
REMIND_SECONDS = 30
MAX_CALLERS = 50


class Meeting:
    """Each agent brings a hello, which says what it would run and what is in its way."""

    def __init__(
        self, plan: Plan, hello: Message, say: Callable[[str], None], look: Callable[[], None]
    ) -> None:
        """`look` is called while waiting, and may raise to end that."""
        self._plan, self._say, self._look = plan, say, look
        self._hello = {**hello, "key": plan.key, "node": plan.me, "address": plan.own.address}
        self._greeting = {"unhang": plan.key[:6]}
        self._absent = set(range(len(plan.nodes))) - {plan.me}
        self._problem, self._failed_at = str(hello["problem"]), time.monotonic()
        self._obstacle = ""
        self._rules = AddedRules(plan)
        self._rebooted, self._suspect = self._rules.suspicion()
        self.links: dict[int, Link] = {}

    def hold(self, new_run: Callable[[], str]) -> Message:
        """Returns the run's name, and whether all have the same torch. Raises Refusal."""
        plan = self._plan
        if self._rebooted:  # the meeting may succeed, and the job then hang on a data port
            self._say(self._suspect)
        if self._absent and not (self._problem or self._hello["run"]):
            name = plan.own.label
            self._say(f"{name} is waiting for {self._missing()}. Run the same command there.")
        agreed = self._join() if plan.me else self._decide(self._gather(), new_run)
        if agreed.get("problem"):
            raise Refusal(printable(agreed["problem"]))
        for notice in self._rules.outdated([*map(printable, agreed.get("addresses", ()))]):
            self._say(notice)
        if agreed.get("warning"):
            self._say(printable(agreed["warning"]))
        return agreed

    def leave_master_port(self) -> None:
        for node, link in self.links.items():
            try:
                self.links[node] = link.moved(self._plan.key, is_master=not self._plan.me)
            except (OSError, LookupError, ValueError) as error:
                both = f"{self._plan.own.label} and {self._plan.nodes[node].label}"
                reason = f"{both} cannot connect on a data port: {error}. Run unhang again."
                raise Refusal(reason) from None

    def _missing(self) -> str:
        plan = self._plan
        return " and ".join(
            f"{plan.nodes[n].label} ({plan.nodes[n].address if n else plan.master})"
            for n in sorted(self._absent)
        )

    def _fail(self, problem: object) -> None:
        if problem and not self._problem:
            self._problem, self._failed_at = printable(problem), time.monotonic()

    def _waiting(self) -> Iterator[None]:
        began = reminded = time.monotonic()
        while not (self._problem and time.monotonic() > self._failed_at + TELL_SECONDS):
            self._look()
            why = " ".join(filter(None, ["", self._obstacle, self._suspect])).strip()
            if time.monotonic() - began > WAIT_MINUTES * 60:
                gave_up = f"{self._plan.own.label} gave up on {self._missing()}"
                self._fail(f"{gave_up} after {WAIT_MINUTES} minutes. {why}".strip())
            elif time.monotonic() - reminded > REMIND_SECONDS:
                reminded = time.monotonic()
                still = f"Still waiting for {self._missing()} after {reminded - began:.0f} s."
                self._say(f"{still} {why}".strip())
            yield

    def _gather(self) -> dict[int, Message]:
        """On the machine of rank 0. Only a caller that knows the key counts."""
        plan, hellos = self._plan, {0: self._hello}
        callers: list[Link] = []
        if not self._absent:
            return hellos
        with socket.create_server(
            (plan.master, plan.port), family=family_of(plan.master)
        ) as server:
            for _ in self._waiting():
                if select.select([server], [], [], 0.02)[0]:
                    with contextlib.suppress(OSError):
                        callers = [*callers[-MAX_CALLERS:], Link(server.accept()[0])]
                        callers[-1].send(**self._greeting)
                callers = [caller for caller in callers if not self._admit(caller, hellos)]
                for node, link in [*self.links.items()]:
                    try:
                        link.receive()
                    except OSError:
                        if not self._problem:  # it may be started again
                            self.links.pop(node).socket.close()
                            self._absent.add(node)
                if not self._absent:
                    break
        return hellos

    def _admit(self, caller: Link, hellos: dict[int, Message]) -> bool:
        """Whether the caller is dealt with."""
        try:
            hello = caller.receive()
        except OSError:
            return True
        node = hello.get("node", 0)
        if hello.get("key") == self._plan.key and node in range(1, len(self._plan.nodes)):
            if hello.get("run") != self._hello["run"]:
                caller.send(problem=f"{self._plan.own.label} is starting another job.")
            else:
                self.links[int(node)], hellos[int(node)] = caller, hello
                self._absent.discard(node)
                self._fail(hello.get("problem"))
        return bool(hello)

    def _decide(self, hellos: dict[int, Message], new_run: Callable[[], str]) -> Message:
        agreed: Message = {}
        if not any(hello.get("allows") for hello in hellos.values()):
            for node, hello in hellos.items():
                self._fail(self._difference(node, hello))
                text, stops = self._other_files(node, hello)
                self._fail(text * stops)
                agreed["warning"] = agreed.get("warning") or text
        agreed["problem"] = self._problem
        if not self._problem:
            same = all(hello.get("torch") == self._hello["torch"] for hello in hellos.values())
            agreed.update(run=new_run(), same_torch=same)
            agreed["addresses"] = [hellos[node].get("address") for node in sorted(hellos)]
        for link in self.links.values():
            link.send(**agreed)
        return agreed

    def _difference(self, node: int, hello: Message) -> str:
        if any(hello.get(form) == self._hello[form] for form in ("command", "typed")):
            return ""
        ours, theirs = (
            commands.shown([*map(str, each.get("typed") or ())])[:350]
            for each in (self._hello, hello)
        )
        return (
            f"The machines were given different commands, so the job was not started. "
            f"{self._plan.own.label}: {ours}; {self._plan.nodes[node].label}: {theirs}. "
            "If that is meant, put --allow-differences before the command."
        )

    def _other_files(self, node: int, hello: Message) -> tuple[str, bool]:
        labels = self._plan.own.label, self._plan.nodes[node].label
        with contextlib.suppress(LookupError, TypeError):
            ours, theirs = self._hello["files"], hello["files"]
            return same_files.difference(labels, ours, theirs, str(hello["folder"]))
        return "", False

    def _join(self) -> Message:
        """On the others. An earlier job may still have the port, so the other end speaks first."""
        plan = self._plan
        for _ in self._waiting():
            try:
                if not self.links:
                    self.links[0] = Link(socket.create_connection((plan.master, plan.port), 3))
                    if self.links[0].receive(3) != self._greeting:
                        raise OSError("another job, or the script of another checkup, has the port")
                    self.links[0].send(**self._hello)
                    self._obstacle = ""
                if self._problem:
                    break
                if agreed := self.links[0].receive(0.2):
                    return agreed
            except OSError as error:
                self.links.clear()
                moved = f"If {plan.nodes[0].label} has a new address, add --master ADDRESS."
                self._obstacle = f"Port {plan.port}: {error}. {moved}"
                time.sleep(0.05)
        return {"problem": self._problem}
