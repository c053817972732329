"""Set-ups of two hosts, and what unhang must say of each. Tests and benchmarks share them."""

from collections.abc import Callable
from dataclasses import dataclass

from tests.lab.hosts import PYTHON, TRAIN, Lab, wait_for

CODE = "seven green parrots"

HOLD_PORT = (
    "import socket, time; "
    "s = socket.create_server(('', 29500), family=socket.AF_INET6, dualstack_ipv6=True); "
    "print('holding', flush=True); time.sleep(3600)"
)


@dataclass(frozen=True)
class Row:
    name: str
    build: Callable[[Lab], tuple]
    verdict: str
    code: str | None
    machine: str | None


ROWS: dict[str, Row] = {}


def row(verdict, code=None, machine=None, names=("eth0", "eth0")):
    """Registers a function that puts a fault into a healthy pair."""

    def register(fault):
        def build(lab):
            alpha, beta = lab.pair(names)
            fault(alpha, beta)
            return alpha, beta

        ROWS[fault.__name__] = Row(fault.__name__, build, verdict, code, machine)
        return fault

    return register


def start_checkup(host, *joiners, flags=(), host_flags=(), wait=60):
    shared = ["--json", "--wait", wait, *flags]
    hosting = ["--code", CODE, "--machines", 1 + len(joiners), *host_flags]
    return [host.unhang("host", *shared, *hosting)] + [
        joiner.unhang("join", CODE, *shared) for joiner in joiners
    ]


def checkup(*hosts, **options):
    """Every machine's report."""
    programs = [program.wait(400) for program in start_checkup(*hosts, **options)]
    for program in programs:
        assert "Traceback" not in program.stderr, program.stderr
        assert program.returncode == (0 if program.report["verdict"] in ("works", "fixed") else 1)
        assert [c for c in program.report["checks"] if c["state"] == "crashed"] == []
    return [program.report for program in programs]


def findings(report, severity="error"):
    return [(f["code"], f["machine"]) for f in report["findings"] if f["severity"] == severity]


def finding(report, code):
    return next(f for f in report["findings"] if f["code"] == code)


def assert_script_trains(*hosts):
    jobs = [host.start("./unhang-out/launch.sh", TRAIN, "--some", "quoted arg") for host in hosts]
    for job in jobs:
        assert job.wait().returncode == 0, job.output
        assert f'trained in a world of {len(hosts)} with ["--some", "quoted arg"]' in job.stdout


def idle_adapters(*hosts):
    for host in hosts:
        host.idle_adapter("docker0", "172.17.0.1/16")
        host.idle_adapter("virbr0", "192.168.122.1/24")


@row("works")
def healthy(alpha, beta):
    pass


@row("works", names=("enp3s0", "eno1"))
def healthy_with_idle_adapters(alpha, beta):
    idle_adapters(alpha, beta)


@row("works")
def healthy_with_firewalls(alpha, beta):
    alpha.firewall(f"ip saddr {beta.address}")
    beta.firewall(f"ip saddr {alpha.address}")


@row("fixed", "hostname-loopback", "alpha")
def ubuntu_hosts_file(alpha, beta):
    for host in alpha, beta:
        host.set_hosts(f"127.0.1.1 {host.name}")


@row("fixed", "hostname-unresolved", "alpha")
def names_do_not_resolve(alpha, beta):
    for host in alpha, beta:
        host.set_hosts("")


@row("fixed", "master-addr-loopback", "beta")
def master_is_localhost(alpha, beta):
    alpha.env["MASTER_ADDR"] = beta.env["MASTER_ADDR"] = "localhost"


@row("fixed", "master-addr-wrong", "alpha")
def master_is_the_other(alpha, beta):
    alpha.env["MASTER_ADDR"] = beta.env["MASTER_ADDR"] = beta.address


@row("fixed", "master-port-mismatch", "beta")
def ports_differ(alpha, beta):
    beta.env["MASTER_PORT"] = "29501"


@row("fixed", "master-port-busy", "alpha")
def port_is_held(alpha, beta):
    holder = alpha.start(PYTHON, "-c", HOLD_PORT)
    wait_for(lambda: "holding" in holder.stdout)


@row("fixed", "rank-duplicate", "beta")
def both_are_rank_0(alpha, beta):
    beta.env["RANK"] = "0"


@row("fixed", "world-size-mismatch", "alpha")
def world_sizes_differ(alpha, beta):
    alpha.env["WORLD_SIZE"] = "4"


@row("fixed", "interface-missing", "beta", names=("enp3s0", "eno1"))
def interface_name_is_copied(alpha, beta):
    alpha.env["GLOO_SOCKET_IFNAME"] = beta.env["GLOO_SOCKET_IFNAME"] = "enp3s0"


@row("fixed", "interface-unreachable", "alpha")
def interface_is_docker0(alpha, beta):
    idle_adapters(alpha, beta)
    alpha.env["GLOO_SOCKET_IFNAME"] = beta.env["GLOO_SOCKET_IFNAME"] = "docker0"


@row("blocked", "master-port-blocked", "alpha")
def firewall_on_alpha(alpha, beta):
    alpha.firewall()


@row("blocked", "data-ports-blocked", "alpha")
def only_the_master_port_is_open(alpha, beta):
    alpha.firewall("tcp dport 29500")


@row("blocked", "data-ports-blocked", "beta")
def firewall_on_the_lower_address(alpha, beta):
    beta.sh("ip -4 addr flush dev eth0; ip addr add 192.168.77.5/24 dev eth0")
    beta.address = "192.168.77.5"
    Lab.configure(alpha, beta)
    beta.firewall()


@row("blocked", "peer-unreachable", "alpha")
def firewalls_on_both(alpha, beta):
    alpha.firewall()
    beta.firewall()
