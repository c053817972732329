"""A joiner's work: do what the host asks, and draw its own conclusions from the evidence."""

import asyncio
from collections.abc import Callable
from typing import cast

import msgspec

from .board import Board
from .evidence import Evidence
from .firewall.model import Reading
from .machine.model import Machine
from .operations import Returns
from .pairing.channel import Channel, PeerLost
from .remote import Call, Failed, FirewallChanged, Progress, Reply, Update
from .station import Station
from .tasks import cancel_all

_MAX_CALLS = 256


async def follow(
    channel: Channel, station: Station, board: Board, conclude: Callable[[], None]
) -> None:
    """Runs until the host has gone."""
    calls: set[asyncio.Task[None]] = set()
    station.on_lanes = lambda lanes: channel.send(Progress(lanes))
    station.firewall.on_change = lambda: channel.send(FirewallChanged())
    own = await station.facts()

    async def answer(call: Call) -> None:
        result, error = None, None
        try:
            result = await station.perform(cast(Returns[object], call.operation))
        except Failed as failure:
            error = str(failure)[:1000]
        except Exception as failure:
            error = f"{failure!r:.1000}"
        channel.send(Reply(call.number, msgspec.Raw(msgspec.json.encode(result)), error))

    try:
        while True:
            message = await channel.receive(Call | Update)
            if isinstance(message, Update):
                evidence = vetted(
                    message, board.evidence, own, station.firewall.readings, channel.name
                )
                changed = evidence != board.evidence or board.state.stage != message.stage
                channel.name = evidence.machines[0].label
                board.show(me=message.you)
                board.replace_evidence(evidence)
                board.begin(message.stage, message.activity)
                if message.stage == "verdict" and changed:
                    conclude()
            elif len(calls) < _MAX_CALLS:
                calls.add(task := asyncio.create_task(answer(message)))
                task.add_done_callback(calls.discard)
            else:
                raise PeerLost(f"{channel.name} asked for more at once than is allowed.")
    finally:
        await cancel_all(calls)


def vetted(
    update: Update, known: Evidence, own: Machine, own_readings: set[Reading], host: str
) -> Evidence:
    """Fixes and scripts are built from this, so the host must not have altered our own part."""
    try:
        evidence = msgspec.structs.replace(update.evidence or known, trials=update.trials)
        evidence.__post_init__()
        told = evidence.machines[update.you]
    except (ValueError, IndexError):
        raise PeerLost(f"{host} sent evidence that does not add up.") from None
    fields = ("name", "system", "python", "program", "variables", "ephemeral_ports")
    readings = [*evidence.readings, *(evidence.before.readings if evidence.before else ())]
    if (
        update.you == 0
        or update.stage == "ended"
        or any(getattr(told, field) != getattr(own, field) for field in fields)
        or any(r.machine == update.you and r not in own_readings for r in readings)
    ):
        raise PeerLost(f"{host} sent a false account of this machine.")
    return evidence
