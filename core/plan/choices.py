"""Turns an edited variable into a change of the plan, or says why it cannot be one."""

import re

import msgspec

from ..agent.engines import ADDRESS_VARIABLES
from ..backends import gpus
from ..backends.nccl import file_settings
from ..base.addresses import canonical, parse_ip
from ..base.errors import BadInput
from ..base.text import listed
from ..model.evidence import Evidence
from ..model.machine import Machine
from ..model.plan import Choices, NetworkPath, Plan, endpoint_at
from ..model.variables import DEBUG_LEVELS, HIDING, MAX_VALUE_LENGTH, TUNING
from .adapter_names import named_adapter
from .layout import JobLayout
from .paths import find_paths

_SWITCH = (r"[01]", "0 or 1")
_FORMS = {
    "USE_LIBUV": _SWITCH,
    "TORCH_GLOO_LAZY_INIT": _SWITCH,
    "NCCL_IB_DISABLE": _SWITCH,
    "NCCL_P2P_DISABLE": _SWITCH,
    "NCCL_SHM_DISABLE": _SWITCH,
    "NCCL_NVLS_ENABLE": (r"[012]", "0, 1 or 2"),
    "NCCL_CUMEM_ENABLE": _SWITCH,
    "NCCL_CUMEM_HOST_ENABLE": _SWITCH,
    "NCCL_IB_GID_INDEX": (r"-1|[0-9]{1,3}", "a number"),
    "NCCL_BUFFSIZE": (r"[0-9]{1,12}", "a number of bytes"),
    "CUDA_DEVICE_ORDER": (r"FASTEST_FIRST|PCI_BUS_ID", "FASTEST_FIRST or PCI_BUS_ID"),
    "TORCH_DISTRIBUTED_DEBUG": ("(?i)" + "|".join(DEBUG_LEVELS), listed(DEBUG_LEVELS, "or")),
    "NCCL_DEBUG": (r"(?i)VERSION|WARN|INFO|TRACE", "VERSION, WARN, INFO or TRACE"),
    **dict.fromkeys(HIDING, (r"[\w-]+(,[\w-]+)*", "a list of GPUs, such as 0,1")),
}
_DERIVED = ("WORLD_SIZE", "NCCL_SOCKET_FAMILY", "TORCHELASTIC_USE_AGENT_STORE")


def editable(name: str) -> bool:
    return name in ("MASTER_ADDR", "MASTER_PORT", "RANK", *TUNING) and name not in _DERIVED


def edit(
    evidence: Evidence, plan: Plan, choices: Choices, machine: int, name: str, text: str
) -> Choices:
    value = text.strip().strip("\"'")
    layout = JobLayout(msgspec.structs.replace(evidence, choices=choices))
    change = msgspec.structs.replace
    if not editable(name):
        raise BadInput(f"{name} follows from the rest of the plan.")
    if len(value) > MAX_VALUE_LENGTH or not value.isprintable():
        raise BadInput(f"A value is one line of at most {MAX_VALUE_LENGTH} characters.")
    if name == "MASTER_PORT":
        return change(choices, port=_port(layout, value))
    if name == "RANK":
        return change(choices, master=_master(layout, plan, machine, value))
    if name == "MASTER_ADDR":
        return _master_at(layout, choices, value)
    if name in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"):
        adapter = named_adapter(layout.machines[machine], value.removeprefix("="))
        return change(choices, path=_path_through(layout, machine, adapter.name).endpoints)
    if name in ADDRESS_VARIABLES:
        return change(choices, path=_path_at(layout, machine, value).endpoints)
    pattern, description = _FORMS.get(name, (".*", ""))
    if value and not re.fullmatch(pattern, value):
        raise BadInput(f"{name} takes {description}.")
    own = {**choices.variables.get(machine, {}), name: value}
    _check_effect(layout, layout.machines[machine], name, own)
    return change(choices, variables={**choices.variables, machine: own})


def _check_effect(layout: JobLayout, machine: Machine, name: str, own: dict[str, str]) -> None:
    if not layout.backend.uses_gpus:
        return
    if not own[name] and name in file_settings(machine):
        raise BadInput(
            f"nccl.conf on {machine.label} sets {name}, so clearing it has no effect. "
            "Give it a value, or remove that line."
        )
    if name in HIDING and (cards := gpus.installed(machine)) and not gpus.selected(machine, own):
        have = listed(f"{number} ({gpu.name})" for number, gpu in enumerate(cards))
        raise BadInput(f"That leaves no GPU. {machine.label} has {have}.")


def _port(layout: JobLayout, value: str) -> int:
    if not re.fullmatch(r"[0-9]{4,5}", value) or not 1024 <= int(value) <= 65535:
        raise BadInput("The port is a number from 1024 to 65535.")
    if busy := layout.busy(layout.master, int(value)):
        holder = busy.program or "another program"
        raise BadInput(f"{holder} holds port {value} on {layout.machines[layout.master].label}.")
    return int(value)


def _master(layout: JobLayout, plan: Plan, machine: int, value: str) -> int:
    if value == "0":
        return machine
    if value == str(plan.nodes[machine].first_rank):
        return layout.master
    raise BadInput(
        "Ranks follow the order of the machines. Give 0 to the one that should be the master."
    )


def _master_at(layout: JobLayout, choices: Choices, value: str) -> Choices:
    if parse_ip(value) is None:
        raise BadInput("Give an IP address, such as 192.168.1.10. A name can resolve differently.")
    for index, machine in enumerate(layout.machines):
        if endpoint_at(machine, canonical(value)).interface:
            path = _path_at(layout, index, value)
            return msgspec.structs.replace(choices, master=index, path=path.endpoints)
    raise BadInput(
        f"{value} is not an address of {listed((m.label for m in layout.machines), 'or')}."
    )


def _path_at(layout: JobLayout, index: int, value: str) -> NetworkPath:
    machine = layout.machines[index]
    if not (interface := endpoint_at(machine, canonical(value)).interface):
        raise BadInput(f"Give one of the IP addresses of {machine.label}.")
    path = _path_through(layout, index, interface)
    if path.endpoints[index].address != canonical(value):
        raise BadInput(f"On {interface}, the job uses {path.endpoints[index].address}.")
    return path


def _path_through(layout: JobLayout, machine: int, interface: str) -> NetworkPath:
    through = [p for p in find_paths(layout) if p.endpoints[machine].interface == interface]
    if not through:
        raise BadInput(f"{interface} does not lead to the other machines.")
    if not through[0].usable:
        raise BadInput(f"{interface} cannot be used. {through[0].note}")
    return through[0]
