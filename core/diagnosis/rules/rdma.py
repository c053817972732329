"""InfiniBand and RoCE: ports that NCCL takes and should not, and those that it leaves unused."""

from collections.abc import Iterator

from ...backends import NCCL, rdma
from ...backends.nccl import file_settings, nccl_setting
from ...base.text import listed, rate
from ...model import codes
from ...model.findings import Finding, Fix, Severity
from ...model.machine import IN_A_CONTAINER, Machine, RdmaPort, adapter_towards
from ...model.trial import Trial
from ...plan.remedies import REMEDIES
from ...systems.traits import TRAITS
from ...trial.failures import errors_in
from .. import transport
from ..container_faults import LITTLE_LOCKED_MEMORY_KB
from ..rule import rule
from ..situation import Situation


def _machines(s: Situation) -> list[tuple[int, Machine]]:
    return list(enumerate(s.machines)) if s.network.probed and not s.obstacle else []


def _taken(machine: Machine) -> list[RdmaPort]:
    """With the current settings."""
    ports = [] if rdma.turned_off_by(machine) else rdma.selected_ports(machine)
    return [port for port in ports if port.can_open]


def _how_grave(s: Situation, index: int) -> Severity:
    """For a fault in a machine's RDMA, which is harmless while NCCL does not use it."""
    trial = s.evidence.trial("as-is") or Trial("as-is", "", NCCL.name)
    if any(error.code == codes.NCCL_IB_BROKEN for error in errors_in(trial)):
        return "error"
    on_tcp = {lane.network for lane in trial.lanes if lane.machine == index} == {transport.TCP}
    return "info" if on_tcp or not _taken(s.machines[index]) else "error"


def _described(machine: Machine, port: RdmaPort) -> str:
    adapter = machine.adapter(port.adapter)
    own = next((a for a in adapter.addresses if ":" not in a.ip), None) if adapter else None
    address = f"{own.ip}/{own.prefix}" if own else "no IPv4 address"
    facts = [port.adapter, address] if adapter else ["no adapter"]
    return f"{port.device} ({', '.join(facts) if port.active else 'no link'})"


def _ports_of_all(s: Situation) -> Iterator[str]:
    for machine in s.machines:
        ports = listed(_described(machine, port) for port in machine.rdma[:8])
        yield f"{machine.label} has {ports or 'no RDMA port'}."


def _unset(s: Situation, index: int, name: str) -> Fix:
    if name in file_settings(s.machines[index]):
        return Fix(f"Remove the line with {name} from ~/.nccl.conf and /etc/nccl.conf.")
    return s.set_variable(index, name, None)


@rule(NCCL)
def stray_ports(s: Situation) -> Iterator[Finding]:
    for index, machine in _machines(s):
        connected, severity = s.rdma.connected(index), _how_grave(s, index)
        if severity == "info" and not connected:
            continue
        stray = [port for port in rdma.selected_ports(machine) if port not in connected]
        adapters = [a for port in connected if (a := machine.adapter(port.adapter))]
        sharing = [
            port
            for port in stray
            if (adapter := machine.adapter(port.adapter)) and adapter.usual_address
            if ":" not in adapter.usual_address and adapter_towards(adapter.usual_address, adapters)
        ]
        fix = s.set_variable(index, "NCCL_IB_DISABLE", 1, "Set NCCL_IB_DISABLE=1 on every machine.")
        if wanted := s.rdma.wanted(index):
            fix = s.set_variable(index, "NCCL_IB_HCA", rdma.selector(wanted))
        for code, ports, fault, cure in (
            (
                codes.RDMA_SHARED_SUBNET,
                sharing,
                f"is in one subnet with {listed(a.name for a in adapters)}, so its packets can "
                "take the wrong adapter",
                "For the speed of both, give each adapter a subnet of its own.",
            ),
            (
                codes.RDMA_PORT_STRAY,
                [port for port in stray if port not in sharing],
                "leads to no RDMA port of the other machines",
                "If it should lead there, check its cable, and give both ends addresses in a "
                "subnet of their own.",
            ),
        ):
            for port in ports[:4]:
                summary = (
                    f"NCCL takes every active RDMA port. On {machine.label}, {port.device} {fault}."
                )
                both = Fix(f"{fix.summary} {cure}", fix.commands, fix.undo)
                yield s.finding(code, index, summary, _ports_of_all(s), both, severity)


@rule(NCCL)
def stale_gid_index(s: Situation) -> Iterator[Finding]:
    for index, machine in _machines(s):
        value = nccl_setting(machine, "NCCL_IB_GID_INDEX").strip()
        ports = s.rdma.wanted(index)
        if stale := [port for port in ports if rdma.lacks_gid(port, value)]:
            summary = (
                f"NCCL_IB_GID_INDEX on {machine.label} is {value}, which is not the RoCE v2 "
                f"address of {listed(port.device for port in stale)}."
            )
            evidence = [f"{port.device} has that address at {port.gid_index}." for port in stale]
            fix = _unset(s, index, "NCCL_IB_GID_INDEX")
            if not rdma.finds_gid_index(machine):
                fix = s.set_variable(index, "NCCL_IB_GID_INDEX", stale[0].gid_index)
            yield s.finding(
                codes.RDMA_GID_STALE, index, summary, evidence, fix, _how_grave(s, index)
            )


@rule(NCCL, suspect=True)
def unequal_mtus(s: Situation) -> Iterator[Finding]:
    named = set()
    for source, port, target, peer, _ in s.rdma.links if _machines(s) else ():
        machine = s.machines[source]
        own, other = machine.adapter(port.adapter), s.machines[target].adapter(peer.adapter)
        if own and other and own.mtu < other.mtu and (source, own.name) not in named:
            named.add((source, own.name))
            summary = (
                f"{own.name} on {machine.label} has an MTU of {own.mtu}, and {other.name} on "
                f"{s.label(target)} has {other.mtu}. RDMA is then slower, or loses large packets."
            )
            set_mtu, address = TRAITS[machine.system].set_mtu, own.usual_address or ""
            fix = Fix(
                "Give both ends, and any switch between them, one MTU. This lasts until a reboot.",
                (set_mtu(machine, own.name, address, other.mtu),),
                (set_mtu(machine, own.name, address, own.mtu),),
            )
            yield s.finding(codes.MTU_MISMATCH, source, summary, _ports_of_all(s), fix, "warning")


@rule(NCCL)
def little_locked_memory(s: Situation) -> Iterator[Finding]:
    """A test that has failed on this has a finding of its own."""
    errors = (error for trial in s.evidence.trials for error in errors_in(trial))
    failed = {error.lane.machine for error in errors if error.code == codes.MEMLOCK_TOO_LOW}
    for index, machine in _machines(s):
        limit = machine.memlock_kb
        if limit is not None and limit < LITTLE_LOCKED_MEMORY_KB and index not in failed:
            summary = f"{machine.label} may lock only {limit} kB of memory, and RDMA needs more."
            fix = Fix(
                "Start the container with --ulimit memlock=-1."
                if machine.container or machine.enclosure in IN_A_CONTAINER
                else 'Add "* - memlock unlimited" to /etc/security/limits.conf, and log in again.'
            )
            evidence = [f"ulimit -l gives {limit}."]
            if all(map(s.rdma.connected, range(len(s.machines)))):
                yield s.finding(codes.MEMLOCK_TOO_LOW, index, summary, evidence, fix, "warning")


@rule(NCCL)
def no_link(s: Situation) -> Iterator[Finding]:
    for index, machine in _machines(s) if all(m.rdma for m in s.machines) else ():
        if not rdma.active_ports(machine):
            summary = f"The job cannot use RDMA: no RDMA port of {machine.label} has a link."
            fix = Fix(
                "If there is a cable, check both ends, and bring the adapter up with ip link."
            )
            yield s.finding(codes.RDMA_UNUSED, index, summary, _ports_of_all(s), fix, "info")


@rule(NCCL)
def rdma_unused(s: Situation) -> Iterator[Finding]:
    if not _machines(s) or not all(map(rdma.active_ports, s.machines)):
        return
    speed = transport.rdma_rating(s)
    link = f"RDMA link of {rate(speed)}" if speed else "RDMA link"
    script, as_is = s.planned_trial, s.evidence.trial("as-is")
    told = {t.title: transport.description(s, t) for t in filter(None, (as_is, script))}
    evidence = [f"{title}: {text}" for title, text in told.items() if text]
    evidence += [*_ports_of_all(s), *transport.perftest_results(s)]
    causes = list(_against_the_script(s))
    who, trial = ("The job", script) if causes else ("With your current settings, the job", as_is)
    for index, loss, cause, fix in causes or _against_current_settings(s):
        carried = f", and carried {rate(trial.mbps)}" if trial and trial.mbps else ""
        summary = f"{who} {loss} its {link}{carried}. {cause}"
        yield s.finding(codes.RDMA_UNUSED, index, summary, evidence, fix, "warning")


_Cause = tuple[int | None, str, str, Fix]
_ON_TCP = "uses TCP instead of"


def _against_the_script(s: Situation) -> Iterator[_Cause]:
    script = s.planned_trial or Trial("planned", "", NCCL.name)
    given_up = [
        name
        for trial in s.evidence.trials
        for name in (trial.remedies if trial.state == "passed" else ())
        if name in REMEDIES and REMEDIES[name].gives_up_rdma
    ]
    causes = [lack for index in range(len(s.machines)) if (lack := _lacking(s, index))]
    if not all(map(s.rdma.connected, range(len(s.machines)))):
        if given_up or transport.TCP in script.networks:
            advice = "If a cable joins them, give both ends addresses in a subnet of their own."
            yield None, _ON_TCP, "The RDMA ports do not reach each other.", Fix(advice)
    elif causes:
        yield from causes
    elif given_up:
        cause = f"NCCL failed with RDMA, and passed only with {listed(given_up)} set."
        advice = "Check the cable, the addresses and the MTU, with ib_write_bw. Then test again."
        yield None, _ON_TCP, cause, Fix(advice)
    elif transport.TCP in script.networks:
        fix = Fix("Run the job with NCCL_DEBUG=INFO, and read the lines with NET/IB.")
        yield None, _ON_TCP, "NCCL did not take the ports.", fix


def _lacking(s: Situation, index: int) -> _Cause | None:
    machine = s.machines[index]
    if not any(port.can_open for port in rdma.active_ports(machine)):
        advice = "Load the module ib_uverbs, and install the package rdma-core."
        if machine.container or machine.enclosure in IN_A_CONTAINER:
            advice = "Start the container with --device /dev/infiniband --ulimit memlock=-1."
        return index, _ON_TCP, f"{machine.label} has no usable /dev/infiniband.", Fix(advice)
    lanes = (lane for trial in s.evidence.trials for lane in trial.lanes if lane.machine == index)
    if any(note.startswith("Failed to open libibverbs") for lane in lanes for note in lane.notes):
        fix = Fix("Install libibverbs. On Debian and Ubuntu: libibverbs1 and ibverbs-providers.")
        return index, _ON_TCP, f"NCCL on {machine.label} cannot load libibverbs.", fix
    return None


def _against_current_settings(s: Situation) -> Iterator[_Cause]:
    for index, machine in enumerate(s.machines if s.rdma.ready else ()):
        wanted, selected = s.rdma.wanted(index), rdma.selected_ports(machine)
        for name in rdma.turned_off_by(machine):
            yield (
                index,
                _ON_TCP,
                f"{name} on {machine.label} turns RDMA off.",
                _unset(s, index, name),
            )
        if left_out := [port.device for port in wanted if port not in selected]:
            cause = f"NCCL_IB_HCA on {machine.label} leaves out {listed(left_out)}."
            fix = s.set_variable(index, "NCCL_IB_HCA", rdma.selector(wanted))
            yield index, "uses only a part of" if selected else _ON_TCP, cause, fix
