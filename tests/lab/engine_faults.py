"""Faults staged on real vLLM and Ray, with what a checkup and `inspect` must say of each.

`python -m tests.lab.engine_faults NAME...` prints what they say, and records the engines' logs
and the evidence of `inspect`, for the quick tests.
"""

import contextlib
import json
import re
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tests.core.schema import valid
from tests.lab import engines
from tests.lab.engines import complete, serve_by_hand, start_ray
from tests.lab.hosts import scratch_lab, wait_for
from tests.lab.rows import checkup

LOGS = Path(__file__).parents[1] / "core/job/explain/engines"
SNAPSHOTS = Path(__file__).parents[1] / "core/job/rules/engines"
UNREACHABLE, LOST = "engine-address-unreachable", "server-machine-lost"
START_SECONDS = 500


@dataclass(frozen=True)
class Fault:
    stage: Callable
    checkup: set | None
    """None where the fault is in the command, or comes later."""


FAULTS = {}


def fault(*by_checkup, before=True):
    """The function sets the hosts up and yields. Then it starts the engine, and yields each
    moment's name, the programs, and the codes that `inspect` must give on alpha and on beta."""

    def register(stage):
        FAULTS[stage.__name__] = Fault(stage, set(by_checkup) if before else None)
        return stage

    return register


def codes(report):
    return {finding["code"] for finding in report["findings"] if finding["severity"] != "info"}


def inspected(host):
    return valid(host.unhang("inspect", "--json").wait().report)


def both(alpha, beta):
    return serve_by_hand(alpha, alpha), serve_by_hand(beta, alpha)


def until(programs, text, then=5):
    for program in programs:
        program.expect(text, START_SECONDS)
    time.sleep(then)


def wifi(host, number):
    """A network that leads to a router, and no further."""
    host.idle_adapter("wlan0", f"10.9.{number}.5/24")
    host.sh(f"ip neigh add 10.9.{number}.1 lladdr 02:00:00:00:00:01 dev wlan0")
    host.sh(f"ip route add default via 10.9.{number}.1")


@fault(UNREACHABLE)
def head_address(alpha, beta):
    alpha.idle_adapter("wlan0", "10.9.0.5/24")
    alpha.env["VLLM_HOST_IP"] = "10.9.0.5"
    yield
    until(programs := both(alpha, beta), "distributed_init_method", then=10)
    yield "head-address", programs, {UNREACHABLE}, {"server-stalled"}


@fault(UNREACHABLE)
def worker_on_wifi(alpha, beta):
    wifi(alpha, 0)
    wifi(beta, 1)
    del beta.env["VLLM_HOST_IP"]
    yield
    programs = both(alpha, beta)
    until(programs[:1], "Loading weights took", then=10)
    yield "worker-on-wifi", programs, {UNREACHABLE}, {UNREACHABLE}


@fault("data-ports-blocked")
def firewall_on_the_worker(alpha, beta):
    beta.firewall()
    yield
    programs = both(alpha, beta)
    until(programs[:1], "Loading weights took", then=10)
    yield "firewall-on-the-worker", programs, {"data-ports-blocked"}, {"server-stalled"}


@fault("hostname-loopback", UNREACHABLE)  # Ray, with no default route, goes by the name too
def ubuntu_hosts_file(alpha, beta):
    for host in alpha, beta:
        host.resolve(host.name, "127.0.1.1")
        del host.env["GLOO_SOCKET_IFNAME"]
    yield
    programs = both(alpha, beta)
    wait_for(lambda: any("connectFullMesh" in p.output for p in programs), START_SECONDS)
    time.sleep(8)
    yield "ubuntu-hosts-file", programs, None, None


@fault()
def while_serving(alpha, beta):
    yield
    programs = both(alpha, beta)
    until(programs[:1], "Application startup complete", then=0)
    assert "Error 400" in complete(alpha, tokens=100_000).wait().output
    assert "choices" in complete(alpha).wait().output
    yield "healthy", programs, set(), set()
    asking = complete(alpha, tokens=120, times=1000)
    yield "", programs, set(), set()
    asking.process.kill()

    (worker,) = (process for process in beta.processes() if "Worker" in process.name())
    worker.suspend()
    asking = complete(alpha)
    time.sleep(4)
    yield "", programs, {"server-stalled"}, {"rank-suspended"}
    worker.resume()
    asking.wait()

    beta.sh(
        "nft 'table inet cut { chain in { type filter hook input priority 0; iif eth0 drop; }; }'"
    )
    asking = complete(alpha, seconds=90)
    time.sleep(6)
    yield "", programs, {LOST}, None
    beta.sh("nft delete table inet cut; ip link set eth0 down")
    yield "", programs, {LOST}, {LOST}
    beta.sh("ip link set eth0 up")
    assert "choices" in asking.wait().output

    worker.kill()
    time.sleep(3)
    yield "", programs, {LOST}, None
    complete(alpha).wait()
    yield "worker-killed", [program.wait() for program in programs], None, None


def ray_pair(alpha, beta):
    head = start_ray(alpha, alpha, f"--node-ip-address={alpha.address}")
    head.expect("Ray runtime started")
    return head, start_ray(beta, alpha).expect("Ray runtime started")


def ray_task_on(host, address):
    """As vLLM does, it asks for a machine by its address."""
    task = (
        "import ray; ray.init(); "
        f"one = ray.remote(resources={{'node:{address}': 0.001}})(lambda: 'done'); "
        "print(ray.get(one.remote(), timeout=60))"
    )
    return host.start("python", "-u", "-c", task)


@fault("data-ports-blocked")
def ray_node_dropped(alpha, beta):
    beta.firewall()
    yield
    programs = ray_pair(alpha, beta)
    time.sleep(4)
    yield "", programs, {"ray-node-dropped"}, set()
    programs[1].wait()
    yield "ray-node-dropped", programs, {"ray-node-dropped"}, set()


@fault("engine-ports-blocked")
def ray_head_port(alpha, beta):
    alpha.firewall("tcp dport != 6379")
    yield
    head = start_ray(alpha, alpha, f"--node-ip-address={alpha.address}")
    worker = start_ray(beta, alpha).expect("Failed to connect to GCS")
    yield "ray-head-port", (head, worker), set(), {"engine-ports-blocked"}


@fault("engine-ports-blocked")
def ray_worker_ports(alpha, beta):
    beta.firewall("tcp dport 20000-65535")
    yield
    ray_pair(alpha, beta)
    task = ray_task_on(alpha, beta.address).expect("Connected to Ray cluster")
    time.sleep(8)
    yield "", (), {"engine-ports-blocked"}, set()
    task.process.kill()


@fault(before=False)
def ray_two_addresses(alpha, beta):
    yield
    beta.env["VLLM_HOST_IP"] = "10.9.0.5"
    ray_pair(alpha, beta)
    task = ray_task_on(alpha, "10.9.0.5")
    with contextlib.suppress(AssertionError):
        task.expect("node:10.9.0.5", 40)
    yield "ray-two-addresses", [task], set(), {"engine-address-mismatch"}


def observe(lab, name):
    """Yields what was asked, its report, the codes that it must have, and any logs."""
    hosts = engines.prepare(*lab.pair())
    for host in hosts:
        host.env.update(VLLM_HOST_IP=host.address, GLOO_SOCKET_IFNAME="eth0")
    if name.startswith("ray"):  # so that its head has an address by itself
        hosts[0].sh(f"ip route add default via {hosts[1].address}")
    moments = FAULTS[name].stage(*hosts)
    next(moments)
    if FAULTS[name].checkup is not None:
        yield "the checkup", checkup(*hosts)[0], FAULTS[name].checkup
    for moment, programs, *expected in moments:
        for host, wanted in zip(hosts, expected, strict=True):
            if wanted is not None:
                yield f"inspect on {host.name}", inspected(host), wanted
        if moment:
            yield moment, dict(zip(("alpha", "beta"), map(_log, programs), strict=False)), None


def _log(program):
    return _anonymous(program.output)


def _anonymous(text):
    text = text.replace(str(engines.install()), "/opt/env").replace(sys.base_prefix, "/usr")
    return re.sub(r"/tmp/[\w/-]*?-host/home", "/home/user", text)


def record(name):
    snapshots = []
    with scratch_lab() as lab:
        for what, seen, wanted in observe(lab, name):
            if wanted is None:
                (LOGS / what).mkdir(parents=True, exist_ok=True)
                for machine, log in seen.items():
                    (LOGS / what / f"{machine}.log").write_text(log)
                continue
            print(name, what, "ok" if codes(seen) == wanted else f"WRONG, wanted {wanted}")
            for finding in seen["findings"]:
                print("   ", finding["severity"], finding["code"], finding["summary"])
            if timeline := seen.get("timeline"):
                snapshots.append(json.dumps([sorted(wanted), timeline["evidence"]]) + "\n")
                SNAPSHOTS.mkdir(exist_ok=True)
                (SNAPSHOTS / f"{name}.jsonl").write_text(_anonymous("".join(snapshots)))


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        record(argument)
