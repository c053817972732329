"""Builds of torch with a known fault. A test on the machine itself overrules the list."""

from ..base.text import numbers
from ..model.findings import Fix
from ..model.machine import Machine, Torch
from ..signatures.known_faults import KnownFault, known_faults
from .reinstall import install_torch, release_of


def known_fault(machine: Machine, name: str) -> KnownFault | None:
    fault = known_faults()[name]
    has_it = fault.system == machine.system and fault.is_in(release_of(machine.torch))
    return fault if has_it else None


def other_build(fault: KnownFault, machine: Machine) -> Fix:
    """The nearest CUDA build that is not newer, since the driver must support it."""
    own = machine.torch.cuda if machine.torch else ""
    usable = [cuda for cuda in fault.cuda if numbers(cuda) <= numbers(own)] or fault.cuda[:1]
    better = Torch(fault.instead, cuda=usable[-1] if own else "")
    return Fix(
        f"Install torch {fault.instead}, which does not have this fault, on every machine.",
        (install_torch(machine, better, better),),
        (install_torch(machine, machine.torch, machine.torch),),
    )
