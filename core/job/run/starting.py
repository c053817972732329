"""The host's steps before a job: the script, the logins, the comparison, and the start itself."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from ...agent import commands
from ...agent.run_files import RunFiles
from ...base.errors import BadInput
from ...base.tasks import together
from ...base.text import listed
from ...model.options import DEFAULT_OUT, Options
from ...model.report import Report
from ...model.state import SshTarget
from ...pairing import ssh
from ...pairing.targets import remember_targets
from ...systems.processes import find_program
from . import folders, order, own_part
from .client import Client, NotStarted, RunOptions
from .differences import Comparison, compare
from .fingerprint import fingerprint_in_time
from .logins import Logins
from .machines import Remote, choose_remotes
from .messages import SILENCE, Hello, Refuse, Start
from .order import Errand, Order
from .serving import hello

if TYPE_CHECKING:
    from ...pairing.channel import Channel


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
    if typed and not command[1:]:
        raise BadInput(f"Give your training script too: -- {command[0]} train.py")
    remotes = choose_remotes(options.ssh, options.ssh_folders, script.plan if script else None)
    script = script or _check_up(options, remotes, client)
    if script.plan and not options.master and (moved := order.moved_master(script.plan)):
        flags = ["--master", moved, *flags]
    chosen = typed or options.each_rank or options.once
    arguments = *flags, *(command[bool(typed) :] if chosen else commands.script_arguments(command))
    shown = commands.shown([os.path.join(".", os.path.relpath(script.path)), *arguments])
    tested = f", tested with {script.plan.backend}," if script.plan else ""
    client.on_notice(f"Every machine runs the launch script{tested} as: {shown}")
    job = Order(arguments, script)
    if not job.has_agent:
        client.on_notice(
            "An older unhang wrote that script, and it gives a job less time to save. To renew "
            "it, run the checkup again: unhang host --ssh USER@HOST"
        )
    return job, remotes


def _check_up(options: RunOptions, remotes: Sequence[Remote], client: Client) -> order.LaunchScript:
    out = options.out
    client.on_notice(f"There is no launch script in {out}, so the checkup comes first.")
    report = client.check_up(
        Options(
            role="host",
            ssh=[remote.destination for remote in remotes],
            ssh_folders=[remote.folder for remote in remotes if remote.folder],
            ssh_install=options.ssh_install,
            out=out,
        )
    )
    if report.verdict in ("works", "fixed") and (script := order.validated_script([out])):
        return script
    reason = "The job was not started. To start it without a checkup, add --no-script."
    raise NotStarted(reason, report)


async def over_ssh(
    job: Order, remotes: Sequence[Remote], options: RunOptions, client: Client, logins: Logins
) -> Started:
    """Every machine gets this machine's script, so that none can run an older one."""
    node = job.plan and order.own_node(job.plan)
    python = node.python if node else ""
    here, out = Path.cwd(), options.out.absolute()
    errand = Errand(
        job, (out.relative_to(here) if out.is_relative_to(here) else DEFAULT_OUT).as_posix()
    )

    async def log_in(remote: Remote) -> tuple["Channel", folders.Login]:
        places = [remote.folder] if remote.folder else ssh.same_place(here)
        try:
            channel, folder = await logins.open(remote.destination, places, python, errand)
        except ssh.NoSuchFolder as error:
            raise BadInput(
                f"{error} Copy the project there, or name its folder there with --ssh-folder DIR."
            ) from None
        return channel, folders.Login(remote.destination, folder, errand.out, python)

    taking = asyncio.create_task(fingerprint_in_time(job))
    channels, found = zip(*await together(map(log_in, remotes)), strict=True)
    own = hello(await taking, stop_on_hang=options.stop_on_hang, allows_differences=True)
    return await host(job, own, channels, options, client, found)


async def host(
    job: Order,
    own: Hello,
    channels: Sequence["Channel"],
    options: RunOptions,
    client: Client,
    logins: Sequence[folders.Login] = (),
    cwd: Path | None = None,
) -> Started:
    """Compares the machines, and starts the job. Without `logins`, each has its own order."""
    hellos: list[Hello] = [own, *await together(channel.receive(Hello) for channel in channels)]
    names = [each.name for each in hellos]
    labels = tuple(f"{n[:90]}-{at}" if names.count(n) > 1 else n for at, n in enumerate(names))
    if logins:
        remember_targets(
            [SshTarget(x.destination, n) for x, n in zip(logins, names[1:], strict=True)]
        )
    command = "run" if logins else "watch"
    comparison = compare({n: each.fingerprint for n, each in zip(labels, hellos, strict=True)})
    if reason := _objection(dict(zip(labels, hellos, strict=True)), comparison, options, client):
        for channel in channels:
            channel.send(Refuse(reason, comparison))
        await together(channel.close() for channel in channels)
        raise NotStarted(
            reason, Report(command=command, summary=reason, findings=comparison.findings)
        )
    folder = folders.make(options.out)
    record = folders.Record(
        command=command,
        labels=labels,
        logins=dict(zip(labels[1:], logins, strict=False)),
        stall=options.stall,
        stop_on_hang=any(each.stop_on_hang for each in hellos),
        comparison=comparison,
        by_host=True,
    )
    folders.store(folder / folders.RECORD_FILE, msgspec.json.encode(record))
    folders.attend(folder)
    for channel, label in zip(channels, labels[1:], strict=True):
        channel.name, channel.silence = label, SILENCE
        channel.send(Start(folder.name, labels, label, options.stall, comparison))
    client.on_notice(f"Starting the job on {listed(labels)}, as run {folder.name}.")
    await own_part.start(
        job, RunFiles(str(folder), labels[0]), cwd or Path.cwd(), starts_all=bool(channels)
    )
    return Started(folder, labels[0], dict(zip(labels[1:], channels, strict=True)))


def _objection(
    hellos: Mapping[str, Hello], comparison: Comparison, options: RunOptions, client: Client
) -> str:
    if comparison.commands_differ and not any(each.allows_differences for each in hellos.values()):
        return (
            "The machines were given different commands, so the job was not started. If that is "
            "meant, add --allow-differences."
        )
    for place, (label, each) in enumerate(hellos.items()):
        if each.harm_at_logout:
            cure = "To keep the job, run there: loginctl enable-linger"
            if options.detach and place and "KillUserProcesses" in each.harm_at_logout:
                return f"When SSH logs out of {label}, {each.harm_at_logout}. {cure}"
            client.on_notice(f"When you log out of {label}, {each.harm_at_logout}. {cure}")
    return ""
