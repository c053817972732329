"""From a diagnosis to the verdict, the list of checks, and the report."""

from collections.abc import Iterator

from ..backends import BACKENDS, GLOO, BackendTraits
from ..backends.gpus import has_gpu
from ..base.text import counted, listed
from ..launch.scripts import script_to_validate
from ..model import codes
from ..model.evidence import AS_IS_CHECK, Check, Evidence
from ..model.report import MachineSummary, Report, Verdict
from ..model.trial import Trial
from ..plan.engines import own_address
from ..trial.failures import blames_the_gpu
from . import transport
from .rules import unpaired
from .situation import Situation
from .verdict import Diagnosis, diagnose

_NAMED_MACHINES = 4
_NAMED_PYTHONS = 2
_LOSSES = (codes.RDMA_UNUSED, codes.CABLE_UNUSED, codes.SLOW_LINK)


def conclude(command: str, evidence: Evidence, interruption: str | None = None) -> Report:
    """`interruption` says why the checkup ended before its verdict."""
    if not evidence.machines:
        return Report(command=command, verdict="unfinished", summary=interruption or "")
    s = Situation(evidence)
    diagnosis = diagnose(s)
    verdict, summary = ("unfinished", interruption) if interruption else _verdict(s, diagnosis)
    if verdict == "unfinished" and not summary.endswith(tested := _what_was_tested(s)):
        summary += tested
    if verdict in ("works", "fixed"):
        trial = evidence.trial("as-is") if verdict == "works" else s.planned_trial
        summary = " ".join(
            filter(None, [summary, transport.description(s, trial), _loss(diagnosis)])
        )
    validated = not interruption and _passed(s.planned_trial)
    return Report(
        command=command,
        verdict=verdict,  # type: ignore[arg-type]
        summary=summary,
        machines=tuple(
            MachineSummary(m.name, m.system, m.torch.version if m.torch else "") for m in s.machines
        ),
        findings=diagnosis.findings,
        validated=script_to_validate(s.machines[0].system) if validated else None,
        checks=(*_checks(s, diagnosis), *evidence.crashes, *diagnosis.crashes),
        plan=s.plan,
        evidence=evidence,
    )


def _loss(diagnosis: Diagnosis) -> str:
    """What the job loses in speed belongs in its verdict."""
    warnings = (finding for finding in diagnosis.findings if finding.severity == "warning")
    return next((finding.summary for finding in warnings if finding.code in _LOSSES), "")


def _passed(trial: Trial | None) -> bool:
    return trial is not None and trial.state == "passed"


def _tried(s: Situation, backend: BackendTraits) -> str:
    few = len(s.machines) <= _NAMED_MACHINES
    names = listed(m.label for m in s.machines) if few else f"all {len(s.machines)} machines"
    return f"on {names}, with {_set_up(s, backend)}"


def _set_up(s: Situation, backend: BackendTraits) -> str:
    """The backend, the device and the interpreter."""
    device = "GPU" if backend.uses_gpus else "CPU"
    if any(trial.rung == "gloo-cuda" and _passed(trial) for trial in s.evidence.trials):
        device = "CPU and the GPU"
    pythons = list(dict.fromkeys(machine.where_python for machine in s.machines))
    if len(pythons) > _NAMED_PYTHONS:
        pythons[1:] = [f"{len(pythons) - 1} other interpreters"]
    return f"{backend.title} on the {device}, using {listed(pythons)}"


def _servers(s: Situation) -> str:
    return listed(engine.title for engine in s.servers)


def _what_was_tested(s: Situation) -> str:
    ran = (trial for trial in s.evidence.trials if trial.state in ("passed", "failed"))
    return f" Tested: {_set_up(s, BACKENDS[first.backend])}." if (first := next(ran, None)) else ""


def _verdict(s: Situation, diagnosis: Diagnosis) -> tuple[Verdict, str]:
    where = _tried(s, s.backend)
    errors = [finding for finding in diagnosis.findings if finding.severity == "error"]
    if s.evidence.unpaired:
        if unpaired.is_obstructed(s) or any(reading.blockers for reading in s.evidence.readings):
            if len(s.machines) > 1 and not s.complete:
                return (
                    "blocked",
                    f"{counted(s.evidence.waiting_for, 'machine')} could not be reached.",
                )
            return "blocked", "The machines cannot reach each other."
        return "unfinished", " ".join(
            [
                f"The machines did not pair within {s.evidence.unpaired.waited:.0f} s.",
                *s.evidence.unpaired.notes[:1],
            ]
        )
    if s.passed_as_is and not errors:
        return "works", f"Your current settings work: a test job has just trained {where}."
    if errors and (s.obstacle or any(map(blames_the_gpu, s.evidence.trials))):
        summary = "Your job cannot train on the GPUs until you fix the cause."
        if not _passed(s.planned_trial):
            return "blocked", summary + _what_was_tested(s)
        return "blocked", (
            f"{summary} The launch script is only a slower way: it has just trained "
            f"{_tried(s, GLOO)}."
        )
    if _passed(s.planned_trial):
        was = "Your current settings fail. The launch script fixes them: it"
        if s.passed_as_is and s.servers:
            was = (
                f"Your current settings can train, but {_servers(s)} would not start with them. "
                "The launch script fixes them: it"
            )
        if errors and all(error.cured for error in errors):
            was = "A firewall blocked the job, and is open now. The launch script"
        return "fixed", f"{was} has just trained {where}."
    failed = any(trial.state == "failed" and trial.kind != "as-is" for trial in s.evidence.trials)
    if errors and (not s.plan or (failed and (s.planned_trial or s.backend.uses_gpus))):
        return (
            "blocked",
            f"{_servers(s) if s.passed_as_is and s.servers else 'Training'} cannot start until "
            "you fix the cause. A launch script cannot fix it." + _what_was_tested(s),
        )
    if s.plan and s.evidence.trial("planned") and not s.planned_trial:
        return "unfinished", "The plan has changed, and its script has not been tested."
    return "unfinished", "The checkup ended before it had a result."


def _checks(s: Situation, diagnosis: Diagnosis) -> Iterator[Check]:
    if not s.alone:
        yield Check("pairing", "failed" if s.evidence.unpaired else "passed")
    if s.alone or not s.network.probed:
        reason = "There is only one machine." if s.alone else "The checkup ended before this."
        yield Check("network", "not-checked", reason)
    else:
        yield from _network_checks(s)
        yield from _engine_checks(s, diagnosis)
    if blind := [m.label for m in s.machines if m.torch and m.torch.hip and not has_gpu(m)]:
        reason = f"The ROCm torch on {listed(blind)} sees no GPU. unhang cannot read AMD's driver."
        yield Check("AMD GPUs", "not-checked", reason)
    yield _trial_check(AS_IS_CHECK, s.evidence.trial("as-is"))
    yield from (_trial_check(trial.title, trial) for trial in s.evidence.trials if trial.rung)
    yield _trial_check("launch script", s.planned_trial)
    if used := transport.description(s, s.planned_trial):
        yield Check("transport", "passed", used)


def _network_checks(s: Situation) -> Iterator[Check]:
    is_open = s.path is not None and s.path.state == "open"
    yield Check("ports", "passed" if is_open else "failed", s.path.note if s.path else "")
    qualities = s.network.qualities(s.path.endpoints) if s.path else []
    answers = {
        "packet size": [not q.mtu_limit for q in qualities if q.latency_ms],
        "packet loss": [not q.lossy for q in qualities if q.resent is not None],
        "throughput": [True for q in qualities if q.mbps is not None],
    }
    for name, results in answers.items():
        if results:
            yield Check(name, "passed" if all(results) else "failed")
        else:
            yield Check(name, "not-checked", "It could not be measured on this path.")


def _engine_checks(s: Situation, diagnosis: Diagnosis) -> Iterator[Check]:
    if not s.servers:
        return
    name = f"the address of {_servers(s)}"
    if blind := [m.label for m in s.machines if not all(own_address(e, m) for e in s.servers)]:
        yield Check(name, "not-checked", f"The routes of {listed(blind)} could not be read.")
    else:
        errors = {finding.code for finding in diagnosis.findings if finding.severity == "error"}
        yield Check(name, "failed" if codes.ENGINE_ADDRESS_UNREACHABLE in errors else "passed")
    yield Check(f"a start of {_servers(s)}", "not-checked", "A checkup loads no model.")


def _trial_check(name: str, trial: Trial | None) -> Check:
    if trial is None or trial.state == "running":
        return Check(name, "not-checked", "It was not finished." if trial else "It was not run.")
    return Check(name, trial.state, trial.reason)
