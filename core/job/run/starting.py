"""The host's steps before a job: the script, the logins, the comparison, and the start itself."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from ...agent import commands
from ...agent.run_files import RunFiles
from ...base.errors import BadInput, UnhangError
from ...base.tasks import in_thread, together
from ...base.text import listed
from ...machine.ports import busy_ports
from ...model.evidence import Check
from ...model.options import DEFAULT_OUT, Options
from ...model.plan import Plan
from ...model.report import Report
from ...model.state import SshTarget
from ...pairing import ssh
from ...pairing.targets import remember_targets
from ...project.alignment import User, align
from ...project.local import LocalProject
from ...project.names import on_disk
from ...project.outcome import Alignment
from ...project.peers import Peer
from ...systems.processes import find_program
from . import folders, order, own_part
from .client import Client, NotStarted, RunOptions
from .logins import Logins
from .machines import Remote, choose_remotes, of_another_project
from .messages import SILENCE, Hello, Refuse, Start
from .order import Errand, Order
from .same_job import choose_variables, different_commands, open_project
from .serving import hello

if TYPE_CHECKING:
    from ...pairing.channel import Channel

_IN_A_CONTAINER = Check(
    "Which files the ranks read",
    "not-checked",
    "They run in a container. The project was compared on the machines themselves.",
)


@dataclass(frozen=True)
class Started:
    folder: Path
    label: str
    """This machine's."""
    channels: Mapping[str, "Channel"] = field(default_factory=dict)


def prepare(options: RunOptions, client: Client) -> tuple[Order, list[Remote]]:
    """Runs the checkup if there has been none."""
    flags, command = order.script_flags(options), options.command
    if options.no_script:
        find_program(command)
        return Order(tuple(command)), choose_remotes(options.ssh, options.ssh_folders, None)
    order.refuse_mistakes(command)
    typed = order.read_script(Path(command[0]))
    script = typed or order.validated_script([options.out, DEFAULT_OUT, Path()])
    script = script or of_another_project(options.ssh)
    if typed and not command[1:]:
        raise BadInput(f"Give your training script too: -- {command[0]} train.py")
    remotes = choose_remotes(options.ssh, options.ssh_folders, script.plan if script else None)
    script = script or _check_up(options, remotes, client)
    if script.plan and not options.master and (moved := order.moved_master(script.plan)):
        flags = ["--master", moved, *flags]
    chosen = typed or options.each_rank or options.once
    arguments = *flags, *(command[bool(typed) :] if chosen else commands.script_arguments(command))
    _refuse_a_taken_port(script.plan)
    path = os.path.relpath(script.path)
    path = script.path if path.startswith(os.pardir) else os.path.join(os.curdir, path)
    shown = commands.shown([path, *arguments])
    tested = f", tested with {script.plan.backend}," if script.plan else ""
    client.on_notice(f"Every machine runs the launch script{tested} as: {shown}")
    job = Order(arguments, script)
    own = job.plan and order.own_node(job.plan)
    if options.container and not (own and own.container and own.container[1] == options.container):
        raise BadInput(
            f"{script.path} was not tested in the container {options.container}. Run the checkup "
            f"again: unhang host --ssh USER@HOST --container {options.container}"
        )
    if not job.has_agent:
        client.on_notice(
            "An older unhang wrote that script, and it gives a job less time to save. To renew "
            "it, run the checkup again: unhang host --ssh USER@HOST"
        )
    return job, remotes


def _refuse_a_taken_port(plan: Plan | None) -> None:
    """The script would refuse too, but only after the copy, and it cannot name the run."""
    own = plan and order.own_node(plan)
    if not plan or not own or own.node_rank or not busy_ports([plan.port]):
        return
    if live := next(folders.live_among(folders.runs_in(*folders.remembered_outs())), None):
        raise BadInput(
            f"Port {plan.port} is taken, and the run {live.name} is still going. To follow "
            f"it: unhang attach {live.name}. To end it: unhang stop {live.name}"
        )


def _check_up(options: RunOptions, remotes: Sequence[Remote], client: Client) -> order.LaunchScript:
    out = options.out
    client.on_notice(f"There is no launch script in {out}, so the checkup comes first.")
    report = client.check_up(
        Options(
            role="host",
            ssh=[remote.destination for remote in remotes],
            ssh_folders=[remote.folder for remote in remotes if remote.folder],
            ssh_install=options.ssh_install,
            container=options.container,
            out=out,
        )
    )
    if report.verdict in ("works", "fixed") and (script := order.validated_script([out])):
        return script
    reason = "The job was not started. To start it without a checkup, add --no-script."
    raise NotStarted(reason, report)


async def over_ssh(
    job: Order,
    named: Mapping[str, str],
    remotes: Sequence[Remote],
    options: RunOptions,
    client: Client,
    logins: Logins,
) -> Started:
    """Every machine gets this machine's script, so that none can run an older one."""
    node = job.plan and order.own_node(job.plan)
    python = node.python if node else ""
    here, out = Path.cwd(), options.out.absolute()
    there = (out.relative_to(here) if out.is_relative_to(here) else DEFAULT_OUT).as_posix()
    project = open_project(job, here, named)
    choosing = asyncio.create_task(in_thread(lambda: choose_variables(project, named, client)))

    async def log_in(remote: Remote) -> tuple["Channel", folders.Login]:
        places = [remote.folder] if remote.folder else ssh.same_place(here)
        errand = Errand(job, there, folders=tuple(places))
        try:
            channel, _ = await logins.open(remote.destination, [*places, "~"], python, errand)
        except UnhangError as error:
            if options.ssh or not str(error).startswith("SSH to"):
                raise
            how = "If that machine has a new address, give it once: unhang run --ssh USER@ADDRESS"
            raise UnhangError(f"{str(error).rstrip('.')}. {how} -- ...") from None
        channel.send(await asyncio.shield(choosing))
        return channel, folders.Login(remote.destination, "", there, python)

    channels, found = zip(*await together(map(log_in, remotes)), strict=True)
    return await host(job, project, channels, options, client, found)


async def host(
    job: Order,
    project: LocalProject,
    channels: Sequence["Channel"],
    options: RunOptions,
    client: Client,
    logins: Sequence[folders.Login] = (),
) -> Started:
    """Compares the machines, and starts the job. Without `logins`, each has its own order."""
    hellos = [hello(job, Path.cwd(), options)]
    hellos += await together(channel.receive(Hello) for channel in channels)
    names = [each.name for each in hellos]
    labels = tuple(f"{n[:90]}-{at}" if names.count(n) > 1 else n for at, n in enumerate(names))
    for channel, label in zip(channels, labels[1:], strict=True):
        channel.name, channel.silence = label, SILENCE
    logins = [
        replace(x, folder=on_disk(h.folder)) for x, h in zip(logins, hellos[1:], strict=False)
    ]
    if logins:
        remember_targets(
            [SshTarget(x.destination, n) for x, n in zip(logins, names[1:], strict=True)]
        )
    greeted = dict(zip(labels, hellos, strict=True))
    comparison = await _align(job, project, greeted, channels, logins, options, client)
    if job.in_container:
        comparison = replace(comparison, checks=(*comparison.checks, _IN_A_CONTAINER))
    command = "run" if logins else "watch"
    if reason := _objection(greeted, comparison, options, client):
        for channel in channels:
            channel.send(Refuse(reason, comparison))
        await together(channel.close() for channel in channels)
        findings, checks = comparison.findings, comparison.checks
        raise NotStarted(
            reason, Report(command=command, summary=reason, findings=findings, checks=checks)
        )
    record = folders.Record(
        command=command,
        labels=labels,
        logins=dict(zip(labels[1:], logins, strict=False)),
        stall=options.stall,
        stop_on_hang=any(each.stop_on_hang for each in hellos),
        comparison=comparison,
        by_host=True,
    )
    return await _start(job, record, channels, options, client, Path.cwd(), project.for_the_job)


async def alone(job: Order, options: RunOptions, client: Client, cwd: Path) -> Started:
    own = hello(job, cwd, options)
    _objection({own.name: own}, Alignment(), options, client)
    record = folders.Record(
        command="watch",
        labels=(own.name,),
        stall=options.stall,
        stop_on_hang=options.stop_on_hang,
        by_host=True,
    )
    return await _start(job, record, (), options, client, cwd, {})


async def _align(
    job: Order,
    project: LocalProject,
    hellos: Mapping[str, Hello],
    channels: Sequence["Channel"],
    logins: Sequence[folders.Login],
    options: RunOptions,
    client: Client,
) -> Alignment:
    async def ask(question: str) -> bool | None:
        return await in_thread(lambda: client.confirm(question))

    own, *others = hellos
    nodes = job.plan.nodes if job.plan else ()
    addresses = {node.hostname: node.endpoint.address for node in nodes}
    destinations = [login.destination for login in logins] or [""] * len(others)
    peers = [Peer(own, project)]
    for label, channel, destination in zip(others, channels, destinations, strict=True):
        peers.append(Peer(label, channel, destination, addresses.get(label, "")))
    allowed = tuple(dict.fromkeys(name for each in hellos.values() for name in each.allowed))
    user = User(options.copy, allowed, ask, client.on_notice, client.on_copying)
    return await align(peers, user, () if logins else different_commands(hellos, allowed))


async def _start(
    job: Order,
    record: folders.Record,
    channels: Sequence["Channel"],
    options: RunOptions,
    client: Client,
    cwd: Path,
    variables: Mapping[str, str],
) -> Started:
    folder, labels = folders.make(options.out), record.labels
    folders.store(folder / folders.RECORD_FILE, msgspec.json.encode(record))
    folders.attend(folder)
    for channel, label in zip(channels, labels[1:], strict=True):
        channel.send(Start(folder.name, labels, label, options.stall, record.comparison))
    client.on_notice(f"Starting the job on {listed(labels)}, as run {folder.name}.")
    files = RunFiles(str(folder), labels[0])
    await own_part.start(job, files, cwd, variables, starts_all=bool(channels))
    return Started(folder, labels[0], dict(zip(labels[1:], channels, strict=True)))


def _objection(
    hellos: Mapping[str, Hello], comparison: Alignment, options: RunOptions, client: Client
) -> str:
    if not comparison.may_start:
        return (
            "The machines would not run the same job, so it was not started. If that is meant, "
            "add --allow-differences."
        )
    for place, (label, each) in enumerate(hellos.items()):
        if each.harm_at_logout:
            cure = "To keep the job, run there: loginctl enable-linger"
            if options.detach and place and "KillUserProcesses" in each.harm_at_logout:
                return f"When SSH logs out of {label}, {each.harm_at_logout}. {cure}"
            client.on_notice(f"When you log out of {label}, {each.harm_at_logout}. {cure}")
    return ""
