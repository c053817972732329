"""The real Linux firewalls, turned on inside a lab host with private configuration."""

import re
import shlex
import shutil
from pathlib import Path

from tests.conftest import cannot_run
from tests.lab.hosts import PYTHON, SYSTEM_PATH

FIREWALLS = ("ufw", "firewalld", "nftables", "iptables")

_LISTEN = """
import signal, socket, sys
servers = [
    socket.create_server(("", int(port)), family=socket.AF_INET6, dualstack_ipv6=True)
    for port in sys.argv[1:]
]
print("listening", flush=True)
signal.pause()
"""
_DIAL = """
import select, socket, sys, time
dials = {}
for port in sys.argv[2:]:
    dial = socket.socket(socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET)
    dial.setblocking(False)
    dial.connect_ex((sys.argv[1], int(port)))
    dials[port] = dial
# The kernel completes a handshake between namespaces by itself, however busy the machine is.
deadline = time.monotonic() + 0.3
for port, dial in dials.items():
    ended = select.select([], [dial], [], max(0, deadline - time.monotonic()))[1]
    if ended and not dial.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
        print(port)
"""


def require(*programs):
    for program in programs:
        if not shutil.which(program, path=SYSTEM_PATH):
            cannot_run(f"{program} is not installed")


def turn_on(host, firewall):
    """Stop new inbound TCP with one of FIREWALLS, as it is usually set up."""
    {"ufw": ufw, "firewalld": firewalld, "nftables": nftables, "iptables": iptables}[firewall](host)


def ufw(host, *commands):
    """`commands` are further arguments for ufw, such as "allow 29500/tcp"."""
    require("ufw")
    host.private_folder("/etc/ufw")
    host.private_folder("/etc/default")
    # ufw would also apply its sysctl.conf, not all of which stays inside a namespace.
    host.sh("sed -i 's/^IPT_SYSCTL=/#&/' /etc/default/ufw")
    host.sh("".join(f"ufw {command}; " for command in commands) + "ufw --force enable")
    # The first start leaves out two helper chains, which any later change or boot would add.
    host.sh("ufw reload")


def dbus(host):
    require("dbus-daemon")
    host.sh("[ -d /run/dbus ] || { mkdir /run/dbus; dbus-daemon --system --fork --nopidfile; }")


def firewalld(host, *options, backend="nftables"):
    """`options` are further arguments for firewall-cmd. Two daemons stay running in the host."""
    require("firewalld")
    host.private_folder("/etc/firewalld")
    host.sh(f"sed -i 's/^FirewallBackend=.*/FirewallBackend={backend}/' /etc/firewalld/*.conf")
    dbus(host)
    host.sh(
        "firewalld --nopid --log-target console; "
        "for _ in $(seq 100); do firewall-cmd --state && break; sleep 0.1; done"
    )
    for option in options:
        host.sh(f"firewall-cmd {option}")


def nftables(host, *allow, action="drop"):
    host.firewall(*allow, action=action)


def iptables(host, *allow, action="DROP", variant=""):
    """`allow` are matches to accept first, and `variant` may be "-legacy"."""
    require(f"iptables{variant}")
    rules = ["-i lo", "-m conntrack --ctstate ESTABLISHED,RELATED", *allow]
    for tool in (f"iptables{variant}", f"ip6tables{variant}"):
        host.sh(
            "".join(f"{tool} -A INPUT {rule} -j ACCEPT; " for rule in rules)
            + f"{tool} -A INPUT -p tcp -j {action}"
        )


def snapshot(host):
    """All rules in the kernel and in ufw's files, without counters, handles and dates."""
    rules = host.sh(
        "nft --stateless list ruleset 2>/dev/null; "
        "for tool in ip{,6}tables-{nft,legacy}-save; do $tool 2>/dev/null || true; done; "
        "cat /etc/ufw/user*.rules 2>/dev/null || true"
    )
    return re.sub(r"(?m)^# (Generated|Completed).*\n| \[\d+:\d+\]", "", rules)


def listen(host, *ports):
    return host.start(PYTHON, "-IS", "-c", _LISTEN, *ports).expect("listening")


def reachable(client, address, *ports):
    """Those of the ports on which a real TCP connection succeeds."""
    done = client.run(PYTHON, "-IS", "-c", _DIAL, address, *ports)
    assert done.returncode == 0, done.output
    return {int(port) for port in done.stdout.split()}


def ordinary_user(host):
    """The words to put before a command to run it without root, in a home of its own."""
    require("sudo", "setpriv")
    host.private_folder("/etc/sudoers.d")
    host.sh("install -d -o nobody /run/home")
    # Python may be under /root. In this host alone, an open folder leads to it instead.
    needed = {*Path(PYTHON).resolve().parents, *Path(__file__).parents}
    for closed in sorted(folder for folder in needed if not folder.stat().st_mode & 0o001):
        inside = " ".join(shlex.quote(child.name) for child in needed if child.parent == closed)
        host.sh(
            f"real=$(mktemp -d -p /run); mount --rbind {closed} $real; "
            f"mount -t tmpfs -o mode=755 tmpfs {closed}; cd {closed}; "
            f'for name in {inside}; do mkdir "$name"; mount --rbind "$real/$name" "$name"; done'
        )
    become = ("setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups")
    return (*become, "env", "-C", "/run/home", "HOME=/run/home", "PATH=/usr/bin:/bin")


def allow_sudo(host):
    """Let the `ordinary_user` use sudo, as if the password had just been typed."""
    host.sh("echo 'nobody ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/lab")
