"""What healthy machines have, and what looks like a fault."""

from tests.lab import links
from tests.lab.rows import idle_adapters


def docker_and_libvirt(site, rng):
    idle_adapters(*rng.sample(site.hosts, rng.randint(1, len(site.hosts))))


def a_vpn_to_elsewhere(site, rng):
    for number, host in enumerate(site.hosts):
        far = site.lab.host("office")
        site.lab.cable(host, f"10.8.{number}.6/24", far, f"10.8.{number}.1/24", ("tun0", "eth0"))


def an_unplugged_adapter(site, rng):
    rng.choice(site.hosts).sh(
        "ip link add enp7s0 type veth peer name veth7; ip addr add 192.168.99.2/24 dev enp7s0; "
        "ip link set enp7s0 up"
    )


def another_master_port(site, rng):
    site.set_everywhere(MASTER_PORT=rng.choice(["12355", "23456", "6006", "50000"]))


def the_master_by_name(site, rng):
    site.set_everywhere(MASTER_ADDR=site.master.name)


def the_master_calls_itself_localhost(site, rng):
    site.master.env["MASTER_ADDR"] = rng.choice(["localhost", "127.0.0.1", "0.0.0.0"])


def adapters_named_on_ubuntu(site, rng):
    for host in site.hosts:
        host.env["GLOO_SOCKET_IFNAME"] = site.adapter(host)
        host.resolve(host.name, "127.0.1.1")


def firewalls_that_trust_the_others(site, rng):
    for host in site.hosts:
        others = site.others(host) + site.translators
        host.firewall(*(f"{family(o)} saddr {o.address}" for o in others), table="trusting")


def no_ping(site, rng):
    for host in site.hosts:
        host.sh("sysctl -q net.ipv4.icmp_echo_ignore_all=1 net.ipv6.icmp.echo_ignore_all=1")


def a_narrow_port_range(site, rng):
    rng.choice(site.hosts).sh("sysctl -q net.ipv4.ip_local_port_range='40000 44000'")


def a_smaller_mtu(site, rng):
    host = rng.choice(site.hosts)
    host.sh(f"ip link set dev {site.adapter(host)} mtu 1400")


def chatty_logging(site, rng):
    rng.choice(site.hosts).env.update(TORCH_DISTRIBUTED_DEBUG="INFO", NCCL_DEBUG="INFO")


def settings_left_from_nccl(site, rng):
    site.set_everywhere(NCCL_SOCKET_IFNAME="ib0", NCCL_P2P_DISABLE="1")


def a_limit_on_new_connections(site, rng):
    limits = [
        "& (syn|ack) == syn limit rate over 2/second burst 4",
        "& (syn|ack) == syn limit rate over 5/second burst 10",
        "syn limit rate over 25/second burst 50",  # these count the answers to its own dials too
        "syn limit rate over 2/second burst 4",
    ]
    match = f"iif != lo tcp flags {rng.choice(limits)} packets"
    links.drop(rng.choice(site.hosts), "prerouting", match)


def ipv6_sockets_that_are_ipv6_only(site, rng):
    rng.choice(site.hosts).sh("sysctl -q net.ipv6.bindv6only=1")


def a_second_address(site, rng):
    host = rng.choice(site.hosts)
    host.add_address(site.adapter(host), "192.168.250.5/24")


def the_old_store(site, rng):
    site.set_everywhere(USE_LIBUV="0")


def strict_reverse_paths(site, rng):
    for host in site.hosts:
        host.sh("sysctl -q net.ipv4.conf.all.rp_filter=1")


def family(host):
    """As nft calls it."""
    return "ip6" if ":" in host.address else "ip"


HABITS = {
    habit.__name__: habit
    for habit in (
        *(docker_and_libvirt, a_vpn_to_elsewhere, an_unplugged_adapter, another_master_port),
        *(the_master_by_name, the_master_calls_itself_localhost, adapters_named_on_ubuntu),
        *(firewalls_that_trust_the_others, no_ping, a_narrow_port_range, a_smaller_mtu),
        *(chatty_logging, settings_left_from_nccl, a_limit_on_new_connections, a_second_address),
        *(ipv6_sockets_that_are_ipv6_only, the_old_store, strict_reverse_paths),
    )
}
