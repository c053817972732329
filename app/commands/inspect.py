"""`unhang inspect`."""

from collections.abc import Iterator

import click

from ...core.base.text import counted
from ...core.job.inspect import inspect_jobs
from ...core.job.rules.worlds import endpoint
from ...core.model.job import MachineSnapshot
from ..terminal.findings import print_findings
from ..terminal.output import console, json_option, print_json, say
from ..terminal.watching import print_gaps

_STAGES = {
    "store": "in init, waiting for the other ranks at the store",
    "backend": "in init, connecting the backend",
    "ready": "after init",
}


@click.command()
@json_option
def inspect(as_json: bool) -> None:
    """Examine the jobs that hang on this machine now. They keep running."""
    report = inspect_jobs()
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
    for member in snapshot.members:
        role = "torchrun node" if member.launcher else "rank"
        rank, size = ("?" if n is None else n for n in (member.rank, member.world_size))
        state = _STAGES.get(member.stage, "at an unknown stage")
        if member.calls:
            state = f"in {member.calls[-1].name} at {member.calls[-1].location}"
        yield f"Process {member.pid}: {role} {rank} of {size}, {state}"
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
