"""Chooses the files to check, and applies the rules to each."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from ..base.errors import BadInput
from ..model.report import Report
from . import knowledge
from .results import Results
from .rules import devices, ranks, rendezvous
from .rules.collectives import check_collectives
from .rules.mistake import Mistake
from .rules.startup import startups
from .simulation.pytorch import WORTH_FOLLOWING
from .simulation.runs import simulate
from .simulation.shared import Follows, Simulation, TooComplex
from .source.project import Project
from .source.reading import not_read, scripts_in
from .source.script import Script

MAX_SCRIPTS = 5000
MAX_STEPS = 500_000
"""For one script and all its ranks: a few seconds' work."""
_DEPTHS: tuple[Follows, ...] = ("all", "functions", "nothing")
_RULES = (*ranks.RULES, *rendezvous.RULES, *devices.RULES)
_DISTRIBUTED = re.compile(
    r"distributed\b(?<!\wdistributed)(?! under| on an| in the| with this)"
    r"|DistributedDataParallel|init_process_group"
)
"""Not the word in a licence."""


def lint_files(paths: Sequence[Path]) -> Report:
    """Check scripts, notebooks and those in folders, and the project's files that they lead to."""
    found = [scripts_in(path, MAX_SCRIPTS) for path in paths]
    files = [file for scripts, _ in found for file in scripts]
    files = list({os.path.realpath(file): file for file in files}.values())
    if len(files) > MAX_SCRIPTS:
        raise BadInput(f"There are more than {MAX_SCRIPTS} Python files, which is the limit.")
    project, named = Project(paths, files), set(paths)
    results = Results(project)
    imported: dict[Path, None] = {}
    for file in files:
        imported |= dict.fromkeys(_check_file(file, project, results, named=file in named))
    if len(results.problems) == len(files):
        raise results.problems[0] if files else BadInput("Name at least one script.")
    checked = len(files) - len(results.problems)
    further = [file for file in imported if project.outline(file).concerns_ranks]
    further = [file for file in (*further, *project.unreadable) if not project.is_listed(file)]
    for file in further:
        _check_file(project.shown(file), project, results, named=False)
    skipped = [folder for _, folders in found for folder in folders if folder not in named]
    further_checked = sum(file not in project.unreadable for file in further)
    return results.report(checked, further_checked, not_read(skipped))


def _check_file(file: Path, project: Project, results: Results, *, named: bool) -> list[Path]:
    """Returns the files into which it was followed."""
    try:
        script = project.read(file)
        framework = knowledge.uses_framework(script)
        distributed = framework or bool(_DISTRIBUTED.search(script.source))
        # In a library, nearly every file uses a class that has some method which waits.
        about_ranks = project.outline(script.path).concerns_ranks
        deep = named or script.is_program or about_ranks
        worth = distributed and (about_ranks or WORTH_FOLLOWING.search(script.source))
        used = project.used_by(script)
        worth = worth or any(project.reaches(defined, "waits", classes=deep) for defined in used)
        results.distributed |= bool(distributed or worth)
        return _check_script(script, project, results, _DEPTHS[not deep :]) if worth else []
    except BadInput as problem:
        results.refuse(str(file), problem)
        return []


def _check_script(
    script: Script, project: Project, results: Results, depths: Sequence[Follows]
) -> list[Path]:
    """If it is too much with its imports, fewer of them are followed."""
    simulation = Simulation(script, project, MAX_STEPS, depths[0])
    try:
        results.add(script, _mistakes(simulation))
    except BadInput:
        if not simulation.imported:
            raise
        imported = _check_script(script, project, results, depths[1:])
        results.followed_less(script)
        return imported
    return list(simulation.imported)


def _mistakes(simulation: Simulation) -> list[Mistake]:
    script = simulation.script
    try:
        runs = list(simulate(simulation))
        starts = [start for run in runs for start in startups(run)]
        found = [mistake for start in starts for rule in _RULES for mistake in rule(start)]
        return [*found, *check_collectives(script, runs)]
    except RecursionError:
        raise BadInput(f"{script.name} is nested too deeply to be checked.") from None
    except TooComplex as limit:
        raise BadInput(f"{script.name} {limit}.") from None
