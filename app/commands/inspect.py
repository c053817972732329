"""`unhang inspect`."""

from collections.abc import Iterator

import click

from ...core.agent.engines import RAY
from ...core.base.text import counted
from ...core.job.inspect import inspect_jobs
from ...core.job.rules.worlds import endpoint
from ...core.model.job import MachineSnapshot
from ..terminal.findings import print_findings
from ..terminal.output import console, json_option, print_json, say
from ..terminal.watching import print_gaps

_WAITS = {
    "handshake": "waiting for a queue to connect",
    "answer": "waiting for its workers",
    "call": "waiting for the other ranks",
}
_STAGES = {
    "before": "before init",
    "store": "in init, waiting for the other ranks at the store",
    "backend": "in init, connecting the backend",
    "ready": "after init",
}


@click.command()
@click.argument("pid", type=click.IntRange(1, 2**31 - 1), required=False)
@json_option
def inspect(pid: int | None, as_json: bool) -> None:
    """Examine the jobs that hang on this machine now. They keep running.

    With PID, only the job that this process has started or belongs to.
    """
    report = inspect_jobs(pid)
    if as_json:
        print_json(report)
    else:
        out = console()
        say(out, report.summary, "bold")
        job = report.timeline and report.timeline.evidence
        for line in _lines(job.snapshots[0]) if job else ():
            say(out, line, indent=2)
        print_findings(out, report.findings)
        print_gaps(out, report)
    raise click.exceptions.Exit(1 if report.errors else 0)


def _lines(snapshot: MachineSnapshot) -> Iterator[str]:
    several = len({(member.port, member.meeting) for member in snapshot.members}) > 1
    for member in (*snapshot.members, *snapshot.early):
        role = "torchrun node" if member.launcher else "rank"
        rank, size = ("?" if n is None else n for n in (member.rank, member.world_size))
        state = _STAGES.get(member.stage, "at an unknown stage")
        if member.calls:
            state = f"in {member.calls[-1].name} at {member.calls[-1].location}"
        if member.stage == "before" and member.place:
            state += f", at {member.place}"
        port = f" on port {member.port}" if several and member.port else ""
        yield f"Process {member.pid}: {role} {rank} of {size}{port}, {state}"
    if several:
        yield "If these are several jobs, take one with: unhang inspect PID"
    for process in snapshot.engines:
        if process.engine != RAY.package or process.address:
            state = _WAITS.get(process.wait, "working" if process.busy else "idle")
            state = f"at {process.address}" if process.address else state
            yield f"Process {process.pid}: {process.title}, {state}"
    for store in snapshot.stores:
        count = "" if store.clients is None else f", and counts {counted(store.clients, 'client')}"
        outcome = {
            "answered": f"answers{count}",
            "refused": "refuses connections",
            "foreign": "does not answer as a store",
        }.get(store.outcome, "cannot be reached")
        yield f"The store at {endpoint(store.address, store.port)} {outcome}"
        for arrival in store.arrivals:
            host = f" on {arrival.host}" if arrival.host else ""
            yield f"  Rank {arrival.rank}{host} advertises {arrival.address or 'an unknown IP'}"
