"""Real hosts: namespaces with their own network, name, /etc/hosts, processes and home."""

import contextlib
import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

PYTHON = sys.executable
UNHANG = str(Path(PYTHON).with_name("unhang"))
TRAIN = str(Path(__file__).with_name("train.py"))
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

# The first process waits on its standard input, so a host ends with the test run that made it.
BOOT = """
set -e
hostname "$1"
mount -t sysfs sysfs /sys
mount -t tmpfs tmpfs /run
mount -t tmpfs tmpfs /dev/shm  # libomp names files there by process id, and hosts reuse ids
mount --bind "$2/hosts" /etc/hosts
mount --bind "$2/resolv.conf" /etc/resolv.conf
# Where a firewall's service is enabled, --fix would edit the real machine's saved rules.
[ ! -d /etc/systemd/system ] || mount -t tmpfs tmpfs /etc/systemd/system
ip link set lo up
echo 0 > /proc/sys/net/ipv6/conf/default/accept_dad
echo up
read -r _
"""


def why_no_lab():
    if sys.platform != "linux" or os.geteuid() != 0:
        return "the lab needs root on Linux"
    missing = [
        t for t in ("ip", "nft", "unshare", "nsenter") if not shutil.which(t, path=SYSTEM_PATH)
    ]
    if missing:
        return f"the lab needs {', '.join(missing)}"
    if subprocess.run(["unshare", "-numpf", "true"], capture_output=True).returncode:
        return "this kernel or container does not allow namespaces"
    return None


def wait_for(condition, seconds=90, what="the condition"):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.03)
    return result


class Program:
    """A program running in a host. Its output goes to files, to be read at any time."""

    def __init__(self, popen, stdout_file, stderr_file):
        self.popen, self._stdout, self._stderr = popen, stdout_file, stderr_file

    @property
    def stdout(self):
        return self._stdout.read_text(errors="replace")

    @property
    def raw(self):
        """Standard output, with its carriage returns."""
        return self._stdout.read_bytes()

    @property
    def stderr(self):
        return self._stderr.read_text(errors="replace")

    @property
    def output(self):
        return self.stdout + self.stderr

    @property
    def returncode(self):
        return self.popen.poll()

    @property
    def report(self):
        assert self.stdout, self.stderr
        return json.loads(self.stdout)

    @property
    def process(self):
        """The program itself, and not the nsenter that started it."""
        return wait_for(psutil.Process(self.popen.pid).children, what="the program to start")[0]

    def wait(self, seconds=180):
        try:
            self.popen.wait(seconds)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"still running after {seconds} s:\n{self.output}") from None
        return self

    def expect(self, text, seconds=120):
        with contextlib.suppress(AssertionError):
            wait_for(lambda: text in self.output or self.returncode is not None, seconds)
        assert text in self.output, f"{text!r} never appeared in:\n{self.output}"
        return self


class Host:
    def __init__(self, name, folder):
        self.name, self.folder = name, folder
        self.home = folder / "home"
        self.home.mkdir(parents=True)
        self.address = None
        """The first address that the host was given."""
        self.env = {}
        """Variables for every program started here."""
        self._programs = []
        self._numbers = itertools.count()
        self.set_hosts("")
        (folder / "resolv.conf").write_text("nameserver 127.0.0.1\n")
        self._keeper = subprocess.Popen(
            [
                "unshare",
                "-numpf",
                "--kill-child",
                "--mount-proc",
                "bash",
                "-c",
                BOOT,
                "-",
                name,
                folder,
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={"PATH": SYSTEM_PATH},
        )
        assert self._keeper.stdout.readline() == b"up\n"
        self.pid = psutil.Process(self._keeper.pid).children()[0].pid

    def set_hosts(self, lines):
        (self.folder / "hosts").write_text(f"127.0.0.1 localhost\n::1 ip6-localhost\n{lines}\n")

    def resolve(self, name, address):
        """Change one line of /etc/hosts. None removes it."""
        lines = (self.folder / "hosts").read_text().splitlines()[2:]
        kept = [line for line in lines if name not in line.split()]
        self.set_hosts("\n".join([*kept, f"{address} {name}" if address else ""]))

    def start(self, *command, env=None, cwd=None, stdin=subprocess.DEVNULL):
        number = next(self._numbers)
        files = [self.folder / f"{number}.{stream}" for stream in ("out", "err")]
        base = {
            "PATH": f"{Path(PYTHON).parent}:{SYSTEM_PATH}",
            "HOME": str(self.home),
            "LANG": "C.UTF-8",
            "OMP_NUM_THREADS": "1",
        }
        enter = [shutil.which("nsenter"), "-t", str(self.pid), "-n", "-u", "-m", "-p"]
        with files[0].open("wb") as stdout, files[1].open("wb") as stderr:
            popen = subprocess.Popen(
                [*enter, f"--wdns={cwd or self.home}", *map(str, command)],
                env={**base, **self.env, **(env or {})},
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        self._programs.append(popen)
        return Program(popen, *files)

    def run(self, *command, seconds=180, **options):
        return self.start(*command, **options).wait(seconds)

    def sh(self, script):
        """Run shell lines that must succeed, and return what they print."""
        done = self.run("bash", "-ec", script)
        assert done.returncode == 0, f"{script}\n{done.output}"
        return done.stdout

    def unhang(self, *arguments, **options):
        return self.start(UNHANG, *arguments, **options)

    def add_address(self, interface, *addresses):
        self.sh(
            "".join(f"ip addr add {a} dev {interface}; " for a in addresses)
            + f"ip link set dev {interface} up"
        )
        if addresses and not self.address:
            self.address = addresses[0].partition("/")[0]

    def idle_adapter(self, name, address):
        """An adapter that leads nowhere, such as docker0."""
        self.sh(f"ip link add {name} type bridge; ip addr add {address} dev {name}")
        self.sh(f"ip link set dev {name} up")

    def firewall(self, *allow, action="drop", table="wall"):
        """Stop new inbound TCP, except for what the nft matches in `allow` accept."""
        rules = "".join(f"{match} accept; " for match in allow)
        self.sh(
            f"nft 'table inet {table} {{ chain input {{ type filter hook input priority 0; "
            f"iif lo accept; ct state established,related accept; {rules}"
            f"meta l4proto tcp {action}; }}; }}'"
        )

    def default_deny(self):
        """Drop all that comes in unasked, of any protocol, and so mDNS too."""
        self.sh(
            "nft 'table inet wall { chain input { type filter hook input priority 0; policy drop; "
            "iif lo accept; ct state established,related accept; }; }'"
        )

    def private_folder(self, path):
        """Give this host its own copy of a folder, such as /etc/ufw."""
        copy = self.folder / "private" / path.strip("/")
        shutil.copytree(path, copy, symlinks=True)
        self.sh(f"mount --bind {copy} {path}")
        return copy

    def processes(self):
        """Everything alive in the host but its first process."""
        namespace = os.readlink(f"/proc/{self.pid}/ns/pid")
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(OSError, psutil.Error):
                inside = os.readlink(f"/proc/{process.pid}/ns/pid") == namespace
                if inside and process.pid != self.pid and process.status() != "zombie":
                    found.append(process)
        return found

    def assert_nothing_left(self):
        with contextlib.suppress(AssertionError):
            wait_for(lambda: not self.processes(), 15)
        assert [process.cmdline() for process in self.processes()] == []
        assert self.sh("ss -Hltun") == ""

    def kill_all(self):
        for process in self.processes():
            with contextlib.suppress(psutil.Error):
                process.kill()
        wait_for(lambda: not self.processes(), what="the host's processes to end")

    def close(self):
        self._keeper.kill()
        self._keeper.communicate()
        for popen in self._programs:
            popen.kill()
            popen.wait()


class Lab:
    def __init__(self, folder):
        self.folder, self.hosts = folder, []
        self.helpers = []
        """Processes outside any host, which end with the lab."""

    def host(self, name):
        self.hosts.append(Host(name, self.folder / f"{len(self.hosts)}-host"))
        return self.hosts[-1]

    def cable(self, one, one_addresses, other, other_addresses, names=("eth0", "eth0")):
        """Join two hosts. The addresses are separated by spaces, and have prefixes."""
        one.sh(f"ip link add {names[0]} type veth peer name loose")
        subprocess.run(
            [
                "nsenter",
                "-t",
                str(one.pid),
                "-n",
                "ip",
                "link",
                "set",
                "loose",
                "netns",
                str(other.pid),
            ],
            check=True,
        )
        other.sh(f"ip link set loose name {names[1]}")
        one.add_address(names[0], *one_addresses.split())
        other.add_address(names[1], *other_addresses.split())

    def pair(self, names=("eth0", "eth0")):
        """A healthy alpha and beta, with the four variables set correctly."""
        alpha, beta = self.host("alpha"), self.host("beta")
        self.cable(alpha, "192.168.77.10/24", beta, "192.168.77.20/24", names)
        return self.configure(alpha, beta)

    def lan(self, *names):
        """Healthy hosts on one switch, at 192.168.77.10, .20 and so on."""
        switch = self.host("switch")
        switch.sh("ip link add br0 type bridge mcast_snooping 0; ip link set br0 up")
        hosts = [self.host(name) for name in names]
        for number, host in enumerate(hosts, 1):
            self.cable(host, f"192.168.77.{10 * number}/24", switch, "", ("eth0", f"p{number}"))
            switch.sh(f"ip link set p{number} master br0")
        return self.configure(*hosts)

    def routed(self):
        """A healthy alpha and beta in two networks, and the router between them."""
        alpha, beta, router = self.host("alpha"), self.host("beta"), self.host("router")
        self.cable(alpha, "192.168.77.10/24", router, "192.168.77.1/24", ("eth0", "eth0"))
        self.cable(beta, "192.168.78.20/24", router, "192.168.78.1/24", ("eth0", "eth1"))
        router.sh("echo 1 > /proc/sys/net/ipv4/ip_forward")
        alpha.sh("ip route add default via 192.168.77.1")
        beta.sh("ip route add default via 192.168.78.1")
        return (*self.configure(alpha, beta), router)

    @staticmethod
    def configure(*hosts):
        for rank, host in enumerate(hosts):
            host.set_hosts("\n".join(f"{other.address} {other.name}" for other in hosts))
            host.env.update(
                MASTER_ADDR=hosts[0].address,
                MASTER_PORT="29500",
                WORLD_SIZE=str(len(hosts)),
                RANK=str(rank),
            )
        return hosts

    def close(self):
        for helper in self.helpers:
            helper.kill()
            helper.wait()
        for host in self.hosts:
            host.close()


@contextlib.contextmanager
def scratch_lab():
    """For benchmarks. Tests have the `lab` fixture."""
    if reason := why_no_lab():
        sys.exit(reason)
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Lab(Path(folder))) as lab:
        yield lab


def plain_torch_trains(*hosts, patience=4):
    """Whether an ordinary DDP job trains, `patience` seconds being allowed for the network."""
    jobs = [host.start(PYTHON, TRAIN) for host in hosts]
    for job in jobs:
        job.expect("imported")
    with contextlib.suppress(AssertionError):
        wait_for(lambda: all("connected" in job.stdout for job in jobs), patience)
    if all("connected" in job.stdout for job in jobs):
        return all(f"trained in a world of {len(hosts)}" in job.wait().stdout for job in jobs)
    for job in jobs:
        if job.returncode is None:
            with contextlib.suppress(psutil.Error, AssertionError):
                job.process.kill()
        job.wait()
    return False
