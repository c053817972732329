"""Before a job starts: compare the machines, copy what the user agrees to, and judge the rest."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from ..base.errors import UnhangError
from ..base.grouping import grouped
from ..base.tasks import together
from ..base.text import listed
from ..model.evidence import Check
from ..model.findings import Finding, gravest_first
from ..model.uses import Standing
from ..speedup.words import model_size
from . import findings, names
from . import messages as m
from .changes import HOST, Change, is_same, standings
from .comparing import Comparison, compare
from .consent import Consent
from .copying import Copier
from .files import MAX_FILES
from .findings import EVERYTHING, FileDifference, Machine
from .local import LocalProject
from .outcome import Alignment, Progress
from .peers import Peer

_SAYS_IT_IS_READING = 2.0


@dataclass(frozen=True)
class User:
    """What the user has said, and how to reach them."""

    copy: bool | None = None
    """None to go by their earlier answer, or else to ask."""
    allowed: tuple[str, ...] = ()
    ask: Callable[[str], Awaitable[bool | None]] | None = None
    """Gives None if nobody is there to answer."""
    tell: Callable[[str], None] = lambda text: None
    show: Callable[[Progress], None] = lambda progress: None


async def align(peers: Sequence[Peer], user: User, known: Sequence[Finding] = ()) -> Alignment:
    """The first peer is this machine, and each of the others is in `answer_host`.

    `known` are differences that the caller has found.
    """
    run = str(time.time_ns())
    project = peers[HOST].end
    assert isinstance(project, LocalProject)
    allowed = tuple(p if p == EVERYTHING else project.folders.name(p) for p in user.allowed)
    slow = "Comparing the files of the machines. Only what has changed is read again next time."
    notice = asyncio.get_running_loop().call_later(_SAYS_IT_IS_READING, user.tell, slow)
    try:
        comparison = await compare(peers, project, findings.named_in(allowed))
    finally:
        notice.cancel()
    if all(peer.login for peer in peers[1:]):
        await _copy(peers, project, comparison, user)
    found = gravest_first([*known, *_findings(peers, comparison, allowed)])
    if EVERYTHING in allowed:
        found = tuple(replace(finding, severity="warning") for finding in found)
    alignment = Alignment(found, tuple(_gaps(peers, comparison)))
    if alignment.may_start and EVERYTHING not in allowed:
        rest = _tell_of_the_rest(peers, comparison.changes, user)
        alignment = replace(alignment, checks=(*alignment.checks, *rest))
    await together(
        peer.ask(
            m.Conclude(run, unequal, allowed, peer.login) if alignment.may_start else m.Leave()
        )
        for peer, unequal in zip(peers, _unequal(comparison, len(peers)), strict=True)
    )
    return alignment


async def _copy(
    peers: Sequence[Peer], project: LocalProject, comparison: Comparison, user: User
) -> None:
    """Afterwards `comparison` has only what is still to do."""
    consent = Consent(project.memory, [peer.label for peer in peers], comparison)
    possible = [change for change in comparison.changes if _may(change, comparison)]
    agreed = await _agreed(consent, possible, user)
    _spare_running_jobs(peers, comparison, agreed)
    try:
        made = set(map(id, await Copier(peers, comparison, user.tell, user.show).make(agreed)))
    except BaseException:
        project.files.save()
        raise
    comparison.absent -= set(range(len(peers)) if user.copy else (c.target for c in agreed))
    comparison.changes = [change for change in comparison.changes if id(change) not in made]


def _spare_running_jobs(
    peers: Sequence[Peer], comparison: Comparison, changes: Sequence[Change]
) -> None:
    replacing = (change for change in changes if change.old and not change.is_folder)
    for target, group in grouped(replacing, lambda change: change.target).items():
        if comparison.descriptions[target].has_running_job:
            raise UnhangError(
                f"A job is still running in this project on {peers[target].label}, and a copy "
                f"would change {findings.some(sorted(c.name for c in group))} under it. Wait for "
                "it, or end it with: unhang stop"
            )


def _tell_of_the_rest(peers: Sequence[Peer], changes: Sequence[Change], user: User) -> list[Check]:
    checks = []
    inputs = (c for c in changes if c.new and not (c.is_folder or c.new.written))
    for target, group in grouped(inputs, lambda change: change.target).items():
        label, files = peers[target].label, findings.some(sorted(c.name for c in group))
        lacks = f"{label} lacks the version here of {files}."
        user.tell(f"{lacks} That is reported if the job is seen to read it there.")
        reason = f"{lacks} A file that compiled code opens only briefly is not seen."
        name = f"Whether the job on {label:.90} reads what differs"
        checks.append(Check(name, "not-checked", reason[-2000:]))
    return checks


def _may(change: Change, comparison: Comparison) -> bool:
    """Nothing is written through a link that only the receiving machine has."""
    there, here = (comparison.surveys[n].linked for n in (change.target, change.source))
    inside = names.lineage(change.name)[1:] if there else ()
    return not any(link in there and not (there[link] and link in here) for link in inside)


async def _agreed(consent: Consent, changes: list[Change], user: User) -> list[Change]:
    if user.copy is not None:
        consent.remember(changes, user.copy, with_project=True)
    elif EVERYTHING in user.allowed:
        return []
    unasked = [change for change in changes if consent.answer_for(change) is None]
    if unasked and user.ask and not all(change.is_folder for change in unasked):
        question = "\n".join([*consent.described(unasked), "Copy that, now and from now on?"])
        if (answer := await user.ask(question)) is not None:
            consent.remember(unasked, answer)
    agreed = [change for change in changes if consent.answer_for(change)]
    asked = set(map(id, unasked))
    if news := [change for change in agreed if id(change) not in asked and not change.is_folder]:
        user.tell("\n".join([*consent.described(news), "Copying that."]))
    return agreed


def _findings(
    peers: Sequence[Peer], comparison: Comparison, allowed: Sequence[str]
) -> Iterator[Finding]:
    sites = (description.site for description in comparison.descriptions)
    machines = [
        Machine(peer.label, replace(site, login=peer.login))
        for peer, site in zip(peers, sites, strict=True)
    ]
    yield from findings.about_files(machines, list(_harmful(machines, comparison)), "error")
    needs, surveys = comparison.needs, comparison.surveys
    software = [survey.software for survey in surveys]
    yield from findings.about_packages(machines, software, needs.imports, allowed)
    values = [{name: s.variables.get(name) for name in needs.variables} for s in surveys]
    yield from findings.about_variables(machines, values, allowed)


def _harmful(machines: Sequence[Machine], comparison: Comparison) -> Iterator[FileDifference]:
    """Those that are certain to reach the job. It is watched for the others."""
    required, descriptions = set(comparison.needs.required), comparison.descriptions
    used = [set(description.used) for description in descriptions]
    absent = comparison.absent
    for target in sorted(absent):
        folder = names.folder_at(machines[target].site, names.PROJECT)
        size = model_size(sum(c.size for c in comparison.changes if c.target == target))
        evidence = f"There is no folder {folder} on {machines[target].label}. It needs {size}."
        evidence += " If the project lies elsewhere there, name that folder with --ssh-folder DIR."
        yield FileDifference(names.PROJECT, HOST, target, evidence)
    for change in comparison.changes:
        new, old = change.new, change.old
        if change.is_folder or change.target in absent:
            continue
        is_output = any(file and file.written for file in (new, old))
        # A folder that an argument names may be for output, or hold each machine's own shard.
        is_named = change.name in required or (
            new and old and names.is_within(change.name, required)
        )
        is_used = change.name in used[change.target] and (old or change.name in used[change.source])
        if is_used or (is_named and new and not is_output):
            evidence = _evidence(machines, comparison, change)
            yield FileDifference(change.name, change.source, change.target, evidence, bool(new))


def _evidence(machines: Sequence[Machine], comparison: Comparison, change: Change) -> str:
    name, new, old = change.name, change.new, change.old
    source, target = machines[change.source].label, machines[change.target].label
    if not old:
        text = f"{name} is on {source}, and not on {target}."
    elif not new:
        text = f"{name} was removed on {source}, and is still on {target}."
    else:
        sizes = f"It has {new.size:,} bytes on {source}, and {old.size:,} on {target}. "
        clocks = comparison.clocks[change.source] - comparison.clocks[change.target]
        # A time that came with a copy was taken on the clock of the machine that it came from.
        later = (new.modified - old.modified) / 1e9 - (0 if old.agreed == "unchanged" else clocks)
        text = f"{name} differs between {source} and {target}. {sizes * (new.size != old.size)}"
        text += findings.newer(source, target, later)
    if not _may(change, comparison):
        text += f" On {target} it lies behind a link, through which unhang does not write."
    return text


def _unequal(comparison: Comparison, machines: int) -> list[dict[str, Standing]]:
    open_changes = grouped(comparison.changes, lambda change: change.name)
    found = {
        name: standings(copies, open_changes.get(name, ()))
        for name, copies in comparison.copies.items()
        if not all(is_same(copies[HOST], file) for file in copies)
    }
    while len(found) > m.MAX_NAMES:
        deepest = max(name.count("/") for name in found)
        found = {
            names.parent(name) if deep else name: ["other"] * machines if deep else each
            for name, each in found.items()
            for deep in [name.count("/") == deepest]
        }
    return [{name: each[n] for name, each in found.items()} for n in range(machines)]


def _gaps(peers: Sequence[Peer], comparison: Comparison) -> Iterator[Check]:
    if places := [place for survey in comparison.surveys for place in survey.too_large]:
        reason = f"There are over {MAX_FILES:,} files in {listed(map(repr, places[:5]))}."
        yield Check("Whether all files are the same", "not-checked", reason)
    surveys = zip(peers, comparison.surveys, strict=True)
    if unknown := [peer.label for peer, survey in surveys if survey.software is None]:
        reason = f"unhang cannot tell which Python the command uses on {listed(unknown)}."
        yield Check("Whether the packages are the same", "not-checked", reason)
