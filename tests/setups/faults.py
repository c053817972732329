"""The faults, and the finding codes that name each. Plain torch decides whether one does harm."""

from collections.abc import Callable
from dataclasses import dataclass

from tests.lab import links
from tests.lab.hosts import PYTHON
from tests.lab.rows import HOLD_PORT
from tests.setups.habits import family
from tests.setups.networks import IPV4, NETWORKS, ROUTED


@dataclass(frozen=True)
class Fault:
    stage: Callable
    codes: tuple[str, ...]
    """Any of these names it."""
    brings: tuple[str, ...]
    """Codes of what it can also break, and which needs a fix of its own."""
    changes: tuple[str, ...]
    """Two faults that change the same thing on one machine would undo or hide each other."""
    on: str
    """The victim: "any" machine, the "master", a "worker", or "all"."""
    networks: tuple[str, ...]
    blamed: bool
    """Whether the finding must point at the victim."""


FAULTS: dict[str, Fault] = {}


def fault(codes, changes, on="any", networks=tuple(NETWORKS), blamed=True, brings=""):
    def register(stage):
        words = (tuple(text.split()) for text in (codes, brings, changes))
        FAULTS[stage.__name__] = Fault(stage, *words, on, networks, blamed and on != "all")

    return register


# MASTER_ADDR may be that name, and only the name may lead gloo to an adapter's second address.
_WITH_THE_NAME = "master-addr-wrong interface-unusable"


@fault("hostname-loopback", "gloo", brings="interface-unusable")
def own_name_is_loopback(site, host, rng):
    host.resolve(host.name, rng.choice(["127.0.1.1", "127.0.0.1"]))


@fault("hostname-unresolved", "gloo", brings=_WITH_THE_NAME)
def own_name_is_unknown(site, host, rng):
    host.resolve(host.name, None)


@fault("hostname-wrong-address", "gloo", brings=_WITH_THE_NAME)
def own_name_is_an_old_address(site, host, rng):
    host.resolve(host.name, "192.168.200.14")


@fault("hostname-wrong-address", "gloo", brings="interface-unusable")
def own_name_is_a_bridge(site, host, rng):
    host.idle_adapter("vboxnet0", "192.168.56.1/24")
    host.resolve(host.name, "192.168.56.1")


@fault("address-family-mismatch", "gloo", networks=("dual_stack",), blamed=False)
def own_name_is_ipv6(site, host, rng):
    host.resolve(host.name, site.six[site.hosts.index(host)])


@fault("interface-missing", "gloo")
def adapter_name_is_wrong(site, host, rng):
    name = site.adapter(host)
    wrong = [name.upper(), f"={name}", f"{name} ", "^docker0", "Ethernet", name[:-1], "eth5"]
    host.env["GLOO_SOCKET_IFNAME"] = rng.choice(wrong)


@fault("interface-unreachable", "gloo")
def adapter_is_loopback(site, host, rng):
    host.env["GLOO_SOCKET_IFNAME"] = "lo"


@fault("interface-unreachable", "gloo")
def adapter_leads_nowhere(site, host, rng):
    host.idle_adapter("br-3f9a", "172.19.0.1/16")
    host.env["GLOO_SOCKET_IFNAME"] = "br-3f9a"


@fault("setting-mismatch", "gloo", networks=("two_cables",), blamed=False)
def two_adapters_on_one_side(site, host, rng):
    host.env["GLOO_SOCKET_IFNAME"] = f"{site.adapter(host)},{site.spare[0]}"


@fault("master-addr-loopback", "address", "worker")
def master_is_localhost(site, host, rng):
    host.env["MASTER_ADDR"] = rng.choice(["localhost", "127.0.0.1", "0.0.0.0"])


@fault("master-addr-wrong", "address", "worker")
def master_is_itself(site, host, rng):
    host.env["MASTER_ADDR"] = host.address


@fault("master-addr-wrong", "address", "all", IPV4)
def master_has_moved(site, host, rng):
    site.set_everywhere(MASTER_ADDR=site.master.address.rpartition(".")[0] + ".222")


@fault("master-addr-wrong", "address", "worker")
def master_is_mistyped(site, host, rng):
    address = site.master.address
    wrong = [f"{address}:29500", f"tcp://{address}", f"{site.master.name}.lan", f'"{address}"']
    host.env["MASTER_ADDR"] = rng.choice(wrong)


@fault("master-addr-wrong", "address", "worker")
def masters_name_is_stale(site, host, rng):
    host.env["MASTER_ADDR"] = site.master.name
    host.resolve(site.master.name, "192.168.200.31")


@fault("master-port-mismatch", "port", "worker")
def ports_differ(site, host, rng):
    host.env["MASTER_PORT"] = str(int(host.env["MASTER_PORT"]) + rng.choice([1, 100]))


@fault("setting-invalid", "port")
def port_is_no_number(site, host, rng):
    host.env["MASTER_PORT"] = rng.choice(["295000", "$PORT", "29500,"])


@fault("master-port-busy", "port", "master")
def port_is_held(site, host, rng):
    host.start(PYTHON, "-c", HOLD_PORT.replace("29500", host.env["MASTER_PORT"])).expect("holding")


@fault("rank-duplicate", "rank address", "worker", blamed=False)
def rank_is_copied(site, host, rng):
    host.env["RANK"] = str(site.hosts.index(host) - 1)


@fault("rank-missing", "rank", "all")
def ranks_start_at_one(site, host, rng):
    for rank, each in enumerate(site.hosts, 1):
        each.env["RANK"] = str(rank)


@fault("world-size-mismatch", "world")
def world_sizes_differ(site, host, rng):
    host.env["WORLD_SIZE"] = str(len(site.hosts) * rng.choice([2, 4]))


@fault("rank-missing", "world", "all")
def world_is_too_large(site, host, rng):
    site.set_everywhere(WORLD_SIZE=str(len(site.hosts) + 1))


@fault("separate-worlds", "rank world address port", "all")
def everyone_is_alone(site, host, rng):
    site.set_everywhere(WORLD_SIZE="1", RANK="0", MASTER_ADDR="localhost")


@fault("setting-mismatch", "debug", "master", blamed=False)
def debugging_on_one_side(site, host, rng):
    host.env["TORCH_DISTRIBUTED_DEBUG"] = "DETAIL"


@fault("setting-mismatch", "lazy", "master", blamed=False)
def lazy_on_one_side(site, host, rng):
    host.env["TORCH_GLOO_LAZY_INIT"] = "1"


@fault("setting-invalid", "transport")
def transport_is_windowss(site, host, rng):
    host.env["GLOO_DEVICE_TRANSPORT"] = "UV"


@fault("setting-invalid", "store", "master")
def store_is_left_to_an_agent(site, host, rng):
    host.env["TORCHELASTIC_USE_AGENT_STORE"] = "True"


_BLOCKED = "master-port-blocked data-ports-blocked"
_ACTIONS = ("drop", "reject", "reject with tcp reset", "reject with icmpx admin-prohibited")


@fault(_BLOCKED, "wall")
def firewall_admits_ssh_only(site, host, rng):
    host.firewall("tcp dport 22", action=rng.choice(_ACTIONS))


@fault(_BLOCKED, "wall", "master")
def firewall_admits_the_master_port_only(site, host, rng):
    host.firewall(f"tcp dport {site.port}", action=rng.choice(_ACTIONS))


@fault("master-port-blocked", "wall port", "master")
def firewall_admits_the_data_ports_only(site, host, rng):
    host.firewall("tcp dport 32768-60999", action=rng.choice(_ACTIONS))


@fault(_BLOCKED, "wall", networks=("two_cables", "cable_and_wifi", "routed_and_vpn"))
def firewall_admits_the_spare_path_only(site, host, rng):
    host.firewall(f"iifname {site.spare[0]}")


@fault("master-port-blocked", "wall", "master")
def firewall_forgets_loopback(site, host, rng):
    links.drop(host, "input", "iif lo meta l4proto tcp ct state new")


@fault(_BLOCKED, "wall", networks=IPV4)
def iptables_trusts_an_old_subnet(site, host, rng):
    host.sh(
        "iptables -A INPUT -i lo -j ACCEPT; iptables -A INPUT -s 192.168.200.0/24 -j ACCEPT; "
        "iptables -A INPUT -m conntrack --ctstate ESTABLISHED,RELATED -j ACCEPT; "
        "iptables -A INPUT -p udp -j ACCEPT; iptables -P INPUT DROP"
    )


@fault(_BLOCKED, "wall")
def firewall_stops_dialling_out(site, host, rng):
    peer = rng.choice(site.others(host))
    match = f"{family(peer)} daddr {peer.address} meta l4proto tcp ct state new"
    links.drop(host, "output", match)


@fault(_BLOCKED, "wall", "all", ROUTED)
def router_admits_the_master_port_only(site, host, rng):
    links.drop(site.router, "forward", f"ct state new tcp dport != {site.port}")


@fault("mtu-black-hole", "mtu", "all", ROUTED)
def router_swallows_large_packets(site, host, rng):
    links.drop(site.router, "prerouting", f"meta length gt {rng.choice([1000, 1280, 1372])}")


@fault("mtu-black-hole", "mtu", "all", ("switch", "three_on_a_switch"))
def switch_lacks_jumbo_frames(site, host, rng):
    for each in site.hosts:
        each.sh(f"ip link set dev {site.adapter(each)} mtu 9000 gso_max_segs 1")


# Beside a second path, these show as settings that name the address with no way to it.
_NO_WAY = "peer-unreachable master-addr-wrong hostname-wrong-address interface-unreachable"
_ROUTE = "route wall mtu"


@fault(_NO_WAY, _ROUTE, "all", ROUTED)
def no_default_route(site, host, rng):
    one = rng.choice(site.hosts)
    one.sh("ip route del default")
    site.astray = one, "no route"


@fault(_NO_WAY, _ROUTE, "all", ROUTED)
def docker_takes_the_peers_subnet(site, host, rng):
    one, other = rng.sample(site.hosts, 2)
    one.idle_adapter("br-77c1", other.address.rpartition(".")[0] + ".254/24")
    site.astray = one, "br-77c1"


@fault(_NO_WAY, _ROUTE, "all", ("cable", "two_cables", "cable_and_wifi"))
def netmask_is_too_narrow(site, host, rng):
    one = rng.choice(site.hosts)
    one.sh(f"ip -4 addr flush dev {site.adapter(one)}")
    one.add_address(site.adapter(one), f"{one.address}/32")
    site.astray = one, "/32"


@fault(_NO_WAY, _ROUTE, "all", ("cable", "switch", "two_cables", "routed"))
def vpn_captures_the_peer(site, host, rng):
    one, other = rng.sample(site.hosts, 2)
    site.lab.cable(one, "10.99.0.6/24", site.lab.host("office"), "10.99.0.1/24", ("tun7", "eth0"))
    one.sh(f"ip route add {other.address} via 10.99.0.1")
    site.astray = one, "tun7"


@fault("nat", "wall place", "worker", ("cable",))
def behind_nat(site, host, rng):
    inner, index = links.behind_nat(site.lab, host, host.name), site.hosts.index(host)
    site.hosts[index], site.adapters[index] = inner, "eth0"
    site.translators.append(host)
