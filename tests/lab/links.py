"""Links that connect and still do harm, and an interpreter for tests that need no trial."""

import subprocess
import venv

from tests.lab.firewalls import require
from tests.lab.hosts import PYTHON, wait_for

_ALL_REDUCE_SECONDS = """
import time, torch, torch.distributed as dist
began = time.monotonic()
dist.init_process_group("gloo")
dist.barrier()
started = time.monotonic()
for _ in range(60):
    dist.all_reduce(torch.ones(4000))
print(started - began, time.monotonic() - started)
"""


def without_torch(folder):
    venv.create(folder / "bare", symlinks=True)
    return folder / "bare/bin/python"


def shape(hosts, rate, interface="eth0"):
    for host in hosts:
        host.sh(f"tc qdisc replace dev {interface} root tbf rate {rate} burst 256k latency 20ms")


def drop(host, hook, match):
    chain = f"type filter hook {hook} priority 0; {match} counter drop;"
    host.sh(f"nft 'table inet bad {{ chain on_{hook} {{ {chain} }}; }}'")


def send_single_packets(*hosts, interface="eth0"):
    """A veth hands over many packets as one, which no real cable does."""
    for host in hosts:
        host.sh(f"ip link set dev {interface} gso_max_segs 1")


def dead_name_server(host):
    drop(host, "input", "udp dport 53")
    (host.folder / "resolv.conf").write_text("nameserver 127.0.0.1\noptions timeout:2 attempts:1\n")


def behind_nat(lab, outer, name):
    """A host that reaches the outer one's networks through user-space NAT, as WSL2 does."""
    require("slirp4netns")
    inner = lab.host(name)
    command = [
        "slirp4netns",
        "--configure",
        "--netns-type=path",
        f"/proc/{inner.pid}/ns/net",
        "eth0",
    ]
    lab.helpers.append(
        subprocess.Popen(
            ["nsenter", "-t", str(outer.pid), "-n", *command],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
    )
    wait_for(lambda: "default" in inner.sh("ip route"))
    inner.address = "10.0.2.100"
    return inner


def torch_timings(*hosts):
    """Seconds that plain torch spends on starting up, and on sixty small all-reduces."""
    jobs = [host.start(PYTHON, "-c", _ALL_REDUCE_SECONDS) for host in hosts]
    return tuple(map(float, [job.wait() for job in jobs][-1].stdout.split()))
