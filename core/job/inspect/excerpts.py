"""The code around each rank's place. Each machine reads only the files that its own ranks name."""

import ast
import contextlib
import functools
import os
import re
import textwrap
import tokenize
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from ...agent.masking import masked_text
from ...base.grouping import grouped
from ...base.text import listed
from ...model import codes
from ...model.findings import MAX_EXCERPTS, Excerpt, Finding
from ...model.job import Job, Member
from ..rules.worlds import named, worlds

BEFORE, AFTER, WIDTH = 3, 2, 200
MAX_FILE_BYTES = 10**6
LATEST_CALLS = 4
SHOWN = 3

_ABOUT_CALLS = (codes.COLLECTIVE_MISMATCH, codes.BARRIER_SKIPPED)
_ABOUT_ONE_RANK = (codes.SCRIPT_ERROR, codes.RANK_CRASHED, codes.GPU_OUT_OF_MEMORY)
_ABOUT_CODE = (*_ABOUT_CALLS, *_ABOUT_ONE_RANK, codes.RANK_SLOW, codes.TIMEOUT_TOO_SHORT)
_ON_THE_RANK = re.compile(r"rank|main_process|is_master|global_zero", re.IGNORECASE)
_DDP = re.compile(r"([\w.]+) *= *[\w.]*\b(?:DDP|DistributedDataParallel)\(")


def place_of(member: Member) -> str:
    last = max(member.history, key=lambda call: call.entered, default=None)
    now = member.crash.location if member.crash else member.error_location or member.place
    return now.partition(" (in ")[0] or (last.location if last else "")


def read_excerpts(members: Sequence[Member], project: str, since: float) -> tuple[Excerpt, ...]:
    """A file that was changed after `since` is no longer the code that runs."""
    places = [place_of(member) for member in members]
    for member in members:
        latest = *member.calls[-LATEST_CALLS:], *member.collectives[-LATEST_CALLS:]
        places += [call.location for call in latest]
        places += [loader.location for loader in member.loaders[-1:]]
    found = (_excerpt(place, project, since) for place in dict.fromkeys(places) if place)
    return tuple(filter(None, found))[:MAX_EXCERPTS]


@functools.lru_cache(256)
def _excerpt(location: str, project: str, since: float) -> Excerpt | None:
    name, _, number = location.rpartition(":")
    with contextlib.suppress(OSError, ValueError, SyntaxError):
        path, line = Path(project, name), int(number)
        facts = path.stat()
        if not path.is_file() or facts.st_size > MAX_FILE_BYTES or facts.st_mtime > since:
            return None
        with tokenize.open(path) as file:
            source = file.read()
        first, lines = max(1, line - BEFORE), source.rstrip().split("\n")
        around = textwrap.dedent("\n".join(lines[first - 1 : line + AFTER]).expandtabs(4))
        shown = os.path.relpath(path, project) if path.is_relative_to(project) else name
        ddp = _DDP.search(source)
        return Excerpt(
            location=location,
            file=shown,
            line=line,
            first=first,
            lines=tuple(text[:WIDTH] for text in masked_text(around).split("\n")),
            ddp_model=ddp[1][:80] if ddp else "",
        )
    return None


def with_code(finding: Finding, job: Job) -> Finding:
    if finding.code not in _ABOUT_CODE:
        return finding
    known = [{each.location: each for each in snapshot.excerpts} for snapshot in job.snapshots]
    own = known[finding.machine_index or 0].get(finding.location or "")
    own = own or next((each[finding.location] for each in known if finding.location in each), None)
    shown = [] if finding.code in _ABOUT_ONE_RANK else [*_of_ranks(job, known)]
    if own and not any((each.file, each.line) == (own.file, own.line) for each in shown):
        shown.insert(0, own)
    fix = _in_own_names(finding, own) if own else finding.fix.summary
    return replace(finding, excerpts=tuple(shown[:SHOWN]), fix=replace(finding.fix, summary=fix))


def _of_ranks(job: Job, known: list[dict[str, Excerpt]]) -> Iterator[Excerpt]:
    """Of the latest group. Ranks at the same place share one."""
    groups = [world for world in worlds(job) if not world.members[0].launcher]
    members = max(groups, key=lambda world: world.began).members if groups else ()
    found = [(m, excerpt) for m in members if (excerpt := known[m.machine].get(place_of(m)))]
    for same in grouped(found, lambda pair: (pair[1].file, pair[1].line, pair[1].lines)).values():
        title = named(member.rank for member, _ in same)
        if job.snapshots[1:]:
            title += f" on {listed(job.snapshots[member.machine].name for member, _ in same)}"
        has_left = all(m.ending == "left" and not (m.error or m.place) for m, _ in same)
        yield replace(same[0][1], title=(title + ", last call" * has_left)[:200])


def _in_own_names(finding: Finding, excerpt: Excerpt) -> str:
    fix = finding.fix.summary
    if "model.join()" in fix:
        return fix.replace("model.join()", f"{excerpt.ddp_model or 'model'}.join()")
    if finding.code in _ABOUT_CALLS and (found := _under_a_condition(excerpt)):
        statement, condition = found
        return (
            f"`{statement}` at {excerpt.file}:{excerpt.line} is under `{condition}`. Move it out "
            "of that block, or give the other ranks the same call."
        )
    return fix


def _under_a_condition(excerpt: Excerpt) -> tuple[str, str] | None:
    """The marked statement, and the `if` on the rank that it stands directly under."""
    *above, marked = excerpt.lines[: excerpt.line - excerpt.first + 1] or [""]
    depth = len(marked) - len(marked.lstrip())
    outer = [text.strip() for text in above if text[:depth].strip() and text.strip()[0] != "#"]
    with contextlib.suppress(SyntaxError, ValueError, IndexError, RecursionError):
        (block,), (statement,) = (
            ast.parse(f"{outer[-1]}\n pass").body,
            ast.parse(marked.strip()).body,
        )
        if isinstance(block, ast.If) and _ON_THE_RANK.search(test := ast.unparse(block.test)):
            return ast.unparse(statement), f"if {test}:"
    return None
