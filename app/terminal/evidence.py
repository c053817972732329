"""What --verbose adds to the progress: each machine's facts, and each rank's times."""

from rich.console import Console

from ...core.backends.gpus import installed
from ...core.base.text import listed
from ...core.model.evidence import Evidence
from ...core.model.machine import Machine
from ...core.model.trial import Trial
from .output import say


def print_machine(out: Console, machine: Machine) -> None:
    t = machine.torch
    build = f"torch {t.version} with {listed(t.backends)}" if t and t.version else "no torch"
    say(out, machine.label, "bold")
    lines = [
        f"{machine.where_python}: {build}",
        *(f"GPU: {gpu.name}" for gpu in installed(machine)),
    ]
    for adapter in (a for a in machine.adapters if a.addresses and a.kind != "loopback"):
        speed = f", {adapter.speed_mbps} Mbit/s" if adapter.speed_mbps else ""
        state = f"{adapter.kind}{'' if adapter.up else ', down'}{speed}, MTU {adapter.mtu}"
        lines.append(f"{adapter.name} ({state}): {', '.join(a.ip for a in adapter.addresses)}")
    resolved = listed(machine.own_name.addresses) or f"nothing ({machine.own_name.error})"
    lines.append(f"The host name resolves to {resolved}.")
    lines += [f"{name}={value}" for name, value in machine.variables.items()]
    for line in lines:
        say(out, line, indent=2)


def print_ranks(out: Console, trial: Trial, evidence: Evidence) -> None:
    for lane in trial.lanes:
        spans = (
            f"{s.stage} " + ("did not end" if s.ended is None else f"{s.ended - s.began:.2f} s")
            for s in lane.spans
        )
        who = f"rank {lane.rank} on {evidence.machines[lane.machine].label} {lane.state}"
        say(out, f"{who}: {', '.join(spans)}", "green" if lane.state == "passed" else "red", 2)
