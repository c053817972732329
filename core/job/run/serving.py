"""The end that the host asks: a machine that it has logged in to, or one that has joined it."""

import socket
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from ...agent import commands
from ...agent.run_files import RunFiles
from ...base.values import TEXT_LIMIT
from ...model.report import REPORT_FILE, Report
from ...project import peers
from ...project.findings import EVERYTHING
from ...project.local import LocalProject
from ...project.names import sendable
from ...systems.detached import harm_at_logout
from . import folders, own_part
from .client import JobState, NotStarted, RunOptions
from .messages import MAX_WORDS, SILENCE, Ask, Hello, Refuse, Start, trusted_part, without_commands
from .order import Order

if TYPE_CHECKING:
    from ...pairing.channel import Channel


def hello(order: Order, folder: Path, options: RunOptions) -> Hello:
    words = commands.shared_words(order.job)[:MAX_WORDS]
    allowed = [*options.allow_differences]
    allowed += [EVERYTHING] * ("--allow-differences" in order.command[: -len(order.job)])
    return Hello(
        socket.gethostname(),
        sendable(str(folder)),
        tuple(word.encode(errors="replace").decode()[:TEXT_LIMIT] for word in words),
        options.stop_on_hang,
        tuple(allowed),
        harm_at_logout(),
    )


async def start_for_host(
    channel: "Channel", order: Order, project: LocalProject, options: RunOptions, *, logged_in: bool
) -> RunFiles:
    """The order is this machine's own, or has come through the user's SSH."""
    channel.silence, cwd = SILENCE, Path(project.folders.project)
    channel.send(hello(order, cwd, options))
    await peers.answer_host(channel, project, logged_in=logged_in)
    told: Start | Refuse = await channel.receive(Start | Refuse)
    comparison = replace(told.comparison, findings=without_commands(told.comparison.findings))
    if isinstance(told, Refuse):
        raise NotStarted(told.reason, Report(command="watch", findings=comparison.findings))
    folder = folders.make(cwd / options.out, told.run)
    if not (folder / folders.RECORD_FILE).exists():
        record = folders.Record(labels=told.labels, stall=told.stall, comparison=comparison)
        folders.store(folder / folders.RECORD_FILE, msgspec.json.encode(record))
    folders.attend(folder)
    files = RunFiles(str(folder), told.label)
    await own_part.start(order, files, cwd, project.for_the_job)
    return files


async def answer_host(
    channel: "Channel", files: RunFiles, on_state: Callable[[JobState], None]
) -> JobState:
    """Until the host tells how the job has ended. Raises PeerLost."""
    channel.silence, folder = SILENCE, Path(files.folder)
    shared = folders.read_record(folder).by_host
    while True:
        ask: Ask = await channel.receive(Ask)
        if not shared:
            folders.attend(folder)
        channel.send(replace(own_part.answer(files, ask), shared=shared))
        if ask.told:
            state = trusted_part(ask.told)
            if not shared:
                folders.store(folder / REPORT_FILE, state.report.to_json())
            if state.status is not None:
                return state
            on_state(state)
