"""Releases of torch and NCCL that are known to fail on GPUs."""

from collections.abc import Iterator

from ...backends import GLOO, NCCL
from ...model import codes
from ...model.findings import Finding, Fix
from ...signatures.known_faults import known_faults
from ..known_builds import known_fault
from ..reinstall import install_fix
from ..rule import rule
from ..situation import Situation


@rule(GLOO, suspect=True, outlasts_plan=True)
def gloo_with_cuda_tensors(s: Situation) -> Iterator[Finding]:
    """It becomes an error when the test with CUDA tensors fails, and goes when that passes."""
    if any((t.rung, t.state) == ("gloo-cuda", "passed") for t in s.evidence.trials):
        return
    for index, machine in enumerate(s.machines):
        if machine.torch and machine.torch.gpus and (bad := known_fault(machine, "gloo-cuda")):
            summary = (
                f"The torch on {machine.label}, {machine.torch.version}, is known to crash when "
                "gloo trains on a GPU."
            )
            evidence, fix = [bad.evidence], install_fix(s, index)
            yield s.finding(codes.BACKEND_UNAVAILABLE, index, summary, evidence, fix, "warning")


@rule(NCCL, outlasts_plan=True)
def nccl_with_these_cards(s: Situation) -> Iterator[Finding]:
    """A short test does not overrule it: some of these faults need large tensors, or time."""
    faults = [fault for fault in known_faults().values() if fault.library == "NCCL"]
    for index, machine in enumerate(s.machines):
        if not (torch := machine.torch) or (len(s.machines) == 1 and len(torch.gpus) < 2):
            continue
        for fault in (fault for fault in faults if fault.is_in(torch.nccl)):
            if gpu := next((g for g in torch.gpus if fault.affects(g.name + g.architecture)), None):
                summary = f"NCCL {torch.nccl} on {machine.label} has a known fault with {gpu.name}."
                evidence, fix = [fault.evidence], Fix(fault.cure)
                yield s.finding(codes.LIBRARY_FAULT, index, summary, evidence, fix, "warning")
