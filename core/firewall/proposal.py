"""Readings put into words, and the fix that follows from them."""

from collections.abc import Iterator, Sequence

from ..base.text import listed, printable
from ..model.findings import Fix
from ..model.firewall import (
    BlockAllTurnedOff,
    Change,
    DisabledRule,
    FirewallResult,
    KeptRule,
    Need,
    Opening,
    Reading,
    Setting,
)
from ..model.machine import System
from . import ports
from .by_system import BY_SYSTEM
from .linux.saved import not_saved
from .planning import TOOLS, Blocker, lines, plan, possible_blockers, to_paste

_SETTINGS: dict[Setting, str] = {
    "ufw-ipv6": "Use IPv4 addresses. Or set IPV6=yes in /etc/default/ufw, run `sudo ufw reload`, "
    "and run unhang again.",
    "shields-up": "Let Tailscale accept connections: `tailscale set --shields-up=false`, with sudo "
    "on Linux. Its policy then decides which machines can connect.",
    "tailnet-policy": "In Tailscale's admin console, under Access controls, allow {flow}.",
}


def firewall_name(result: FirewallResult) -> str:
    if result.firewall in TOOLS:
        return str(TOOLS[result.firewall].NAME)
    return printable(result.product) or "the firewall"


def explain(reading: Reading, label: str) -> tuple[str, ...]:
    """Sentences of evidence about the machine called `label`."""
    if not reading.walls:
        return (f"{label} has no firewall rules for {_flow(reading.need, None)}.",)
    sentences = []
    for result in reading.blockers or reading.walls:
        name, flow = f"{firewall_name(result)} on {label}", _flow(reading.need, result)
        if result.verdict == "unknown":
            sentences.append(f"unhang cannot tell whether {name} allows {flow}. {result.detail}")
        elif result.verdict == "blocks":
            sentences.append(f"{name} blocks {flow}. {result.detail}")
        else:
            sentences.append(f"{name} allows {flow}.")
    return tuple(map(printable, sentences))


def _flow(need: Need, result: FirewallResult | None) -> str:
    way = "incoming TCP from" if need.direction == "in" else "outgoing TCP to"
    return f"{way} {need.peer} on {ports.in_words((result and result.ports) or need.ports)}"


def propose(readings: Sequence[Reading], system: System) -> Fix:
    """The narrowest change to one machine that lets its needs through."""
    blockers = possible_blockers(readings)
    native = [pair for pair in blockers if pair[1].firewall in BY_SYSTEM[system].firewalls]
    changes = to_paste(readings, BY_SYSTEM[system].firewalls)
    sudo = any(reading.sudo for reading in readings)
    written = [lines(change, "sudo " if sudo else "") for change in changes]
    sentences = [*_about(changes, system, sudo), *_by_hand(blockers, native)]
    if changes and not any(result.verdict == "blocks" for _, result in blockers):
        sentences.insert(0, "unhang could not check all the rules, so the cause may be elsewhere.")
    if asked := listed(result.asking for _, result in native if result.asking):
        answer = f"In the prompt of Windows, select {asked} networks, and click Allow."
        sentences.insert(0, f"{answer} If you see no prompt, also in the taskbar, add a rule.")
    return Fix(
        printable(" ".join(dict.fromkeys(sentences))) or "This firewall needs no change.",
        tuple(line.make for line in written),
        tuple(line.undo for line in reversed(written)),
    )


def describe(change: Change) -> str:
    if isinstance(change, DisabledRule):
        return f"the change that disables the block rule {printable(change.name)}"
    if isinstance(change, BlockAllTurnedOff):
        return f'the change that turns off "Block all incoming connections" ({change.profile})'
    if isinstance(change, KeptRule):
        return f"the copy in {saved_in(change)} of {describe(change.rule)}"
    return f"the {TOOLS[change.firewall].NAME} rule that allows {_allowed(change)}"


def saved_in(kept: KeptRule) -> str:
    return kept.file or "firewalld's permanent configuration"


def _allowed(opening: Opening) -> str:
    way = "from" if opening.arriving else "to"
    where = ports.in_words(opening.ports)
    if opening.replies:
        return f"replies {way} {opening.peer} for connections on {where}"
    return f"TCP {way} {opening.peer} on {where}"


def summarise(changes: Sequence[Change]) -> tuple[str, str]:
    """What the rules allow and where, and how long they last."""
    openings = [change for change in changes if type(change) is Opening]
    flows: dict[tuple[str, str, bool], Opening] = {}
    for opening in openings:
        key = (opening.direction, opening.peer, opening.replies)
        spans = ports.ranges(ports.of(opening.ports + flows.get(key, opening).ports))
        flows[key] = Opening("other", opening.direction, opening.peer, spans, opening.chain)
    allowed = ", and ".join(map(_allowed, flows.values()))
    tools, lost = (
        listed(dict.fromkeys(TOOLS[opening.firewall].NAME for opening in some))
        for some in (openings, not_saved(changes))
    )
    copies = [saved_in(change) for change in changes if isinstance(change, KeptRule)]
    where = f": it is also saved in {listed(copies)}" if copies else ""
    lasts = f"The rule stays after a reboot{where}."
    if lost:
        lasts = (
            f"unhang does not know how this machine loads its {lost} rules at boot, so add the "
            "rule there too, or a reboot removes it."
        )
    return f"{allowed} in {tools}", lasts


def _about(changes: Sequence[Change], system: System, sudo: bool) -> Iterator[str]:
    if not any(isinstance(change, Opening) for change in changes):
        return
    allowed, lasts = summarise(changes)
    yield f"Allow {allowed}." if sudo else f"Allow {allowed}, {BY_SYSTEM[system].how_to_run}."
    for change in changes:
        if isinstance(change, DisabledRule):
            yield "Block rules override allow rules, so the matching block rules are disabled."
        elif isinstance(change, BlockAllTurnedOff):
            yield (
                f'"Block all incoming connections" must be off for the {change.profile} profile.'
                " The other allow rules of that profile then apply too."
            )
    yield lasts


def _by_hand(blockers: Sequence[Blocker], native: Sequence[Blocker]) -> Iterator[str]:
    """Advice for the firewalls that no command of ours can open."""
    for need, result in blockers:
        if result.setting:
            yield _SETTINGS[result.setting].format(flow=_flow(need, None))
        elif result.managed:
            yield (
                "Your organisation's policy overrides local rules. Ask its administrator to allow "
                f"{_flow(need, None)}."
            )
        elif (need, result) not in native or not plan([(need, result)]):
            yield f"In the settings of {firewall_name(result)}, allow {_flow(need, None)}."
