"""A joiner's work: do what the host asks, and draw its own conclusions from the evidence."""

import asyncio
from collections.abc import Callable, Sequence
from typing import cast

import msgspec
from msgspec.structs import replace

from ..base.tasks import TaskGroup
from ..model.evidence import Evidence
from ..model.firewall import Reading
from ..model.machine import Machine, Torch
from ..model.operations import OperationFailed, Returns
from ..pairing.channel import Channel, PeerLost
from .local_machine import LocalMachine
from .remote_machine import Call, FirewallChanged, Progress, Reply, Update, believable
from .state_store import StateStore

MAX_CALLS = 256
"""At once."""

_SET_BY_HOST = ("label", "busy_ports", "c10d_master")


async def follow(
    channel: Channel, local: LocalMachine, store: StateStore, conclude: Callable[[], None]
) -> None:
    """Runs until the host has gone."""
    calls, said = TaskGroup(), [await local.facts()]
    local.on_lanes = lambda lanes: channel.send(Progress(lanes))
    local.firewall.on_change = lambda: channel.send(FirewallChanged())

    async def answer(call: Call) -> None:
        result, error = None, None
        try:
            result = await local.perform(cast(Returns[object], call.operation))
        except OperationFailed as failure:
            error = str(failure)[:1000]
        except Exception as failure:
            error = f"{failure!r:.1000}"
        if isinstance(result, Machine | Torch):
            told = result if isinstance(result, Machine) else replace(said[0], torch=result)
            said.extend([told] * (told not in said))
        channel.send(Reply(call.number, msgspec.Raw(msgspec.json.encode(result)), error))

    try:
        while True:
            message = believable(await channel.receive(Call | Update), channel.name)
            if isinstance(message, Update):
                readings = local.firewall.readings
                evidence = verified(message, store.evidence, said, readings, channel.name)
                changed = evidence != store.evidence or store.state.stage != message.stage
                channel.name = evidence.machines[0].label
                store.show(me=message.you, proposal=message.proposal)
                store.replace_evidence(evidence)
                store.begin(message.stage, message.activity)
                if message.stage == "verdict" and (changed or not store.state.report):
                    conclude()
            elif len(calls) < MAX_CALLS:
                calls.start(answer(message))
            else:
                raise PeerLost(f"{channel.name} asked for more at once than is allowed.")
            await asyncio.sleep(0)  # a host that never pauses must not keep Ctrl-C waiting
    finally:
        await calls.cancel()


def verified(
    update: Update, known: Evidence, said: Sequence[Machine], own_readings: set[Reading], host: str
) -> Evidence:
    """Fixes and scripts are built from this, so our own part must be as we have `said`."""
    try:
        evidence = replace(update.evidence or known, trials=update.trials)
        evidence.__post_init__()
        told = evidence.machines[update.you]
    except (ValueError, IndexError):
        raise PeerLost(f"{host} sent evidence that contradicts itself.") from None
    fields = (field for field in Machine.__struct_fields__ if field not in _SET_BY_HOST)
    readings = [*evidence.readings, *(evidence.before.readings if evidence.before else ())]
    if (
        update.you == 0
        or update.stage == "ended"
        or any(
            getattr(told, field) not in [getattr(own, field) for own in said] for field in fields
        )
        or not told.label.startswith(told.name)
        or any(r.machine == update.you and r not in own_readings for r in readings)
    ):
        raise PeerLost(f"{host} sent false facts about this machine.")
    return evidence
