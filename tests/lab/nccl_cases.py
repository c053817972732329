"""Generated machines and settings, for comparing unhang with the real libnccl.

As a program in a lab host, it prints for each case where NCCL listened, what unhang found by
asking it, and what unhang's model predicts.
"""

import asyncio
import ctypes
import json
import os
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from msgspec import convert
from msgspec.structs import replace

from unhang.core.backends import NCCL
from unhang.core.backends.nccl import nccl_setting, release_of
from unhang.core.machine.adapters import read_adapters
from unhang.core.machine.gpus import nccl_file_settings
from unhang.core.machine.variables import collect
from unhang.core.model.machine import Lookup, Machine, Torch
from unhang.core.model.variables import OF_NCCL
from unhang.core.systems.workers import Python
from unhang.core.trial.libnccl import ask_libnccl

NAMES = ("eth0", "eth01", "enp5s0", "wlp2s0", "ib0", "docker0", "virbr0", "br-5f", "local0", "wg0")
PATTERNS = (
    "{}",
    "={}",
    "^{}",
    "^={},lo",
    "{},lo",
    "{}:1",
    "={}:1",
    "e",
    "en,eth",
    "^docker,lo",
    "",
)


def _make_adapters(chance):
    """Some have no link, some are down, and some have an alias or only IPv6."""
    names = chance.sample(NAMES, chance.randint(1, 5))
    lines = []
    for number, name in enumerate(names, 1):
        lines += [f"link add {name} type veth peer name far{number}"]
        lines += [f"link set far{number} addrgenmode none"]
        if chance.random() < 0.8:
            lines += [f"addr add 10.{number}.0.1/24 dev {name}"]
            alias = f"addr add 10.{number}.1.1/24 dev {name} label {name}:1"
            lines += [alias] * (chance.random() < 0.3)
        lines += [f"link set {name} up"] * (chance.random() < 0.9)
        lines += [f"link set far{number} up"] * (chance.random() < 0.7)
        lines += [f"addr add fd0{number}::1/64 dev {name}"] * (chance.random() < 0.5)
    return names, lines


def _make_settings(chance, names, folder):
    def setting():
        return chance.choice(
            [
                *[("NCCL_SOCKET_IFNAME", chance.choice(PATTERNS).format(chance.choice(names)))] * 4,
                ("NCCL_SOCKET_FAMILY", chance.choice(["AF_INET", "AF_INET6", "inet"])),
                ("NCCL_COMM_ID", chance.choice(["10.1.0.9:5000", "10.2.1.9:50", "[fd01::9]:5000"])),
            ]
        )

    for name in (*OF_NCCL, "NCCL_CONF_FILE"):
        os.environ.pop(name, None)
    os.environ.update(setting() for _ in range(chance.randint(0, 2)))
    for file in (folder / ".nccl.conf", folder / "named.conf", Path.home() / ".nccl.conf"):
        ending = chance.choice(["\n", "\n", "\r\n"])
        lines = ("=".join(setting()) + ending for _ in range(chance.choice([0, 0, 1, 2])))
        file.write_bytes("".join(lines).encode())
    if chance.random() < 0.3:
        os.environ["NCCL_CONF_FILE"] = str(folder / "named.conf")


def _listened(library, log):
    """Read in another way than unhang reads it: from the socket, where NCCL opens one."""
    if os.fork() == 0:
        os.environ.update(NCCL_DEBUG="INFO", NCCL_DEBUG_FILE=str(log))
        library.ncclGetUniqueId(ctypes.create_string_buffer(128))
        sockets = subprocess.check_output(["ss", "-Hltn"], text=True).split()
        logged = re.findall(r"Bootstrap ?: Using \S*?:(1[\d.]{6,}|f[de][\da-f:]+)", log.read_text())
        found = [sockets[3].rpartition(":")[0]] if sockets else logged
        log.write_text(re.sub(r"[\[\]]|%.*", "", "".join(found)))
        os._exit(0)
    os.wait()
    return log.read_text() or None


def _first(machine):
    return next((endpoint.address for endpoint in NCCL.endpoints(machine)), None)


def main(path, seed, count, folder):
    chance, library = random.Random(seed), ctypes.CDLL(path)
    scratch, names = Path(tempfile.mkdtemp(dir=folder)), []
    for number in range(count):
        if number % 5 == 0:
            gone = [f"link del {name}" for name in names]
            names, lines = _make_adapters(chance)
            subprocess.run(["ip", "-b", "-"], input="\n".join(gone + lines), text=True, check=True)
            subprocess.run(["ip", "link"], capture_output=True)  # asking settles the links' states
        _make_settings(chance, names, folder)
        variables = collect()
        told = convert(
            asyncio.run(ask_libnccl(Python(sys.executable), path, variables, scratch)), Torch
        )
        modelled = Torch(nccl=told.nccl, nccl_files=nccl_file_settings(release_of(told.nccl)))
        machine = Machine("a", "a", "linux", read_adapters(), Lookup("a", ()), (1, 1), "")
        machine = replace(machine, variables=variables)
        case = {
            "real": _listened(library, scratch / "real.log"),
            "asked": _first(replace(machine, torch=told)) if told.nccl_pick else "no answer",
            "model": _first(replace(machine, torch=modelled)),
            "comm id": nccl_setting(replace(machine, torch=told), "NCCL_COMM_ID"),
            "files agree": told.nccl_files == modelled.nccl_files,
            "set-up": [told.nccl, variables, told.nccl_files, lines],
        }
        print(json.dumps(case))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), Path(sys.argv[4]))
