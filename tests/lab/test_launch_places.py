"""The recipes for a container, a VPN and a scheduler, each from the checkup to one model."""

import signal

import pytest

from tests.core.launch import examples
from tests.lab import projects
from tests.lab.hosts import PYTHON
from tests.lab.launching import write
from tests.lab.rows import CODE

# What `docker run --network host` gives: a new name and its own processes, on the machine's
# network, with none of the machine's variables. The command is process 1.
CONTAINER = [
    *("unshare", "--uts", "--ipc", "--pid", "--fork", "--mount-proc", "--kill-child", "sh", "-c"),
    'hostname "c$(od -An -N5 -tx1 /dev/urandom | tr -d " ")"; '
    'exec env -i PATH="$PATH" HOME="$HOME" OMP_NUM_THREADS=1 "$@"',
    "-",
]

# What WireGuard does, without the encryption.
TUNNEL = """
import fcntl, os, select, socket, struct, sys
tun = os.open("/dev/net/tun", os.O_RDWR)
fcntl.ioctl(tun, 0x400454CA, struct.pack("16sH22x", b"wg0", 0x1001))
udp = socket.socket(type=socket.SOCK_DGRAM)
udp.bind(("", 51820))
print("up", flush=True)
while True:
    if tun in select.select([tun, udp], [], [])[0]:
        udp.sendto(os.read(tun, 2048), (sys.argv[1], 51820))
    else:
        os.write(tun, udp.recv(2048))
"""

BATCH_JOB = """
set -e
if [ "$SLURM_NODEID" = 0 ]; then
    unhang host --machines "$SLURM_NNODES" --out "out-$SLURM_NODEID"
else
    unhang join --peer "$FIRST" --out "out-$SLURM_NODEID"
fi
exec "out-$SLURM_NODEID/launch.sh" train.py
"""


def succeed(*programs):
    for program in programs:
        assert program.wait(280).returncode == 0, program.output
    return "".join(program.output for program in programs)


def check_and_train(alpha, beta, peer, inside=()):
    projects.install("ddp", alpha, beta)
    succeed(
        alpha.start(*inside, "unhang", "host", "--code", CODE),
        beta.start(*inside, "unhang", "join", CODE, "--peer", peer),
    )
    jobs = (host.start(*inside, "unhang-out/launch.sh", "train.py") for host in (alpha, beta))
    projects.assert_one_model(succeed(*jobs))


@pytest.mark.long
def test_in_containers(lab):
    alpha, beta = lab.pair()
    check_and_train(alpha, beta, alpha.address, CONTAINER)


def test_ctrl_c_ends_the_wait_of_a_containers_first_process(lab):
    alpha, _ = lab.pair()
    write(alpha, examples.pair())
    job = alpha.start(*CONTAINER, "./launch.sh", "job.py").expect("is waiting for")
    job.process.children()[0].send_signal(signal.SIGINT)
    assert job.wait(30).returncode == 130


@pytest.mark.long
def test_over_a_vpn(lab):
    alpha, beta, _ = lab.routed()
    for number, (host, other) in enumerate([(alpha, beta), (beta, alpha)], 1):
        host.env.clear()
        host.firewall("iifname wg0")
        host.start(PYTHON, "-c", TUNNEL, other.address).expect("up")
        host.sh("ip link set wg0 mtu 1420")
        host.add_address("wg0", f"10.8.0.{number}/24")
    check_and_train(alpha, beta, "10.8.0.1")
    assert "GLOO_SOCKET_IFNAME=wg0" in (beta.home / "unhang-out/launch.sh").read_text()


@pytest.mark.long
def test_as_a_schedulers_job(lab):
    """One task on each machine, with Slurm's variables, no terminal and a shared folder."""
    hosts = lab.pair()
    projects.install("lightning", hosts[0])
    jobs = []
    for number, host in enumerate(hosts):
        host.env = {"UNHANG_CODE": CODE, "FIRST": "alpha"}
        host.env |= {"SLURM_JOB_NAME": "train", "SLURM_JOB_ID": "7"}
        host.env |= {"SLURM_NODEID": str(number), "SLURM_PROCID": str(number)}
        host.env |= {"SLURM_NNODES": "2", "SLURM_NTASKS": "2", "SLURM_LOCALID": "0"}
        jobs.append(host.start("sh", "-c", BATCH_JOB, cwd=hosts[0].home))
    projects.assert_one_model(succeed(*jobs))
