"""`host -- COMMAND` and `join -- COMMAND`: the machines pair, and each runs its own command."""

import asyncio
from collections.abc import Mapping
from pathlib import Path

from ...base.errors import BadInput, UnhangError
from ...base.tasks import first_of, together
from ...base.text import counted
from ...checkup.inputs import check_options
from ...machine.names import look_up
from ...machine.variables import collect
from ...model.options import Options
from ...pairing.channel import Channel, PeerLost
from ...pairing.code import new_code, parse_code
from ...pairing.loop import STOPPED, Pairing
from ...pairing.peers import Side, parse_peer
from . import starting
from .client import Client, JobState, RunOptions
from .following import Following
from .order import Order
from .same_job import open_project
from .serving import answer_host, start_for_host
from .starting import Started

_LOOKUP_PATIENCE = 1.0


def check(pairing: Options) -> None:
    check_options(pairing)
    if pairing.ssh:
        raise BadInput("To start a command on the other machines over SSH, use unhang run.")


async def meet(
    pairing: Options, order: Order, named: Mapping[str, str], options: RunOptions, client: Client
) -> tuple[Started, Channel | None]:
    """On a joiner, it also returns the channel to the host."""
    project = open_project(order, Path.cwd(), named)
    channels = await _pair(pairing, client)
    try:
        if pairing.role == "host":
            return await starting.host(order, project, channels, options, client), None
        files = await start_for_host(channels[0], order, project, options, logged_in=False)
    except BaseException:
        await together(channel.close("the job was not started.") for channel in channels)
        raise
    client.on_notice(f"Paired. Starting the job, as run {Path(files.folder).name}.")
    return Started(Path(files.folder), label=files.label), channels[0]


async def follow_host(host: Channel, label: str, following: Following, client: Client) -> JobState:
    """The host judges for all. If it is lost, this machine's job goes on, and is watched alone."""
    own = next(part for part in following.parts if part.label == label)

    async def listen() -> JobState:
        try:
            state = await answer_host(host, own.files, client.on_state)
        except PeerLost as error:
            client.on_notice(f"{error} The job goes on, and is watched on this machine alone.")
            following.judged_elsewhere = False
            await asyncio.Event().wait()
        while not own.complete:
            await asyncio.sleep(0.02)
        return state

    following.judged_elsewhere = True
    try:
        return await first_of(listen(), following.until(lambda _: False))
    finally:
        await host.close()


async def _pair(options: Options, client: Client) -> list[Channel]:
    tell = client.on_notice
    peers, variables = [parse_peer(peer) for peer in options.peers], collect(options.env_file)
    code = parse_code(options.code) if options.code else new_code()
    side: Side = "host" if options.role == "host" else "join"
    count = options.machines - 1 if side == "host" else 1
    channels: list[Channel] = []
    wait = options.wait
    try:
        async with Pairing(side, code, variables, tell) as pairing, asyncio.timeout(wait):
            for peer in peers:
                pairing.add_peer(peer)
            if client.graphical:  # the window shows the whole command
                tell(f"Waiting for {counted(count, 'other machine')}.")
            elif side == "host":
                master = await look_up(variables.get("MASTER_ADDR", ""), _LOOKUP_PATIENCE)
                tell(f"Waiting up to {wait:g} s for {counted(count, 'machine')}. There, run:")
                tell(f"  {pairing.invitation(master.addresses).command} -- THAT MACHINE'S COMMAND")
            else:
                tell(f"Looking for the host, for up to {wait:g} s.")
            while len(channels) < count:
                channels.append(await pairing.next_machine())
    except TimeoutError:
        hint = f"To see why, run unhang {side} without a command."
        raise UnhangError(f"The machines did not pair within {wait:g} s. {hint}") from None
    finally:
        if len(channels) < count:
            await together(channel.close(STOPPED) for channel in channels)
    return channels
