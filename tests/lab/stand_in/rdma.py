"""Made-up RDMA ports, as Linux shows them. The names and tables are those of a DGX Spark."""

import ipaddress
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tests.lab.firewalls import require

HALVES = (("rocep1s0f0", "enp1s0f0np0"), ("roceP2p1s0f0", "enP2p1s0f0np0"))
OTHER_SOCKET = (("rocep1s0f1", "enp1s0f1np1"), ("roceP2p1s0f1", "enP2p1s0f1np1"))
_NONE, _LINK_LOCAL = "::", "fe80::4ebb:47ff:fe2a:1"


@dataclass(frozen=True)
class Port:
    device: str
    adapter: str
    address: str | None = None
    active: bool = True
    gid_index: int = 3
    gigabits: int = 200


def write_tree(root, ports, *, device_files=True):
    def write(path, text):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")

    for number, port in enumerate(ports):
        device = root / "sys/class/infiniband" / port.device
        (device / "device/net" / port.adapter).mkdir(parents=True)
        (device / f"device/infiniband_verbs/uverbs{number}").mkdir(parents=True)
        if device_files:
            write(root / f"dev/infiniband/uverbs{number}", "")
        folder = device / "ports/1"
        write(folder / "state", "4: ACTIVE" if port.active else "1: DOWN")
        write(folder / "link_layer", "Ethernet")
        write(folder / "rate", f"{port.gigabits} Gb/sec (2X NDR)")
        gids = dict.fromkeys(range(8), _NONE) | {0: _LINK_LOCAL, 1: _LINK_LOCAL}
        if port.address:
            gids |= dict.fromkeys((port.gid_index - 1, port.gid_index), f"::ffff:{port.address}")
        for index, gid in gids.items():
            write(folder / f"gids/{index}", ipaddress.ip_address(gid).packed.hex(":", 2))
            if gid != _NONE:
                version = "RoCE v2" if index in (1, port.gid_index) else "IB/RoCE v1"
                write(folder / f"gid_attrs/types/{index}", version)
                write(folder / f"gid_attrs/ndevs/{index}", port.adapter)


def plug_in(host, ports, *, device_files=True, verbs=False):
    """Call it after the host's adapters are made. With `verbs`, the real NCCL takes the ports."""
    root = host.folder / "rdma"
    write_tree(root, ports, device_files=device_files)
    (root / "dev/infiniband").mkdir(parents=True, exist_ok=True)
    host.sh(
        "cp -a /sys/class/net /run; mount -t tmpfs tmpfs /sys/class; cp -a /run/net /sys/class;"
        f"cp -a {root}/sys/class/infiniband /sys/class;"
        "mkdir /run/dev; mount -t tmpfs tmpfs /run/dev; mkdir /run/dev/shm /run/dev/infiniband;"
        "cp -a /dev/{null,zero,random,urandom,stdin,stdout,stderr,fd} /run/dev;"
        "mount --bind /dev/shm /run/dev/shm; mount --rbind /run/dev /dev;"
        f"mount --bind {root}/dev/infiniband /dev/infiniband"
    )
    if verbs:
        require("gcc")
        (root / "versions").write_text("IBVERBS_1.1 { global: *; };")
        build = ["gcc", "-shared", "-fPIC", f"-Wl,--version-script={root}/versions"]
        source = Path(__file__).with_name("verbs.c")
        subprocess.run([*build, "-o", root / "libibverbs.so.1", source], check=True)
        host.env["LD_LIBRARY_PATH"] = str(root)
