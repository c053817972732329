"""The healthy networks on which set-ups are built."""

from dataclasses import dataclass, field

from tests.lab import links
from tests.lab.hosts import Host, Lab

_NAMES = ("alpha", "beta", "gamma", "ws-07", "Lab-PC", "gpu2")
_ADAPTERS = ("eth0", "enp3s0", "eno1", "ens18", "enx00e04c680001")
_SUBNETS = ("192.168.1", "192.168.178", "10.0.0", "10.42.7", "172.20.5")


@dataclass
class Site:
    lab: Lab
    hosts: list[Host]
    """In the order of their ranks."""
    adapters: list[str]
    """The one by which each host reaches the others."""
    router: Host | None = None
    spare: list[str] = field(default_factory=list)
    """Each host's adapter on a second path."""
    six: list[str] = field(default_factory=list)
    """Each host's IPv6 address, where it has an IPv4 one too."""
    port: str = ""
    """The master port, before any fault."""
    translators: list[Host] = field(default_factory=list)
    """Where the connections of hosts behind NAT seem to come from."""
    astray: tuple[Host, str] | None = None
    """The host whose routes a fault has spoilt, and the words that name what is wrong there."""

    @property
    def master(self):
        return self.hosts[0]

    def adapter(self, host):
        return self.adapters[self.hosts.index(host)]

    def others(self, host):
        return [other for other in self.hosts if other is not host]

    def set_everywhere(self, **variables):
        for host in self.hosts:
            host.env.update(variables)


def _site(lab, rng, size=2):
    hosts = [lab.host(name) for name in rng.sample(_NAMES, size)]
    return Site(lab, hosts, rng.choices(_ADAPTERS, k=size))


def _addresses(rng, size=2):
    """Gloo has the higher address dial the lower, so the order is left to chance."""
    subnet = rng.choice(_SUBNETS)
    return [f"{subnet}.{number}/24" for number in rng.sample(range(2, 200), size)]


def _join(site, addresses, names):
    one, other = site.hosts
    site.lab.cable(one, addresses[0], other, addresses[1], names)
    return site


def cable(lab, rng):
    site = _site(lab, rng)
    return _join(site, _addresses(rng), site.adapters)


def switch(lab, rng, size=2):
    site, hub = _site(lab, rng, size), lab.host("switch")
    hub.sh("ip link add br0 type bridge mcast_snooping 0; ip link set br0 up")
    for number, (host, address) in enumerate(zip(site.hosts, _addresses(rng, size), strict=True)):
        lab.cable(host, address, hub, "", (site.adapters[number], f"p{number}"))
        hub.sh(f"ip link set p{number} master br0")
    return site


def three_on_a_switch(lab, rng):
    return switch(lab, rng, 3)


def ipv6_only(lab, rng):
    site = _site(lab, rng)
    return _join(site, [f"fd77::{n}/64" for n in rng.sample(range(2, 200), 2)], site.adapters)


def dual_stack(lab, rng):
    site = cable(lab, rng)
    site.six = [f"fd77::{n}" for n in rng.sample(range(2, 200), 2)]
    for host, address in zip(site.hosts, site.six, strict=True):
        host.add_address(site.adapter(host), f"{address}/64")
    return site


def routed(lab, rng):
    site = _site(lab, rng)
    site.router = lab.host("router")
    site.router.sh("echo 1 > /proc/sys/net/ipv4/ip_forward")
    for number, (host, subnet) in enumerate(zip(site.hosts, rng.sample(_SUBNETS, 2), strict=True)):
        names = (site.adapters[number], f"eth{number}")
        lab.cable(
            host, f"{subnet}.{rng.randrange(2, 200)}/24", site.router, f"{subnet}.1/24", names
        )
        host.sh(f"ip route add default via {subnet}.1")
        links.send_single_packets(host, interface=names[0])
    return site


def _with_spare(site, rng, name, subnet):
    site.spare = [name, name]
    return _join(site, [f"{subnet}.{n}/24" for n in rng.sample(range(2, 200), 2)], site.spare)


def two_cables(lab, rng):
    return _with_spare(cable(lab, rng), rng, "enp9s0", "10.9.0")


def cable_and_wifi(lab, rng):
    site = _with_spare(cable(lab, rng), rng, "wlp2s0", "192.168.50")
    links.shape(site.hosts, "40mbit", "wlp2s0")
    return site


def routed_and_vpn(lab, rng):
    return _with_spare(routed(lab, rng), rng, "wg0", "100.64.0")


NETWORKS = {
    network.__name__: network
    for network in (
        *(cable, switch, three_on_a_switch, ipv6_only, dual_stack),
        *(routed, two_cables, cable_and_wifi, routed_and_vpn),
    )
}
ROUTED = ("routed", "routed_and_vpn")
IPV4 = tuple(name for name in NETWORKS if name != "ipv6_only")
