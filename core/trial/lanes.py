"""A rank's lane, from the events and the log that it has written so far."""

import contextlib
import re
from pathlib import Path

import msgspec

from ..base.files import read_or_nothing
from ..base.values import TEXT_LIMIT, Value
from ..model.trial import Lane, Span, TrialStage

_NCCL_FACT = re.compile(
    r"NCCL INFO (?:Channel .* (via \S+)|((?:Bootstrap ?:|NET/\w+ :) Using .*))"
    r"|NCCL INFO (Failed to open libibverbs.*|NET/IB : No device found.*)"
    r"|NCCL INFO (\S+ -> \d \(.*)|((?:\S+:\d+ (?:\(\w+\) )?)?NCCL WARN .*)"
)
_MAX_NOTES = 12


class _Event(Value, frozen=True):
    at: float
    stage: TrialStage | None = None
    rank: int | None = None
    stack: str | None = None
    error: str | None = None
    passed: bool = False
    addresses: tuple[str, ...] = ()
    mbps: float | None = None


def read_lane(blank: Lane, folder: Path, began: float) -> Lane:
    lane, spans = blank, [Span("start", 0.0)]
    for line in read_or_nothing(folder / f"{blank.local_rank}.events").splitlines():
        with contextlib.suppress(msgspec.DecodeError):  # the last line may be half written
            event = msgspec.json.decode(line, type=_Event)
            at = round(max(0.0, event.at - began), 3)
            moved_on = event.stage not in (None, "start")
            if moved_on or event.passed or event.error:
                spans[-1] = Span(spans[-1].stage, spans[-1].began, at)
            if moved_on and event.stage:
                spans.append(Span(event.stage, at))
            lane = _after(lane, event)
    return msgspec.structs.replace(lane, spans=tuple(spans))


def nccl_notes(log: str) -> tuple[str, ...]:
    """The interface and transport that NCCL really used, and its first and last warnings."""
    facts = (next(filter(None, match.groups())).strip() for match in _NCCL_FACT.finditer(log))
    notes = list(dict.fromkeys(fact[:300] for fact in facts))
    return tuple(notes[: _MAX_NOTES // 2] + notes[_MAX_NOTES // 2 :][-_MAX_NOTES // 2 :])


def nccl_transport(log: str) -> tuple[str, tuple[str, ...]]:
    """The network and the devices of NCCL's channels, or else those that it made ready."""
    channels = re.findall(r" via NET/([^/\n]{1,60})/(\d+)", log)
    chosen = [name for name, _ in channels] or re.findall(r"INFO Using network (.{1,60})", log)
    if not chosen:
        return "", ()
    network = "IB" if chosen[0].startswith("IB") else chosen[0]  # a plug-in's is such as IBext_v9
    lists = " ".join(re.findall(rf"NET/{re.escape(network)} : Using (.*)", log))
    names = dict(re.findall(r"\[(\d+)\]([^\s:]{1,60}):", lists))
    if channels:  # NCCL merges the ports of one card into a device with a number of its own
        names |= dict(re.findall(r"Made virtual device \[(\d+)\] name=(\S{1,200})", log))
    used = [names.get(number, "") for _, number in channels]
    parts = (
        part
        for name in (used if used and all(used) else names.values())
        for part in name.split("+")
    )
    return network, tuple(dict.fromkeys(parts))[:_MAX_NOTES]


def with_notes(lane: Lane, folder: Path) -> Lane:
    log = read_or_nothing(folder / f"{lane.local_rank}.nccl")
    network, devices = nccl_transport(log)
    return msgspec.structs.replace(
        lane, notes=nccl_notes(log), network=network, devices=devices or lane.devices
    )


def _after(lane: Lane, event: _Event) -> Lane:
    change = msgspec.structs.replace
    if lane.state != "running":
        return lane
    if event.passed:
        return change(lane, state="passed", stack="", devices=event.addresses, mbps=event.mbps)
    if event.stage:
        return change(lane, rank=lane.rank if event.rank is None else event.rank, stack="")
    lane = change(lane, stack=(event.stack or "")[-TEXT_LIMIT:])
    return change(lane, state="failed", error=event.error) if event.error else lane
