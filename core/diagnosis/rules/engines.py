"""The address that a model server or Ray gives to the other machines. No test job uses it."""

from collections.abc import Iterator

from ...agent.engines import Engine
from ...base.addresses import is_loopback, parse_ip
from ...base.text import listed
from ...model import codes
from ...model.findings import Finding, Fix, Severity
from ...model.machine import NO_ROUTE
from ...plan.engines import OwnAddress, own_address
from ..rule import rule
from ..situation import Situation
from .interfaces import adapters_of
from .names import dead_ends


@rule(certain=True)
def engine_address(s: Situation) -> Iterator[Finding]:
    for engine in s.engines if s.network.probed else ():
        # Ray's workers take the address that leads to the head, which is the right one.
        for index in range(len(s.machines)) if engine.address_variable else [s.master]:
            own = own_address(engine, s.machines[index])
            if own and (trouble := _trouble(s, index, own)):
                yield _finding(s, engine, index, own, *trouble)


def _trouble(s: Situation, index: int, own: OwnAddress) -> tuple[str, list[str]] | None:
    """What is wrong with the address, to follow it in a sentence, and the evidence."""
    machine, address = s.machines[index], own.address
    if parse_ip(address) is None:
        if address == machine.name and machine.own_name.addresses:
            return _trouble(s, index, own._replace(address=machine.own_name.addresses[0]))
        return "which is not an IP address", [adapters_of(machine)]
    if is_loopback(address):
        return "where each finds only itself", []
    if not machine.adapter_of(address):
        owners = [s.label(n) for n in s.others(index) if s.machines[n].adapter_of(address)]
        whose = f"belongs to {listed(owners)}" if owners else f"{machine.label} does not have"
        return f"which {whose}", [adapters_of(machine)]
    dead = dead_ends(s, index, address)
    return ("which they cannot reach", dead) if dead else None


def _finding(
    s: Situation, engine: Engine, index: int, own: OwnAddress, wrong: str, evidence: list[str]
) -> Finding:
    label, good = s.label(index), s.good_endpoint(index)
    summary = (
        f"{engine.title} on {label} would tell the other machines to connect to {own.address}, "
        f"{wrong}. {_origin(s, engine, index, own)}"
    )
    right = good.address if good else f"the address at which the others reach {label}"
    if not engine.address_variable:
        fix = Fix(f"If you use {engine.title}, start it with {engine.address_flag} {right}.")
    elif good:
        fix = s.set_variable(index, engine.address_variable, good.address)
    else:
        fix = Fix(f"Set {engine.address_variable} to {right}.")
    # Many packages bring Ray with them, and its flag cannot be seen before it starts.
    severity: Severity = "error" if engine.address_variable else "warning"
    return s.finding(codes.ENGINE_ADDRESS_UNREACHABLE, index, summary, evidence, fix, severity)


def _origin(s: Situation, engine: Engine, index: int, own: OwnAddress) -> str:
    machine = s.machines[index]
    if own.variable:
        return f"That address comes from {own.variable}."
    unset = f"Without {engine.address_variable or engine.address_flag}"
    if machine.default_source == NO_ROUTE:
        return f"{unset} it goes by the default route, and {machine.label} has none."
    adapter = machine.adapter_of(own.address)
    where = f", which is on {adapter.name}" if adapter else ""
    return f"{unset} it goes by the default route{where}."


@rule()
def engine_versions(s: Situation) -> Iterator[Finding]:
    for engine in s.engines:
        versions = [machine.engines.versions.get(engine.package) for machine in s.machines]
        if len({version and version.partition("+")[0] for version in versions}) > 1:
            evidence = [
                f"{machine.label} has {f'version {version}' if version else 'none'} "
                f"in {machine.where_python}."
                for machine, version in zip(s.machines, versions, strict=True)
            ]
            summary = f"The machines do not have the same version of {engine.title}."
            fix = Fix(f"Install the same version of {engine.package} on every machine.")
            yield s.finding(codes.ENGINE_VERSION_MISMATCH, None, summary, evidence, fix, "warning")
