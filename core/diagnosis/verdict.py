"""Runs the rules, weighs their findings against the trials, and puts causes first."""

from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from ..backends import GLOO
from ..model import codes
from ..model.catalogue import entry_for
from ..model.causes import urgency
from ..model.evidence import Check
from ..model.findings import SEVERITIES, Finding, Fix
from ..model.trial import LOCAL_RUNGS, OPTIONAL_RUNG, Trial
from ..systems.traits import TRAITS
from ..trial.failures import blames_the_gpu, first_in_trouble
from . import trials
from .rule import Rule
from .rules import (
    builds,
    containers,
    engines,
    firewalls,
    gpus,
    interfaces,
    links,
    names,
    nccl,
    ranks,
    rdma,
    rendezvous,
    software,
    speed,
    unpaired,
)
from .situation import Situation

_SUBJECTS = (
    unpaired,
    containers,
    software,
    builds,
    gpus,
    nccl,
    ranks,
    rendezvous,
    interfaces,
    names,
    engines,
    firewalls,
    links,
    rdma,
    speed,
)
RULES = tuple(r for subject in _SUBJECTS for r in vars(subject).values() if isinstance(r, Rule))

_IN_THE_WAY = (codes.DATA_PORTS_BLOCKED, codes.NAT)
"""As warnings, these are suspects whichever rule gave them."""
_OF_THE_BACKEND = (codes.DATA_PORTS_BLOCKED, codes.INTERFACE_UNREACHABLE)
"""They matter only once the ranks have met at the store."""
_OF_GLOO = (
    *(codes.HOSTNAME_LOOPBACK, codes.HOSTNAME_UNRESOLVED, codes.HOSTNAME_WRONG_ADDRESS),
    *(codes.INTERFACE_MISSING, codes.INTERFACE_UNREACHABLE),
)
_PLAN_AVOIDS = (codes.SETTING_INVALID, codes.SETTING_MISMATCH, codes.INTERFACE_UNREACHABLE)


@dataclass(frozen=True)
class Diagnosis:
    findings: tuple[Finding, ...] = ()
    crashes: tuple[Check, ...] = ()


def diagnose(s: Situation) -> Diagnosis:
    found: list[tuple[Rule, Finding]] = []
    crashes = []
    for rule in (rule for rule in RULES if rule.backend in (None, s.backend)):
        try:
            found += [(rule, finding) for finding in rule.check(s)]
        except Exception as error:
            crashes.append(Check(f"rule {rule.check.__name__}", "crashed", f"{error!r:.300}"))
    found += [(firewalls.blocked_ports, cured) for cured in _cured(s, [f for _, f in found])]
    findings = _weigh(s, _fold(found))
    findings.sort(key=lambda finding: _met_first(s, finding))
    as_is = s.evidence.trial("as-is")
    if (
        as_is
        and as_is.state == "failed"
        and findings
        and findings[0].code != codes.UNEXPLAINED_FAILURE
    ):
        seen, place = list(trials.what_happened(s, as_is))[:4], _place_of_cause(findings, as_is)
        evidence = tuple(dict.fromkeys([*findings[place].evidence, *seen]))
        findings[place] = replace(findings[place], evidence=evidence)
    return Diagnosis(tuple(sorted(findings, key=urgency)), tuple(crashes))


def _place_of_cause(findings: list[Finding], failed: Trial) -> int:
    """Ranks that have not met at the store were not stopped by the backend's address."""
    lane = first_in_trouble(failed)
    not_reached = (*_OF_GLOO, *_OF_THE_BACKEND) if lane and lane.stage == "store" else ()
    errors = (n for n, finding in enumerate(findings) if finding.severity == "error")
    return next((n for n in errors if findings[n].code not in not_reached), 0)


def _met_first(s: Situation, finding: Finding) -> tuple[int, bool, bool]:
    """For sorting. The first finding is the one that stopped the current settings."""
    entry = entry_for(finding.code)
    can_wait = bool(s.obstacle) and entry.script_cures
    return SEVERITIES.index(finding.severity), not entry.comes_first, can_wait


def _cured(s: Situation, present: list[Finding]) -> Iterator[Finding]:
    """A firewall that has been opened since is still why the current settings failed."""
    if not (before := s.evidence.before):
        return
    then = Situation(replace(s.evidence, probes=before.probes, readings=before.readings))
    still = {finding.machine_index for finding in present if finding.code in firewalls.CODES}
    for finding in firewalls.blocked_ports.check(then):
        if finding.machine_index not in still:
            opened = "The ports have been opened."
            if finding.fix.undo:
                opened += " The undo commands work only if you used the commands that unhang gave."
            yield replace(
                finding,
                severity="error" if finding.severity == "error" else "info",
                summary=f"This is fixed now. Before: {finding.summary}",
                cured=True,
                fix=Fix(opened, (), finding.fix.undo),
            )


def _fold(found: list[tuple[Rule, Finding]]) -> list[tuple[Rule, Finding]]:
    kept = dict(enumerate(found))
    for number, (rule, symptom) in enumerate(found):
        follows = () if rule.independent else entry_for(symptom.code).follows
        for place, (cause_rule, cause) in kept.items():
            machines = {cause.machine_index, symptom.machine_index}
            related = len(machines - {None}) < 2 or symptom.code == codes.RANK_MISSING
            as_grave = SEVERITIES.index(cause.severity) <= SEVERITIES.index(symptom.severity)
            if cause.code in follows and related and as_grave:
                kept[place] = (
                    cause_rule,
                    replace(cause, symptoms=(*cause.symptoms, symptom.summary)),
                )
                del kept[number]
                break
    return list(kept.values())


def _weigh(s: Situation, found: list[tuple[Rule, Finding]]) -> list[Finding]:
    """Real torch has the last word, over a rule that expected otherwise."""
    if s.passed_as_is:
        found = [(rule, f if rule.certain or _untried(s, f) else _tempered(f)) for rule, f in found]
    findings = [finding for _, finding in found]
    explained = any(f.severity == "error" and not _untried(s, f) for f in findings)
    for failed in _unexplained_trials(s, explained):
        causes = trials.recognised(s, failed)
        if not _stops_the_job(s, failed):
            causes = causes or [trials.unexplained(s, failed)]
            findings += [replace(cause, severity="warning") for cause in causes]
            continue
        local = [cause for cause in causes if entry_for(cause.code).subject == "software"]
        suspects = [] if local else [f for rule, f in found if _could_cause(rule, f, failed)]
        findings = [replace(f, severity="error") if f in suspects else f for f in findings]
        findings += [] if suspects else local or causes or [trials.unexplained(s, failed)]
    return findings


def _untried(s: Situation, finding: Finding) -> bool:
    """Whether it is about something that a model server uses, and the test job does not."""
    of_gloo = finding.code in _OF_GLOO and bool(s.servers) and not s.uses(GLOO)
    return of_gloo or finding.code == codes.ENGINE_ADDRESS_UNREACHABLE


def _stops_the_job(s: Situation, failed: Trial) -> bool:
    if blames_the_gpu(failed):  # Where there is no NCCL, that is how GPUs train.
        return not TRAITS[s.machines[0].system].has_nccl
    return not s.passed_as_is and failed.rung != OPTIONAL_RUNG


def _could_cause(rule: Rule, finding: Finding, failed: Trial) -> bool:
    """Whether the test got as far as the part that this warning is about."""
    if finding.severity != "warning" or not (rule.suspect or finding.code in _IN_THE_WAY):
        return False
    if failed.kind != "as-is" and finding.code in _PLAN_AVOIDS and not rule.outlasts_plan:
        return False
    stage = lane.stage if (lane := first_in_trouble(failed)) else "start"
    if failed.rung in LOCAL_RUNGS or blames_the_gpu(failed):
        return rule.outlasts_plan and stage != "start"
    if failed.rung and finding.code == codes.BACKEND_UNAVAILABLE:
        return False
    if stage == "start" and failed.kind != "planned":  # whose launchers connect in this stage
        return False
    return stage not in ("start", "store") or finding.code not in _OF_THE_BACKEND


def _tempered(finding: Finding) -> Finding:
    if finding.severity != "error":
        return finding
    luck = "The test with your current settings passed, so this does not stop the job today."
    return replace(finding, severity="warning", evidence=(*finding.evidence, luck))


def _unexplained_trials(s: Situation, explained: bool) -> list[Trial]:
    """The plan fixes what the rules know, so any failure of the plan's is unexplained."""
    remedied = {trial.rung for trial in s.evidence.trials if trial.state == "passed"}
    rungs = [t for t in s.evidence.trials if t.rung and t.rung not in remedied and not t.remedy]
    given_up = (t for t in s.evidence.trials if t.kind == "planned" and t.final)
    script = next(given_up, s.planned_trial)
    failed = [trial for trial in (*rungs, script) if trial and trial.state == "failed"]
    as_is = s.evidence.trial("as-is")
    if explained or any(_stops_the_job(s, trial) for trial in failed):
        return failed
    return [as_is, *failed] if as_is and as_is.state == "failed" else failed
