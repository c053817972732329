"""Gathers what can be known about this machine without torch."""

import asyncio
import shutil
import socket
from collections.abc import Mapping

import msgspec

from ..base.addresses import canonical, parse_ip
from ..base.tasks import in_thread
from ..base.text import printable
from ..model.machine import Lookup, Machine, Preferences, reachable_addresses
from ..systems.local import SYSTEM
from ..systems.traits import TRAITS
from . import gpus
from .adapters import network_tool, read_adapters
from .names import look_up, look_up_backwards
from .rdma import memlock_kb, rdma_ports


async def gather_facts(
    variables: Mapping[str, str], python: str, preferences: Preferences
) -> Machine:
    adapters, hostname = read_adapters(), socket.gethostname()
    first_address = next(iter(reachable_addresses(adapters)), "127.0.0.1")
    own_name, master_name, reverse, driver, ephemeral, enclosure = await asyncio.gather(
        look_up(hostname),
        _look_up_master(variables.get("MASTER_ADDR")),
        look_up_backwards(first_address),
        in_thread(gpus.read_driver),
        in_thread(SYSTEM.ephemeral_ports),
        in_thread(SYSTEM.enclosure),
    )
    name = printable(hostname)[:200]
    return Machine(
        name=name,
        label=name,
        system=SYSTEM.name,
        adapters=adapters,
        own_name=msgspec.structs.replace(own_name, name=name),
        reverse_lookup=reverse,
        ephemeral_ports=ephemeral,
        python=python,
        variables=dict(variables),
        master_name=master_name,
        enclosure=enclosure,
        gpus=driver.gpus,
        gpu_driver=driver.version,
        gpu_driver_error=driver.error,
        gpu_may_be_off=driver.may_be_off,
        nccl_files=gpus.nccl_file_settings() if TRAITS[SYSTEM.name].has_nccl else {},
        shared_memory_mb=gpus.shared_memory_mb(),
        default_source=await in_thread(SYSTEM.default_source),
        memlock_kb=memlock_kb(),
        rdma=rdma_ports(adapters),
        has_perftest=shutil.which("ib_write_bw") is not None,
        network_tool=network_tool(),
        sudo=shutil.which("sudo") is not None,
        preferences=preferences,
    )


async def _look_up_master(name: str | None) -> Lookup | None:
    if name is None:
        return None
    return Lookup(name, (canonical(name),)) if parse_ip(name) else await look_up(name)
