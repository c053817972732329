"""What the trials add to a finding, and the failures that no rule explains."""

from collections.abc import Iterator

from msgspec.structs import replace

from ..backends.rdma import active_ports
from ..base.text import listed
from ..model import codes
from ..model.findings import Finding, Fix
from ..model.machine import Machine
from ..model.trial import Trial, TrialStage
from ..trial.failures import blames_the_gpu, errors_in, first_in_trouble
from .reinstall import install_fix
from .situation import Situation

_DOING: dict[TrialStage, str] = {
    "start": "while starting",
    "store": "in init_process_group, while connecting to the store",
    "init": "in init_process_group, while connecting to the other ranks",
    "barrier": "in the first barrier",
    "all-reduce": "in the all-reduce",
    "ddp-step": "in the DDP step",
}
_LAYER_ADVICE = {
    "cuda": "CUDA itself fails, before any network is used. Check the driver with nvidia-smi.",
    "nccl-local": "NCCL fails inside one machine, so the network is not the cause.",
    "gloo": "Gloo fails between the machines. A job that uses only NCCL may still train.",
    "nccl": "CUDA works on every machine, so read the lines from NCCL's log.",
}
_ABOUT_SHARED_MEMORY = (codes.SHARED_MEMORY_FULL, codes.NCCL_SHM_BROKEN)


def what_happened(s: Situation, trial: Trial) -> Iterator[str]:
    for lane in sorted(trial.lanes, key=lambda lane: lane.state != "failed"):
        rank = "a rank" if lane.rank is None else f"rank {lane.rank}"
        who = f"{trial.title}: {rank} on {s.label(lane.machine)}"
        if lane.state == "failed":
            yield f"{who} failed {_DOING[lane.stage]}: {_gist(lane.error)}"
        elif lane.state == "stalled":
            yield f"{who} stalled {_DOING[lane.stage]}."


def recognised(s: Situation, trial: Trial) -> list[Finding]:
    """The causes that the ranks' own errors name, once for each machine."""
    found: dict[tuple[str, int], Finding] = {}
    for error in errors_in(trial):
        index = error.lane.machine
        summary = f'"{trial.title}" failed on {s.label(index)}. {error.summary}'
        evidence = [error.line, *facts_about(error.code, s.machines[index])]
        evidence += [
            f'"{other.title}" failed too.'
            for other in s.evidence.trials
            if other.remedy and other.rung == trial.rung
        ]
        finding = s.finding(error.code, index, summary, evidence, Fix(error.fix))
        found.setdefault((error.code, index), finding)
    return list(found.values())


def facts_about(code: str, machine: Machine) -> Iterator[str]:
    if code in _ABOUT_SHARED_MEMORY and machine.shared_memory_mb is not None:
        yield f"/dev/shm on {machine.label} has {machine.shared_memory_mb} MB free."
    if code in (codes.MEMLOCK_TOO_LOW, codes.NCCL_IB_BROKEN):
        limit = "any amount of" if machine.memlock_kb is None else f"{machine.memlock_kb} kB of"
        ports = listed(port.device for port in active_ports(machine)) or "none"
        yield f"{machine.label} may lock {limit} memory. Its active RDMA ports: {ports}."
    for gpu in machine.gpus if code == codes.GPU_OUT_OF_MEMORY else ():
        if gpu.used_mb is not None:
            yield f"Before the test, {gpu.used_mb} of {gpu.memory_mb} MB of {gpu.name} were in use."


def unexplained(s: Situation, trial: Trial) -> Finding:
    first = first_in_trouble(trial)
    evidence = list(what_happened(s, trial))[:8]
    summary = f'The test "{trial.title}" failed, and unhang does not know why.'
    if first:
        verb = "failed" if first.state == "failed" else "stalled"
        summary += f" Rank {first.rank} on {s.label(first.machine)} {verb} at {first.stage}."
        evidence += [*first.notes, *([first.error] if _gist(first.error) != first.error else [])]
        evidence += [f"Its stack:\n{first.stack.rstrip()}"] if first.stack else []
    advice = _LAYER_ADVICE.get(trial.rung or "", "")
    if trial.rung == "gloo-cuda" or (trial.rung and first and first.stage == "store"):
        advice = "The ranks did not meet, so the GPUs were not tested. Run the checkup again."
    if trial.kind == "as-is" and s.planned_trial and s.planned_trial.state == "passed":
        advice = "The launch script passed, so start the job with that."
    fix = Fix(advice or "Please send report.json with a bug report, so that a rule can be added.")
    machine = first.machine if first and first.state == "failed" else None
    if blames_the_gpu(trial):
        summary = "Gloo trains with CPU tensors, but fails with CUDA tensors."
        fix = install_fix(s, index := first.machine if first else 0)
        fix = replace(fix, summary=f"Some builds of torch have this fault. {fix.summary}")
        return s.finding(codes.GPU_ERROR, index, summary, evidence, fix)
    return s.finding(codes.UNEXPLAINED_FAILURE, machine, summary, evidence, fix)


def _gist(error: str) -> str:
    lines = [line.strip() for line in error.splitlines() if line.strip()]
    if crashes := [line for line in lines if line.startswith("Fatal Python error")]:
        return crashes[0][:300]
    is_traceback = any(line.startswith("Traceback") for line in lines)
    return (lines[-1 if is_traceback else 0] if lines else "")[:300]
