"""Whether every rank looks for the store where rank 0 opens it."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from ...backends import GLOO
from ...backends.gloo import gloo_interfaces
from ...backends.nccl import nccl_setting
from ...base.addresses import is_loopback
from ...base.text import listed
from ...model import codes
from ...model.findings import Finding, Fix, Severity
from ...model.machine import Machine
from ...model.variables import DEBUG_LEVELS, RENDEZVOUS
from ...plan.as_is import DEFAULT_PORT, number
from ...systems.traits import TRAITS
from ..rule import rule
from ..situation import Situation


@rule()
def unreadable_values(s: Situation) -> Iterator[Finding]:
    for index, machine in enumerate(s.machines):
        for name in ("MASTER_PORT",) if s.alone else ("MASTER_PORT", "WORLD_SIZE", "RANK"):
            if name in machine.variables and number(machine, name) is None:
                wanted = "a port from 1 to 65535" if name == "MASTER_PORT" else "a usable number"
                summary = f"{name} on {machine.label} is not {wanted}."
                evidence = [f"Its value is {machine.variables[name]!r}."]
                fix = s.set_variable(index, name, _proper(s, index)[name])
                yield s.finding(codes.SETTING_INVALID, index, summary, evidence, fix)


def _proper(s: Situation, index: int) -> dict[str, int]:
    return {
        "MASTER_PORT": s.port or s.port_preferences[0],
        "WORLD_SIZE": sum(s.procs),
        "RANK": s.first_rank(index),
    }


@rule(certain=True, suspect=True)
def windows_line_ends(s: Situation) -> Iterator[Finding]:
    """Python reads a number in spite of a carriage return, so some such files do no harm."""
    for index, machine in enumerate(s.machines):
        if not (found := machine.line_ends):
            continue
        severity: Severity = "info"
        effect = "Do not load it with `source`."
        if found.break_script:
            severity, effect = "error", "So the shell cannot run it as it is written."
        elif names := found.variables:
            is_fatal = any(name.endswith(("_ADDR", "_IFNAME")) for name in names)
            severity = "error" if is_fatal else "warning"
            effect = f"So the shell puts a carriage return in {listed(names)}."
        files = listed(PurePosixPath(file).name for file in found.files)
        summary = f"On {machine.label}, {files} has Windows line ends (CRLF). {effect}"
        evidence = ["sh and bash take the carriage return as a part of the line's last word."]
        change = TRAITS[machine.system].command("sed", "-i", r"s/\r$//", *found.files)
        fix = Fix("Save it with Unix line ends (LF).", (change,))
        yield s.finding(codes.WINDOWS_LINE_ENDS, index, summary, evidence, fix, severity)


@rule()
def debug_level(s: Situation) -> Iterator[Finding]:
    name = "TORCH_DISTRIBUTED_DEBUG"
    for index, machine in enumerate(s.machines):
        if (value := machine.variables.get(name, "OFF")).upper() not in DEBUG_LEVELS:
            summary = f"{name} on {machine.label} has a value that makes the import of torch fail."
            evidence = [f"It is {value!r}, and must be {listed(DEBUG_LEVELS, 'or')}."]
            yield s.finding(
                codes.SETTING_INVALID, index, summary, evidence, s.set_variable(index, name, None)
            )


@rule()
def master_address(s: Situation) -> Iterator[Finding]:
    master = s.master_as_is
    for index, machine in enumerate(s.machines if s.complete and not s.alone else ()):
        lookup = machine.master_name
        if lookup is None or not lookup.finished:
            continue
        if any(_leads_to_master(s, index, address) for address in lookup.addresses):
            continue
        if s.network.probed and not s.path:
            continue  # no address of the master would be right, and another finding says why
        start = f'MASTER_ADDR on {machine.label} is "{lookup.name}"'
        code, evidence = (
            codes.MASTER_ADDR_WRONG,
            [f"{s.label(master)} runs rank 0, so it has the store."],
        )
        if lookup.addresses and lookup.addresses != (lookup.name,):
            evidence.append(f"On {machine.label}, it resolves to {listed(lookup.addresses)}.")
        address = next(iter(lookup.addresses), "")
        owners = [n for n in s.others(master) if s.machines[n].adapter_of(address)]
        if not address:
            summary = f"{start}, which is neither an address nor a name that resolves there."
            evidence.append(f"Looking it up failed: {lookup.error}.")
        elif is_loopback(address):
            code = codes.MASTER_ADDR_LOOPBACK
            summary = f"{start}, so it looks for the store on itself instead of {s.label(master)}."
        elif s.is_masters(address):
            summary = f"{start}, an address of {s.label(master)} that it cannot reach."
            evidence.append(s.network.why_dead(index, master, address))
        elif owners:
            summary = f"{start}, the address of {s.label(owners[0])} and not of {s.label(master)}."
        else:
            summary = f"{start}, which is not an address of {s.label(master)}."
            evidence += s.network.account(s.network.probes(index, master, address, "master")[:1])
        fix = Fix(f"Set MASTER_ADDR to {s.label(master)}'s address.")
        if endpoint := s.good_endpoint(master):
            fix = s.set_variable(index, "MASTER_ADDR", endpoint.address)
        yield s.finding(code, index, summary, evidence, fix)


def _leads_to_master(s: Situation, index: int, address: str) -> bool:
    master = s.master_as_is
    if index == master:
        forwarded = any(_leads_to_master(s, other, address) for other in s.others(master))
        return is_loopback(address) or s.is_masters(address) or forwarded
    if any(probe.outcome == "open" for probe in s.network.probes(index, master, address)):
        return True
    return s.is_masters(address) and s.network.reach(index, master, address) != "dead"


@rule()
def c10d_names(s: Situation) -> Iterator[Finding]:
    """This rendezvous goes by host names, whatever address its endpoint has."""
    if not s.complete or s.alone or not (endpoint := s.good_endpoint(s.master_as_is)):
        return
    flags = f"--master-addr {endpoint.address} --master-port {s.port or DEFAULT_PORT}"
    ranks = listed(f"{slot.node_rank} on {s.label(n)}" for n, slot in enumerate(s.slots))
    fix = Fix(f"Give torchrun {flags} in place of its --rdzv flags, and --node-rank {ranks}.")
    for index, summary, evidence in (*_store_unopened(s), *_master_unknown(s)):
        yield s.finding(codes.C10D_NAME_WRONG, index, summary, [evidence], fix)


def _store_unopened(s: Situation) -> Iterator[tuple[int, str, str]]:
    machine = s.machines[s.master_as_is]
    endpoint, own = machine.master_name, machine.own_name
    if not (
        machine.c10d and endpoint and own.finished and any(map(s.is_masters, endpoint.addresses))
    ):
        return  # where the endpoint is wrong, another finding says so
    opens, why = machine.c10d.is_host, "--rdzv-conf tells it not to, with is_host."
    if opens is None:
        opens = endpoint.name == machine.name or bool({*endpoint.addresses} & {*own.addresses})
        opens |= any(map(is_loopback, endpoint.addresses))
        resolved = listed(own.addresses) or "nothing"
        why = f"It does not know itself as {endpoint.name}: its host name resolves to {resolved}."
    if not opens:
        summary = f"torchrun on {machine.label} would not open the store of its c10d rendezvous."
        yield s.master_as_is, summary, why


def _master_unknown(s: Situation) -> Iterator[tuple[int, str, str]]:
    first, master = min(enumerate(s.machines), key=lambda pair: pair[1].c10d_address)
    for index, machine in enumerate(s.machines):
        if not (lookup := machine.c10d_master) or not lookup.finished:
            continue
        own = (a for a in lookup.addresses if master.adapter_of(a) and not is_loopback(a))
        reached = any(s.network.reach(index, first, address) != "dead" for address in own)
        if not (lookup.addresses if index == first else reached):
            summary = (
                f"torchrun's c10d rendezvous would send the ranks on {machine.label} to "
                f'"{lookup.name}", which does not lead to {master.label} there.'
            )
            yield index, summary, f"It resolves to {listed(lookup.addresses) or 'nothing'}."


@rule()
def master_ports_agree(s: Situation) -> Iterator[Finding]:
    master = s.master_as_is
    port = s.slots[master].port or _proper(s, master)["MASTER_PORT"]
    for index in s.others(master) if s.complete else ():
        if (own := s.slots[index].port) and own != port:
            summary = (
                f"{s.label(index)} looks for the store on port {own}, "
                f"but {s.label(master)} {'opens' if s.slots[master].port else 'should open'} it "
                f"on port {port}."
            )
            evidence = [_port_setting(s, master), _port_setting(s, index)]
            fix = s.set_variable(index, "MASTER_PORT", s.port or port)
            yield s.finding(codes.MASTER_PORT_MISMATCH, index, summary, evidence, fix)


def _port_setting(s: Situation, index: int) -> str:
    value = s.machines[index].variables.get("MASTER_PORT")
    return f"MASTER_PORT on {s.label(index)} is {value or f'unset, so {s.slots[index].port}'}."


@rule()
def master_port_free(s: Situation) -> Iterator[Finding]:
    master, as_is = s.master_as_is, s.slots[s.master_as_is].port
    for port in dict.fromkeys([as_is, s.port_preferences[0]]):
        if not (busy := s.busy(master, port)):
            continue
        holder = f"{busy.program} (process {busy.pid})" if busy.pid else "another program"
        summary = f"On {s.label(master)}, {holder} already uses port {port}."
        evidence = [f"Binding port {port} failed: the address is in use."]
        if busy.reserved:
            summary = f"{s.label(master)} does not let this user listen on port {port}."
            evidence = ["Ports below 1024, and ranges that Hyper-V reserves, are refused."]
        elif not busy.pid:
            evidence.append("The program belongs to another user, or does not listen on it.")
        spare = s.port or next(iter(s.free_ports(master)), DEFAULT_PORT + 100)
        advice = f"Set MASTER_PORT to {spare} on every machine"
        advice += "." if busy.reserved else ", or stop that program if it is an old job."
        fix = s.set_variable(master, "MASTER_PORT", spare, advice)
        severity: Severity = "error" if port == as_is else "warning"
        yield s.finding(codes.MASTER_PORT_BUSY, master, summary, evidence, fix, severity)


@rule(suspect=True)
def settings_agree(s: Situation) -> Iterator[Finding]:
    meshes = {len(gloo_interfaces(machine)) or 1 for machine in s.machines}
    uneven = ["GLOO_SOCKET_IFNAME"] if s.uses(GLOO) and len(meshes) > 1 else []
    for name in (*s.disagreements, *uneven):
        what = "names unequal numbers of adapters" if name in uneven else "is not the same"
        yield s.finding(
            codes.SETTING_MISMATCH,
            None,
            f"{name} {what} on the machines, so their ranks do not work together.",
            [f"On {m.label} it is {nccl_setting(m, name) or 'unset'}." for m in s.machines],
            Fix(f"Give {name} the same value on every machine, or unset it everywhere."),
            "error" if name == "TORCH_DISTRIBUTED_DEBUG" or s.uses(GLOO) else "warning",
        )


@rule(suspect=True)
def leftovers(s: Situation) -> Iterator[Finding]:
    for index, machine in enumerate(s.machines):
        transport = TRAITS[machine.system].gloo_transport
        harmless = {
            "GLOO_DEVICE_TRANSPORT": (transport, f"this torch has only the {transport} transport"),
            "TORCHELASTIC_USE_AGENT_STORE": (
                "False",
                "without torchrun, no process opens the store",
            ),
            "NCCL_COMM_ID": ("", "it overrides the address that NCCL connects to"),
        }
        fatal = {
            "GLOO_DEVICE_TRANSPORT": s.uses(GLOO) and not _is_optional_transport(machine),
            "TORCHELASTIC_USE_AGENT_STORE": index == s.master_as_is
            and machine.variables.get("TORCHELASTIC_USE_AGENT_STORE") == "True",
        }
        for name, (fine, why) in harmless.items():
            if (value := machine.variables.get(name, fine)) != fine:
                summary = f"{name} is set on {machine.label}, and {why}."
                fix = s.set_variable(index, name, None)
                evidence = [f"Its value is {value!r}."]
                severity: Severity = "error" if fatal.get(name) else "warning"
                yield s.finding(codes.SETTING_INVALID, index, summary, evidence, fix, severity)


def _is_optional_transport(machine: Machine) -> bool:
    """Some builds for Linux have these."""
    return machine.variables.get("GLOO_DEVICE_TRANSPORT") in ("TCP_TLS", "IBVERBS")


@rule()
def unset_values(s: Situation) -> Iterator[Finding]:
    for index, machine in enumerate(s.machines if s.complete and not s.alone else ()):
        if unset := [name for name in RENDEZVOUS if name not in machine.variables]:
            yield s.finding(
                codes.SETTINGS_UNSET,
                index,
                f"{listed(unset)} {'is' if len(unset) == 1 else 'are'} not set on {machine.label}, "
                "so the test used the values that a launcher would set.",
                ["Plain python fails without them. torchrun and the launch script set them."],
                Fix("Start the job with the launch script."),
                "info",
            )
