"""Model servers and Ray. Their ranks wait in queues of their own, where torch sees nothing."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from ...agent.engines import ENGINES, RAY, Engine
from ...base.addresses import is_loopback, with_port
from ...base.text import listed
from ...model import codes
from ...model.codes import FindingCode
from ...model.engines import EPHEMERAL, Connection, EngineProcess
from ...model.findings import Finding, Fix, Severity
from ...model.job import Job
from .worlds import World

_CHECKUP = "A checkup (`unhang host --fix` and `unhang join --fix`) opens them to the peer."
_LOOK_THERE = "Run `unhang inspect` on the other machines."


@dataclass(frozen=True)
class Server:
    """One machine's processes of one model server, or of Ray."""

    engine: Engine
    processes: Sequence[EngineProcess]
    machine: str
    index: int

    def connections(self, *troubles: str) -> list[tuple[EngineProcess, Connection]]:
        found = ((process, one) for process in self.processes for one in process.connections)
        return [(process, one) for process, one in found if one.trouble in troubles]

    def to_ranks(self, *troubles: str) -> list[tuple[EngineProcess, Connection]]:
        """A proxy or a collector of metrics that has gone does not stop a server."""
        return [pair for pair in self.connections(*troubles) if pair[1].port >= EPHEMERAL]

    def waiting(self, *waits: str) -> list[EngineProcess]:
        return [process for process in self.processes if process.wait in waits]

    def finding(
        self,
        code: FindingCode,
        summary: str,
        evidence: Iterable[str],
        fix: Fix,
        severity: Severity = "error",
        *,
        here: bool = True,
    ) -> Finding:
        """Without `here`, the machine to change is another."""
        name, index = (self.machine, self.index) if here else (None, None)
        return Finding(code, severity, name, summary, tuple(dict.fromkeys(evidence)), fix, index)


def engine_findings(job: Job) -> Iterator[Finding]:
    for server in _servers(job):
        if server.engine.serve:  # Each of these would also report the symptoms of those before.
            yield from next(filter(None, (list(rule(server)) for rule in _OF_SERVERS)), [])
        else:
            yield from (finding for rule in _OF_RAY for finding in rule(server))


def is_served(world: World) -> bool:
    """Once a server's groups have formed, its ranks rightly wait and idle in ways of their own."""
    return all(member.stage in ("before", "ready") for member in world.members) and any(
        process.pid == member.pid and process.engine != RAY.package
        for member in world.members
        for process in world.snapshot(member).engines
    )


def _servers(job: Job) -> Iterator[Server]:
    for index, snapshot in enumerate(job.snapshots):
        for engine in ENGINES:
            own = [process for process in snapshot.engines if process.engine == engine.package]
            for top in dict.fromkeys(p.server if engine.serve else None for p in own):
                processes = [process for process in own if top in (None, process.server)]
                yield Server(engine, processes, snapshot.name, index)


def _who(process: EngineProcess) -> str:
    return f"{process.title} (process {process.pid})"


def _stacks(processes: Iterable[EngineProcess]) -> list[str]:
    return [f"Stack of {_who(p)}:\n  " + "\n  ".join(p.stack) for p in processes if p.stack][:2]


def _tried(process: EngineProcess, connection: Connection) -> str:
    there = with_port(connection.remote, connection.port)
    return f"{_who(process)} is trying to connect to {there}, and gets no answer."


def _suspended(s: Server) -> Iterator[Finding]:
    if stopped := [process for process in s.processes if process.suspended]:
        summary = f"A signal such as SIGSTOP has stopped {listed(map(_who, stopped))}."
        fix = Fix("Let it continue.", (f"kill -CONT {' '.join(str(p.pid) for p in stopped)}",))
        yield s.finding(codes.RANK_SUSPENDED, summary, [], fix)


def _link_lost(s: Server) -> Iterator[Finding]:
    lost = s.to_ranks("unacknowledged", "adapter-down")
    if peers := listed(dict.fromkeys(one.remote for _, one in lost)):
        evidence = [
            f"The adapter with {one.local} is down, or has no link."
            if one.trouble == "adapter-down"
            else f"{one.remote} does not acknowledge what {_who(process)} sends."
            for process, one in lost
        ]
        yield s.finding(
            codes.SERVER_MACHINE_LOST,
            f"{s.engine.title} on {s.machine} has lost its link to {peers}, so no request can "
            "finish.",
            evidence,
            Fix(f"Check the cable, and that {peers} is running. If the link returns, it goes on."),
            here=False,
        )


def _peer_ended(s: Server) -> Iterator[Finding]:
    ranks = [process for process in s.processes if process.has_groups and process.machines > 1]
    if ranks and not any(process.connections for process in s.processes):
        yield s.finding(
            codes.SERVER_MACHINE_LOST,
            f"The ranks of {s.engine.title} on the other machines have ended, so no request can "
            "finish. Its /health may still answer 200.",
            [f"It was started for {ranks[0].machines} machines, and has no connection to another."],
            Fix("Read the log on the other machines. Then start the server again on all of them."),
            here=False,
        )


def _unanswered(s: Server) -> Iterator[Finding]:
    peers = {one.remote for _, one in s.connections("")}
    for process, one in s.to_ranks("unanswered")[:1] if peers else ():
        evidence = [_tried(process, one), f"Its open connections lead to {listed(sorted(peers))}."]
        if one.remote in peers:
            summary = f"A firewall stops {s.engine.title} from reaching {one.remote} on its ports."
            fix = Fix(f"The machines must reach each other on all ephemeral ports. {_CHECKUP}")
            yield s.finding(codes.DATA_PORTS_BLOCKED, summary, evidence, fix, here=False)
        elif process.wait != "call":  # gloo's address has its own variable, and its own rules
            yield s.finding(
                codes.ENGINE_ADDRESS_UNREACHABLE,
                f"{s.engine.title} on another machine has told {s.machine} to connect to "
                f"{one.remote}, which it cannot reach.",
                evidence,
                Fix(f"On that machine, set {s.engine.address_variable} to {min(peers)}."),
                here=False,
            )


def _own_address(s: Server) -> Iterator[Finding]:
    """Without stacks it is only likely, since the queue's reader may be a moment late."""
    good = sorted({one.local for _, one in s.connections("") if not is_loopback(one.local)})
    unread = [p for p in s.processes if not (p.stack or any(q.busy for q in s.processes))]
    for process in [*s.waiting("handshake"), *unread] if good else ():
        stray = [end for end in process.unused if end[0] not in good]
        if stray and (process.wait or not is_loopback(stray[0][0])):
            variable = s.engine.address_variable
            yield s.finding(
                codes.ENGINE_ADDRESS_UNREACHABLE,
                f"{s.engine.title} on {s.machine} waits for the other machines to connect to its "
                f"queue at {stray[0][0]}. They reach this machine at {good[0]}.",
                [
                    f"Nothing has connected to {_who(process)} at {with_port(*stray[0])}.",
                    *_stacks([process]),
                ],
                Fix(f"Start it again with {variable} set.", (f"export {variable}={good[0]}",)),
                "error" if process.wait else "warning",
            )
            return


def _handshake(s: Server) -> Iterator[Finding]:
    if waiting := s.waiting("handshake"):
        yield s.finding(
            codes.SERVER_STALLED,
            f"{s.engine.title} on {s.machine} waits for a queue to connect, with no timeout. "
            f"Either another machine's {s.engine.address_variable} cannot be reached from here, "
            "or a firewall is in the way.",
            _stacks(waiting),
            Fix(f"{_LOOK_THERE} A checkup tests both causes."),
            here=False,
        )


def _waits_for_others(s: Server) -> Iterator[Finding]:
    waiting = s.waiting("call") or s.waiting("answer")
    if waiting and not any(process.busy for process in s.processes):
        yield s.finding(
            codes.SERVER_STALLED,
            f"{s.engine.title} on {s.machine} is not working, and waits for its ranks on another "
            "machine. Those may be stuck, or still loading or compiling.",
            _stacks(waiting),
            Fix(_LOOK_THERE),
            "warning",
            here=False,
        )


def _node_dropped(s: Server) -> Iterator[Finding]:
    fix = Fix(
        "The head must reach every node on all ephemeral ports, at the node's "
        f"{RAY.address_flag}. {_CHECKUP} Then start Ray there again."
    )
    heads = [process for process in s.processes if process.title == "gcs_server"]
    unreached = {one.remote: _tried(p, one) for p, one in s.connections("unanswered") if p in heads}
    for address in (address for head in heads for address in head.dropped):
        summary = (
            f"The node at {address} joined Ray, and was dropped because the head could not reach "
            "it. Unless that machine was stopped, a firewall or a wrong address is the cause."
        )
        evidence = ["gcs_server.out has marked it dead, and it has not joined again."]
        unreached.pop(address, None)
        yield s.finding(codes.RAY_NODE_DROPPED, summary, evidence, fix, here=False)
    for address, tried in unreached.items():
        summary = f"The head of Ray cannot connect to the node at {address}, and will drop it."
        yield s.finding(codes.RAY_NODE_DROPPED, summary, [tried], fix, here=False)


def _ray_ports(s: Server) -> Iterator[Finding]:
    for ports in RAY.ports:
        shut = [
            (p, c) for p, c in s.connections("unanswered") if ports.first <= c.port <= ports.last
        ]
        if shut:
            summary = f"Ray on {s.machine} cannot reach {shut[0][1].remote} on {ports.use}."
            fix = Fix(f"If that address is right, a firewall blocks Ray's ports. {_CHECKUP}")
            evidence = [_tried(*shut[0])]
            yield s.finding(codes.ENGINE_PORTS_BLOCKED, summary, evidence, fix, here=False)


def _two_addresses(s: Server) -> Iterator[Finding]:
    for raylet in (process for process in s.processes if process.title == "raylet"):
        for name, value in raylet.variables.items():
            if raylet.address and value != raylet.address:
                yield s.finding(
                    codes.ENGINE_ADDRESS_MISMATCH,
                    f"Ray knows {s.machine} as {raylet.address}, and {name} is {value}. The "
                    f"server will ask Ray for a node at {value}, and wait for it.",
                    [f"{_who(raylet)} was started with both."],
                    Fix(f"Start Ray again with one address in {name} and {RAY.address_flag}."),
                )


Rule = Callable[[Server], Iterator[Finding]]
_OF_SERVERS: Sequence[Rule] = (
    *(_suspended, _link_lost, _peer_ended),
    *(_unanswered, _own_address, _handshake, _waits_for_others),
)
_OF_RAY: Sequence[Rule] = (_node_dropped, _ray_ports, _two_addresses)
