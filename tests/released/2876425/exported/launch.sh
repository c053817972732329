#!/bin/sh
# Starts a PyTorch job on alpha (192.168.77.10) and beta (192.168.77.20). Written by unhang.
# Run this same file on each machine, in any order:  ./launch.sh train.py --epochs 3
#
# Backend: gloo. It was tested.
# Path: It was tested.
set -eu

stop() { printf 'launch.sh: %s\n' "$*" >&2; exit 1; }

case ${1:--h} in -h | --help)
    printf 'Usage: %s [-m] SCRIPT [ARGUMENT...]\nRun it on %s.\n' "$0" 'alpha (192.168.77.10) and beta (192.168.77.20)' >&2
    [ $# -gt 0 ] && exit 0 || exit 2
esac

# Values left over from another job would overrule the plan.
unset MASTER_ADDR MASTER_PORT WORLD_SIZE RANK LOCAL_RANK LOCAL_WORLD_SIZE NODE_RANK GROUP_RANK \
    GLOO_SOCKET_IFNAME GLOO_DEVICE_TRANSPORT NCCL_SOCKET_IFNAME NCCL_SOCKET_FAMILY NCCL_COMM_ID \
    PYTHON_EXEC
for stale in $(env | grep -Eo '^(PET|TORCHELASTIC)_[A-Z_]*'); do unset "$stale"; done

# Each machine is known by its address, so that ranks cannot be mixed up.
has_address() {
    if [ -r /proc/net/fib_trie ]; then
        grep -A1 " $1\$" /proc/net/fib_trie | grep -q '/32 host LOCAL'
    else
        { ip -o address || ifconfig; } 2>/dev/null | grep -Eq "inet6? $1[/ ]"
    fi
}
node='' host=$(uname -n) moved=''
found() {
    [ "${UNHANG_NODE:-$1}" = "$1" ] || return 0
    [ -z "$node" ] || stop "This machine is both node $node and node $1. Set UNHANG_NODE to one."
    node=$1 planned_host=$2
}
if has_address 192.168.77.10; then found 0 alpha
elif [ "$host" = alpha ]; then moved="${moved:+$moved or }192.168.77.10"; fi
if has_address 192.168.77.20; then found 1 beta
elif [ "$host" = beta ]; then moved="${moved:+$moved or }192.168.77.20"; fi
[ -z "$moved" ] || [ "$host" = "${planned_host:-}" ] ||
    stop "$host no longer has the address $moved. Connect it as before, or run unhang again."

case $node in
0)
    # alpha runs rank 0 of a world of 2.
    name=alpha interface=eth0 address=192.168.77.10 procs=1
    others='beta (192.168.77.20)'
    python=/run/python
    # Keeps gloo on the tested path.
    export GLOO_SOCKET_IFNAME=eth0
    ;;
1)
    # beta runs rank 1 of a world of 2.
    name=beta interface=eth0 address=192.168.77.20 procs=1
    others='alpha (192.168.77.10)'
    python=/run/python
    # Keeps gloo on the tested path.
    export GLOO_SOCKET_IFNAME=eth0
    ;;
*) stop "This machine, $host, is not in the plan, which is for" 'alpha (192.168.77.10) and beta (192.168.77.20).' ;;
esac
if [ ! -f "$python" ] || [ ! -x "$python" ]; then
    stop "The interpreter $python is gone from $name. Restore it, or run unhang again."
fi

# torchrun gives each rank its RANK and WORLD_SIZE, and these two:
# MASTER_ADDR: The address that every machine reaches.
exec "$python" -c 'exec(open(3).read())' "$name" "$interface" "$address" "$others" \
    torch.distributed.run --nnodes=2 --node_rank="$node" --nproc_per_node="$procs" \
    --master_addr=192.168.77.10 --master_port=29500 \
    --max_restarts=0 --monitor_interval=0.1 --rdzv_conf=timeout=600 -- "$@" 3<<'PYTHON'
# The last checks, and then torchrun in its static form.
import sys
sys.path[:] = filter(None, sys.path)  # files in the current folder must not hide modules
import contextlib, fcntl, gc, importlib.util, os, signal, socket, struct, time

name, interface, address, others, torchrun = sys.argv[1:6]
split = sys.argv.index("--", 6)
options, job = sys.argv[6:split], sys.argv[split + 1 :]
master, port = "192.168.77.10", 29500
is_master = "--node_rank=0" in options
signal.signal(signal.SIGINT, signal.SIG_DFL)  # torch ignores Python's Ctrl-C while it waits

def say(text):
    print("launch.sh:", text, file=sys.stderr, flush=True)

def stop(reason):
    say(reason)
    sys.exit(1)

def preflight():
    if not importlib.util.find_spec("torch"):
        stop(f"{sys.executable} on {name} no longer has torch.")
    if job[0] != "-m" and not os.path.exists(job[0]):
        stop(f"There is no script {job[0]} on {name}, in {os.getcwd()}.")
    for host in ("", master) if is_master else ():
        with socket.socket(socket.AF_INET6 if ":" in master else socket.AF_INET) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name != "nt")
            try:
                probe.bind((host, port))
            except OSError as error:
                stop(f"Port {port} is not free on {name}: {error.strerror}. Is an earlier job running?")
    if others:
        say(f"{name} is waiting for {others}. Run the same command there.")

def wait_for_master(needed=lambda: True):
    started = reminded = time.monotonic()
    while not is_master and needed():
        try:
            return socket.create_connection((master, port), timeout=3).close()
        except OSError as error:
            now = time.monotonic()
            if now - started > 600:
                stop(f"Gave up on {master} port {port} after 10 minutes: {error}.")
            if now - reminded > 30:
                say(f"Still waiting for {master} port {port} after {now - started:.0f} s: {error}.")
                reminded = now
            time.sleep(0.05)

def check_interface():
    ipv4 = bytes(4) if ":" in address else socket.inet_aton(address)
    query = struct.pack("16sH2x4s16x", os.fsencode(interface), socket.AF_INET, ipv4)
    with socket.socket() as probe, contextlib.suppress(OSError):
        if not struct.unpack_from("H", fcntl.ioctl(probe, 0x8913, query), 16)[0] & 0x40:  # running
            stop(f"{interface} is down on {name}. Check its cable or its Wi-Fi.")
        if ":" in address:
            rows = [line.split()[::5] for line in open("/proc/net/if_inet6")]
            if [socket.inet_pton(socket.AF_INET6, address).hex(), interface] in rows:
                return
        elif ipv4[0] == 127 or fcntl.ioctl(probe, 0x8915, query)[20:24] == ipv4:  # its address
            return
    stop(f"{name} no longer has {address} on an interface {interface}. Run unhang again.")

if sys.platform == "linux":
    check_interface()
preflight()

gc.disable()  # searching what torch imports for garbage only delays the start and the exit
run = importlib.import_module(torchrun)
from torch.distributed.elastic.agent.server import SimpleElasticAgent
from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
gc.freeze()
gc.enable()

# torchrun would expand $ in the job's arguments, and take some of them for its own.
job = [word.replace("$", "$$") for word in job]
split = 2 if job[0] == "-m" else 1
arguments = run.parse_args(options + job[:split])
arguments.training_script_args = job[split:]
socket.getfqdn = lambda name="": socket.gethostname()  # only for logs, and slow without DNS

# Two additions to torchrun's agent. A torch without these methods never calls them.
def exit_barrier(agent, wait=getattr(SimpleElasticAgent, "_exit_barrier", None)):
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, signal.SIG_DFL)  # the ranks have ended, and torch waits again
    if agent.get_worker_group().state.name != "FAILED":  # old versions wait even then
        if others:
            say(f"{name} has finished, and waits up to 5 minutes for the others to finish.")
        wait(agent)

def rendezvous(agent, group, meet=getattr(SimpleElasticAgent, "_rendezvous", None)):
    meet(agent, group)
    if others:
        say("All machines are here. Starting the job.")

SimpleElasticAgent._exit_barrier, SimpleElasticAgent._rendezvous = exit_barrier, rendezvous
wait_for_master()
try:
    run.run(arguments)
except ChildFailedError as error:  # torchrun would turn the job's exit status into 1
    print(error, file=sys.stderr)
    codes = [failure.exitcode for failure in error.failures.values()]
    status = min(codes, key=lambda code: (code == -signal.SIGTERM, code == 1))
    sys.exit(status if status > 0 else 128 - status)
except Exception as error:
    if hasattr(error, "sigval"):
        sys.exit(128 + error.sigval)
    stop(f"torchrun failed on {name}: {error}")
PYTHON
