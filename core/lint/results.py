"""Gathers the mistakes of all files into one report."""

from typing import NamedTuple

from ..base.errors import BadInput
from ..base.text import counted
from ..model import codes
from ..model.findings import SEVERITIES, Finding, Fix, Severity
from ..model.report import Report
from . import knowledge
from .rules.mistake import Mistake
from .source.project import Project
from .source.script import Script

_MAX_QUOTED = 20


class _Place(NamedTuple):
    file: str
    line: int
    code: str


class _Harmless(NamedTuple):
    """A mistake that matters only with a set-up of which there is no sign."""

    setting: str
    location: str
    text: str


class Results:
    """Holds no syntax tree."""

    def __init__(self, project: Project) -> None:
        self.problems: list[BadInput] = []
        self.distributed = False
        """Some file has to do with distributed jobs."""
        self._project = project
        self._findings: dict[_Place, Finding] = {}
        self._harmless: dict[_Place, _Harmless] = {}

    def refuse(self, file: str, problem: BadInput) -> None:
        self.problems.append(problem)
        self._not_checked(file, "warning", str(problem))

    def followed_less(self, script: Script) -> None:
        summary = f"{script.name} leads to too much code, so not all its imports were followed."
        self._not_checked(script.name, "info", summary)

    def _not_checked(self, file: str, severity: Severity, summary: str) -> None:
        self._findings[_Place(file, 1, codes.NOT_CHECKED)] = Finding(
            codes.NOT_CHECKED, severity, None, summary, (), Fix(""), location=f"{file}:1"
        )

    def add(self, script: Script, mistakes: list[Mistake]) -> None:
        """A line that is reached in several ways is reported once, at its worst."""
        for mistake in sorted(mistakes, key=lambda mistake: bool(mistake.only_if)):
            line, code = mistake.line, mistake.code
            kind = codes.COLLECTIVE_MISMATCH if code == codes.BARRIER_SKIPPED else code
            place = _Place(line.script.name, line.number, kind)
            known = self._findings.get(place)
            if not self._is_likely(script, mistake):
                self._harmless[place] = _Harmless(mistake.only_if, line.location, line.text[:200])
            elif not known or (mistake.certain and known.severity != "error"):
                self._findings[place] = mistake.finding()

    def _is_likely(self, script: Script, mistake: Mistake) -> bool:
        setting = knowledge.known().settings.get(mistake.only_if)
        if not (setting and setting.seen):
            return True
        scripts = {script, mistake.line.script, *(line.script for line in mistake.also if line)}
        if any(script.shows(setting.seen) for script in scripts):
            return True
        return self._project.shows(script, setting)

    def report(self, checked: int, imported: int, ending: str) -> Report:
        turn = {file: n for n, file in enumerate(dict.fromkeys(p.file for p in self._findings))}
        places = sorted(
            self._findings,
            key=lambda p: (turn[p.file], SEVERITIES.index(self._findings[p].severity), p),
        )
        findings = [self._findings[place] for place in places]
        files = counted(checked, "file")
        if imported:
            files += f" and {counted(imported, 'imported file')}"
        summary = self._summary(findings, files)
        if self.problems:
            summary += f" {counted(len(self.problems), 'file')} could not be checked."
        return Report(command="lint", summary=summary + ending, findings=(*findings, *self._note()))

    def _summary(self, findings: list[Finding], files: str) -> str:
        errors = sum(finding.severity == "error" for finding in findings)
        warned = sum(finding.code != codes.NOT_CHECKED for finding in findings) - errors
        if errors or warned:
            return f"Found {counted(errors, 'error')} and {counted(warned, 'warning')} in {files}."
        if not self.distributed:
            return (
                f"Found no use of torch.distributed or a known framework in {files}, so there was "
                "nothing to check. If another framework starts the job, run it under "
                "`unhang watch`."
            )
        return (
            f"Found no known mistake in {files}. Source alone cannot show that a job works; "
            "`unhang watch` follows a real run."
        )

    def _note(self) -> list[Finding]:
        lines = [v for place, v in sorted(self._harmless.items()) if place not in self._findings]
        if not lines:
            return []
        settings = knowledge.known().settings
        set_ups = "; or if ".join(dict.fromkeys(settings[line.setting].text for line in lines))
        quoted = [f"{line.location}: {line.text}" for line in lines]
        if len(quoted) > _MAX_QUOTED:
            quoted[_MAX_QUOTED - 1 :] = [f"{len(quoted) - _MAX_QUOTED + 1} more lines"]
        summary = (
            f"{counted(len(lines), 'line')} could hang if {set_ups}. "
            "The project shows no sign of that."
        )
        fix = Fix("With such a set-up, let every rank make these calls. Otherwise, do nothing.")
        code, first = codes.DEPENDS_ON_SETUP, lines[0].location
        return [Finding(code, "info", None, summary, tuple(quoted), fix, location=first)]
