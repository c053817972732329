#!/bin/sh
# Starts a PyTorch job on alpha (192.168.77.10) and beta (192.168.77.20). Written by unhang.
# Run the same command on each machine, in any order:
#   launch.sh train.py --epochs 3           a Python script, or -m and a module
#   launch.sh --each-rank uv run train.py   any program, once for each rank
#   launch.sh --once ./run.sh               a program that starts its own ranks
#
# Backend: gloo. It was tested.
# Path: It was tested.
# MASTER_ADDR: The address that every machine reaches.
master_addr=192.168.77.10 master_port=29500

# alpha runs rank 0 of a world of 2. With the settings below, this amounts to:
#   torchrun --nnodes=2 --node_rank=0 --nproc_per_node=1 --master_addr=192.168.77.10 --master_port=29500 train.py
node0() {
    # Keeps gloo on the tested path.
    export GLOO_SOCKET_IFNAME=eth0
    python=/run/python
}

# beta runs rank 1 of a world of 2. With the settings below, this amounts to:
#   torchrun --nnodes=2 --node_rank=1 --nproc_per_node=1 --master_addr=192.168.77.10 --master_port=29500 train.py
node1() {
    # Keeps gloo on the tested path.
    export GLOO_SOCKET_IFNAME=eth0
    python=/run/python
}

# ==== No settings below this line. The rest checks this machine and starts its ranks. ====
set -eu
stop() { printf 'launch.sh: %s\n' "$*" >&2; exit 1; }
case ${1:--h} in -h | --help)
    printf '%s\n' 'Usage: launch.sh [--master ADDRESS] [--any-world] [-m | --each-rank | --once] COMMAND...' \
        'Run the same command on each machine, in any order:' \
        '  launch.sh train.py --epochs 3           a Python script, or -m and a module' \
        '  launch.sh --each-rank uv run train.py   any program, once for each rank' \
        '  launch.sh --once ./run.sh               a program that starts its own ranks' >&2
    [ $# -gt 0 ] && exit 0 || exit 2
esac

# A machine is known by its address, or by a host name that no other has.
has_address() {
    if [ -r /proc/net/fib_trie ]; then
        grep -A1 " $1\$" /proc/net/fib_trie | grep -q '/32 host LOCAL'
    else
        { ip -o address || ifconfig; } 2>/dev/null | grep -Eq "inet6? $1[/ ]"
    fi
}
node='' known='' host=$(uname -n)
found() {
    known=yes
    [ "${UNHANG_NODE:-$1}" = "$1" ] || return 0
    [ "${node:-$1}" = "$1" ] || stop "This machine is both node $node and node $1, by its address or its name. Set UNHANG_NODE to one."
    node=$1
}
if has_address 192.168.77.10 || [ "$host" = alpha ]; then found 0; fi
if has_address 192.168.77.20 || [ "$host" = beta ]; then found 1; fi
[ -n "$known" ] || node=${UNHANG_NODE:-}

# Values left over from another job would overrule the plan.
unset MASTER_ADDR MASTER_PORT WORLD_SIZE RANK LOCAL_RANK LOCAL_WORLD_SIZE NODE_RANK GROUP_RANK \
    GLOO_SOCKET_IFNAME GLOO_DEVICE_TRANSPORT NCCL_SOCKET_IFNAME NCCL_SOCKET_FAMILY NCCL_COMM_ID \
    PYTHON_EXEC
case $node in
0) node0 ;;
1) node1 ;;
*) stop "This machine, $host, is not in the plan, which is for" 'alpha (192.168.77.10) and beta (192.168.77.20). If it is one of them, set UNHANG_NODE to its number, counting from 0.' ;;
esac
helper=$python  # Without it, any Python can still tell the other machines.
{ [ -f "$python" ] && [ -x "$python" ]; } || helper=$(command -v python3) ||
    stop "The interpreter $python is gone from $host. Restore it, or run unhang again."
exec "$helper" -c 'exec(open(3, encoding="utf-8").read())' \
    "$node" "$python" "$master_addr" "$master_port" "$@" 3<<'PYTHON'
import sys
sys.path[:] = filter(None, sys.path)  # files in the current folder must not hide modules
import atexit, base64, contextlib, ctypes, glob, importlib.util, json, os, select, shutil
import signal, socket, struct, subprocess, sysconfig, tempfile, time

NAMES, ADDRESSES, INTERFACES, PROCS = zip(
    ('alpha', "192.168.77.10", 'eth0', 1),
    ('beta', "192.168.77.20", 'eth0', 1),
)
KEY, WORLD, env = "46b483caa9eb7922", sum(PROCS), os.environ
me, python, master, port, job = int(sys.argv[1]), *sys.argv[2:4], int(sys.argv[4]), sys.argv[5:]
name, address, interface, first = NAMES[me], ADDRESSES[me], INTERFACES[me], sum(PROCS[:me])
family = socket.AF_INET6 if ":" in address else socket.AF_INET

def say(text):
    with contextlib.suppress(OSError):
        print("launch.sh:", text, file=sys.stderr, flush=True)

def stop(reason, status=1):
    say(reason)
    sys.exit(status)

def on_signal(handle):
    for number in map(vars(signal).get, ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK")):
        if number and signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, lambda number, _: handle(number))

def addresses():
    """Those of the planned interface, in the planned family."""
    with contextlib.suppress(OSError), socket.socket() as probe:
        import fcntl
        ipv4 = bytes(4) if ":" in address else socket.inet_aton(address)
        query = struct.pack("16sH2x4s16x", os.fsencode(interface), socket.AF_INET, ipv4)
        if not struct.unpack_from("H", fcntl.ioctl(probe, 0x8913, query), 16)[0] & 0x40:  # running
            stop(f"{interface} is down on {name}. Check its cable or its Wi-Fi.")
        if ":" not in address:
            return [fcntl.ioctl(probe, 0x8915, query)[20:24]]  # the planned one, or else the first
        rows = map(str.split, open("/proc/net/if_inet6"))
        return [bytes.fromhex(row[0]) for row in rows if row[5] == interface]
    return []

def present_address():
    if address.startswith("127.") or sys.platform == "darwin":
        return address
    found = [socket.inet_ntop(family, packed) for packed in addresses()]
    if address in found:
        return address
    for new in (new for new in found if not new.startswith(("127.", "169.254.", "fe80:"))):
        say(f"{name} now has the address {new} on {interface}, not {address}, and uses that.")
        if me == 0 and NAMES[1:] and new != master:
            say(f"On the other machines, add this before the other arguments: --master {new}")
        env.setdefault("GLOO_SOCKET_IFNAME", interface)  # the host name may give the old address
        return new
    stop(f"{name} no longer has {address} on an interface {interface}. Run unhang again.")

def check():
    """What is in the way on this machine, if anything."""
    for host in () if me else ("", master):
        with socket.socket(family) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name != "nt")
            try:
                probe.bind((host, port))
            except OSError as error:
                stop(f"Port {port} is not free on {name}: {error.strerror}. Is an earlier job running?")
    if mode:
        if not shutil.which(job[0]):
            return f"There is no program {job[0]} on {name}, or it is not executable."
    elif not os.path.isfile(python):
        return f"The interpreter {python} is gone from {name}. Restore it, or run unhang again."
    elif not importlib.util.find_spec("torch"):
        return f"{python} on {name} no longer has torch."
    elif job[0] in ("python", "python3", "torchrun"):
        return f'Leave out "{job[0]}" on {name}: launch.sh train.py'
    elif job[0].endswith((".sh", ".bat", ".cmd")) or not os.path.exists(job[0]) and shutil.which(job[0]):
        return f"{job[0]} on {name} is not a Python script. Put --each-rank or --once before it."
    elif job[0] != "-m" and not os.path.exists(job[0]):
        return f"There is no script {job[0]} on {name}, in {os.getcwd()}."

def unkept_rule():
    """Whether a reboot has removed a firewall rule that unhang added here, and what to say."""
    state = env.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    added, kept = {}, set()
    for path in glob.glob(glob.escape(state) + "/unhang/firewall-journal/*.json"):
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError), open(path) as file:
            entry = json.load(file)
            rule = entry["change"]
            key = rule["firewall"], rule["peer"], str(rule["ports"])
            if entry["host"] == socket.gethostname() and key[1] in (*ADDRESSES, master):
                if rule["type"] == "kept-rule":
                    kept.add(key)
                elif key[0] in ("firewalld", "nftables", "iptables"):
                    added[key] = max(added.get(key, 0), os.path.getmtime(path))
    for key in sorted(added.keys() - kept):
        rebooted = added[key] < time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
        return rebooted, (
            f"the likely cause is the firewall on {name}. The {key[0]} rule that unhang added for {key[1]} was not"
            f" kept, and {'a reboot has removed it' if rebooted else 'a reload removes it'}. Run unhang again with --keep-fix."
        )
    return False, ""

# The machines meet on the master port before the job takes it. Each keeps its connection to the
# machine of rank 0, which passes on how each has ended.
GREETING = "unhang launch " + KEY[:6]
links, absent, problems, obstacle = {}, set(range(len(NAMES))) - {me}, [], ""
rebooted, suspect = unkept_rule()
suspect = suspect and f" If the machines do not connect, {suspect}"

def send(text, *to):
    for link in to:
        with contextlib.suppress(OSError):
            link.sendall(" ".join(text[:400].split()).encode(errors="replace") + b"\n")

def receive(link, seconds=0):
    """The next line, or "" if none has come."""
    if not select.select([link], [], [], seconds)[0]:
        return ""
    data = link.recv(2048, socket.MSG_PEEK)
    if not data:
        raise EOFError("the connection was closed")
    line = link.recv(data.index(b"\n") + 1) if b"\n" in data else b""
    return "".join(filter(str.isprintable, line.decode(errors="replace")))

def missing():
    return " and ".join(f"{NAMES[n]} ({ADDRESSES[n] if n else master})" for n in sorted(absent))

def waiting():
    """Repeats until the time is up. `absent` and `problems` change meanwhile."""
    began = reminded = time.monotonic()
    while not (problems and time.monotonic() > problems[0][1] + 3):
        if time.monotonic() - began > 600:
            return fail(f"{name} gave up on {missing()} after 10 minutes.{obstacle}{suspect}")
        if time.monotonic() - reminded > 30:
            reminded = time.monotonic()
            say(f"Still waiting for {missing()} after {reminded - began:.0f} s.{obstacle}{suspect}")
        yield

def fail(problem):
    say(problem)
    problems.append((problem, time.monotonic()))

def gather():
    """On the machine of rank 0. Only a caller that knows the key counts."""
    callers = []
    with socket.create_server((master, port), family=family) as server:
        for _ in waiting():
            if select.select([server], [], [], 0.02)[0]:
                with contextlib.suppress(OSError):
                    callers = [*callers[-50:], server.accept()[0]]
                    send(GREETING, callers[-1])
            for node, link in [*links.items(), *((None, link) for link in callers)]:
                try:
                    key, number, problem = [*receive(link).split(" ", 2), "", ""][:3]
                except (OSError, EOFError):
                    if node is None:
                        callers.remove(link)
                    elif links.get(node) is link and not problems:  # it may be started again
                        links.pop(node).close()
                        absent.add(node)
                    continue
                if node is None and key == KEY and number in map(str, range(1, len(NAMES))):
                    callers.remove(link)
                    links[int(number)] = link
                    absent.discard(int(number))
                    if problem:
                        fail(problem)
            if not absent:
                break
    send(problems[0][0] if problems else "go", *links.values())

def join():
    """On the others. An earlier job may still have the port, so the other end speaks first."""
    global obstacle
    for _ in waiting():
        try:
            if not links:
                links[0] = socket.create_connection((master, port), timeout=3)
                if receive(links[0], 3) != GREETING:
                    raise OSError("another job, or the script of another checkup, has the port")
                send(f"{KEY} {me} {problems[0][0] if problems else ''}", links[0])
                obstacle = ""
            answer = "go" if problems else receive(links[0], 1)
            if answer:
                return answer == "go" or fail(answer)
        except (OSError, EOFError) as error:
            links.clear()
            obstacle = f" Port {port}: {error}. If {NAMES[0]} has a new address, add --master ADDRESS."
            time.sleep(0.05)

def meet(problem):
    """Returns when every machine is here and has passed its checks."""
    if rebooted:  # the meeting may succeed, and the job then hang on a data port
        say(suspect.strip())
    if problem:
        fail(problem)
    elif absent and "UNHANG_STARTS_ALL" not in env:
        say(f"{name} is waiting for {missing()}. Run the same command there.")
    if absent:
        join() if me else gather()
    if problems:
        sys.exit(1)
    for node in links:
        links[node].setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)  # routers forget idle ones
        with contextlib.suppress(OSError, AttributeError):
            links[node].setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 60)
    if links:
        say("All machines are here. Starting the job.")

def set_variables():
    for stale in [variable for variable in env if variable.startswith(("PET_", "TORCHELASTIC_"))]:
        del env[stale]
    layout = dict(MASTER_ADDR=master, MASTER_PORT=port, NODE_RANK=me, NNODES=len(NAMES), NPROC_PER_NODE=PROCS[me])
    if mode == "--once":  # torchrun takes its options from these
        layout.update({"PET_" + variable: value for variable, value in layout.items()})
    else:
        layout.update(TORCHELASTIC_RUN_ID="none", TORCHELASTIC_RESTART_COUNT=0, TORCHELASTIC_MAX_RESTARTS=0)
    layout.update(WORLD_SIZE=WORLD, LOCAL_WORLD_SIZE=PROCS[me], FIRST_RANK=first, GROUP_RANK=me,
                  GROUP_WORLD_SIZE=len(NAMES), ROLE_WORLD_SIZE=WORLD, ROLE_NAME="default")
    env.update({variable: str(value) for variable, value in layout.items()})
    if PROCS[me] > 1:
        env.setdefault("OMP_NUM_THREADS", "1")  # as torchrun does, or each rank takes every core
    if mode:  # The tested environment's programs come first, unless another one is active.
        path, own = os.get_exec_path(), [os.path.dirname(python), sysconfig.get_path("scripts")]
        behind = own[0] in path or "VIRTUAL_ENV" in env or "CONDA_PREFIX" in env
        env["PATH"] = os.pathsep.join(path + own if behind else own + path)
        env.setdefault("PYTHONUNBUFFERED", "1")
    for n in range(1, len(job)):
        if job[n] == "launch" and os.path.basename(job[n - 1]) == "accelerate":
            job[n + 1 : n + 1] = ["--main_process_port", str(port)]  # no variable can set this
            break

# Each Python process of the job runs this first, and notes whether it joined the planned world.
HOOK = '''
import atexit, contextlib, importlib.machinery, os, sys
folder, finder = os.path.dirname(__file__), importlib.machinery.PathFinder

def note(fact):
    with contextlib.suppress(OSError):
        open(os.path.join(folder, fact), "w").close()

@contextlib.contextmanager
def noted(dist):
    note("joining")
    yield
    note("world-" + str(dist.get_world_size()))
    atexit.register(lambda: hasattr(sys, "last_value") or note("ended-" + str(os.getpid())))
    used = dist.get_backend()
    if used in ("gloo", "nccl") and used != "gloo" and os.environ.get("LOCAL_RANK", "0") == "0":
        print(f"launch.sh: The job uses {used}, but the checkup tested gloo.",
              "Every machine must use the same backend.", file=sys.stderr)

class Imports:
    def find_spec(self, module, path=None, target=None):
        if module in ("lightning.fabric", "lightning_fabric", "pytorch_lightning.trainer"):
            note("lightning")
        if module == "accelerate.state":
            import torch
            if not getattr(torch, "accelerator", torch.cuda).device_count():
                os.environ["ACCELERATE_USE_CPU"] = "true"  # or each rank would train alone
        if module == "torch.distributed.distributed_c10d":
            spec = finder.find_spec(module, path)
            if spec:
                load = spec.loader.exec_module
                spec.loader.exec_module = lambda dist: load(dist) or adapt(dist)
            return spec

def adapt(dist):
    note("torch")
    dist.init_process_group = noted(dist)(dist.init_process_group)

sys.meta_path.insert(sys.meta_path.index(finder), Imports())
sys.path[:] = [entry for entry in sys.path if entry != folder]
this = sys.modules.pop("sitecustomize")
with contextlib.suppress(ImportError):
    import sitecustomize  # the one that this file hides
sys.modules.setdefault("sitecustomize", this)
'''

children, notes, signals, endings = [], set(), [], {}

def start():
    with open(os.path.join(folder, "sitecustomize.py"), "w") as hook:
        hook.write(HOOK)
    env["PYTHONPATH"] = os.pathsep.join(filter(None, [folder, env.get("PYTHONPATH")]))
    options = dict(start_new_session=True, stdout=sys.stdout, stderr=sys.stderr)
    if sys.platform == "linux":  # the ranks end with this process
        options["preexec_fn"] = lambda prctl=ctypes.CDLL(None).prctl: prctl(1, signal.SIGTERM)
    command = [shutil.which(job[0]), *job[1:]] if mode else [python, "-u", *job]
    for local in range(1 if mode == "--once" else PROCS[me]):
        if mode != "--once" or PROCS[me] == 1:
            env.update(RANK=str(first + local), ROLE_RANK=str(first + local), LOCAL_RANK=str(local))
        children.append(subprocess.Popen(command, **options))

def running():
    return [child for child in children if child.poll() is None]

def descendants():
    """On Linux, also what the ranks started in other sessions."""
    for file in glob.glob("/proc/[0-9]*/environ") if sys.platform == "linux" else ():
        with contextlib.suppress(OSError), open(file, "rb") as variables:
            if os.fsencode(folder) in variables.read():
                yield int(file.split("/")[2])

def signal_ranks(number):
    for child in running():
        with contextlib.suppress(OSError):
            os.killpg(child.pid, number)

def ended(node, how, text=""):
    """Notes how a machine has ended, once, and tells the others."""
    if node not in endings:
        endings[node] = how, time.monotonic()
        send(f"{node} {how} {text}", *(links[n] for n in links if n != node and me in (0, node)))
        if text:
            say(text)

def wait(seconds, condition):
    deadline = time.monotonic() + seconds
    while True:
        with contextlib.suppress(OSError):
            notes.update(os.listdir(folder))
        for node in [*links]:
            try:
                while line := receive(links[node]):
                    number, how, text = [*line.split(" ", 2), ""][:3]
                    ended(int(number), how, text)
            except EOFError:
                ended(node, "failed", f"launch.sh was killed on {NAMES[node]}.")
                del links[node]
            except (OSError, ValueError) as error:  # The job may outlast a fault of the network.
                ended(node, "unknown", f"{name} no longer hears from {NAMES[node]}: {error}.")
                del links[node]
        if condition() or time.monotonic() > deadline:
            return condition()
        time.sleep(0.02)

def failed():
    """A rank that crashes after its last line must not cost another rank its checkpoint."""
    return any(c.poll() and (0 < c.poll() < 256 or f"ended-{c.pid}" not in notes) for c in children)

def in_init():
    return "joining" in notes and not any(note.startswith("world-") for note in notes)

def lost():
    """The machines without which the job cannot go on."""
    return [node for node, (how, at) in endings.items()
            if how == "failed" or how == "absent" and in_init() and time.monotonic() > at + 2]

def advice():
    """If the ranks use torch, and have not joined the planned world."""
    if any_world or "torch" not in notes or f"world-{WORLD}" in notes:
        return ""
    if "lightning" in notes:
        return f" In Lightning, write Trainer(num_nodes={len(NAMES)}, devices={PROCS[me]})."
    return " The job must call init_process_group, and give it no rank, world size or address."

def conclude():
    """Tells the others how the ranks here have ended, and returns their status."""
    worst = min(children, key=lambda c: (not c.poll(), c.poll() == 1), default=None)  # 1 may follow
    status = worst and worst.poll() or 0
    status = 128 - status if status < 0 else status
    if signals and (running() or failed()):
        ended(me, "failed", f"The job was stopped on {name} by {signal.Signals(signals[0]).name}.")
    elif status:
        who = "The job" if mode == "--once" else f"Rank {first + children.index(worst)}"
        hint = advice() if "lightning" in notes and not in_init() else ""
        ended(me, "failed" if failed() else "finished", f"{who} on {name} failed with status {status}.{hint}")
    elif running():
        say(f"Stopping the job on {name}, because it has ended on {NAMES[[*lost(), me][0]]}.")
        ended(me, "stopped")
    elif advice() and not signals:
        status = 1
        ended(me, "absent", f"The ranks on {name} ended without joining a world of {WORLD}. "
                            f"If they trained, they trained alone.{advice()}")
    ended(me, "finished" if f"world-{WORLD}" in notes else "absent")
    return ctypes.c_int32(status).value or int(bool(running()))

def run():
    decided = lambda: not running() or signals or failed() or lost()
    gone = lambda: not running() and not any(descendants())
    on_signal(lambda number: (signals.append(number), signal_ranks(number)))
    try:
        start()
    except OSError as error:
        ended(me, "failed", f"{name} cannot start {job[0]}: {error.strerror}.")
    if not wait(60, decided) and in_init():
        say(f"The ranks on {name} still wait in init_process_group. If the others do too, run unhang again.")
    elif not decided() and advice():
        say(f"The ranks on {name} have not yet joined a world of {WORLD}. "
            f"If they are training, they train alone.{advice()}")
    wait(float("inf"), decided)
    if not signals:
        wait(2, lambda: not running())  # the rank that failed first may still be saying why
    elif not wait(1, gone):
        grace = 5 if in_init() else 30
        say(f"The ranks on {name} have {grace} s to stop. Press Ctrl-C again to end them now.")
        wait(grace - 1, lambda: gone() or signals.count(signal.SIGINT) > 1)
    status = conclude()
    if status or signals:
        signal_ranks(signal.SIGTERM)
        wait(0 if signals else 5, gone)
        for pid in {*descendants(), *(child.pid for child in running())}:
            with contextlib.suppress(OSError):
                os.kill(pid, 9)
        wait(2, gone)
    heard = lambda: signals or not links or len(endings) == len(NAMES)
    if not wait(3, heard) and not status and not lost():
        say(f"{name} has finished, and waits up to 5 minutes for the others to finish.")
        wait(300, lambda: heard() or lost())
    return 128 + signals[0] if signals else status or int(bool(lost()))

mode, any_world = None, WORLD == 1
while job and job[0].partition("=")[0] in ("--each-rank", "--once", "--master", "--any-world"):
    option, _, value = job.pop(0).partition("=")
    if option == "--master":
        master = value or (job.pop(0) if job else "")
    elif option == "--any-world":
        any_world = True
    else:
        mode = option
job = job[1:] if job[:1] == ["--"] else job
if not job or job[0] in ("-h", "--help", "/?"):
    print('Usage: launch.sh [--master ADDRESS] [--any-world] [-m | --each-rank | --once] COMMAND...\nRun the same command on each machine, in any order:\n  launch.sh train.py --epochs 3           a Python script, or -m and a module\n  launch.sh --each-rank uv run train.py   any program, once for each rank\n  launch.sh --once ./run.sh               a program that starts its own ranks', file=sys.stderr)
    sys.exit(0 if job else 2)
on_signal(lambda number: sys.exit(128 + number))
try:
    socket.inet_pton(family, master)
except OSError:
    stop(f"--master takes an address like {ADDRESSES[0]}, not {master!r}.", 2)
address = present_address()
master = master if me else address
set_variables()
meet(check())
folder = tempfile.mkdtemp(prefix="launch-")
atexit.register(shutil.rmtree, folder, ignore_errors=True)
sys.exit(run())
PYTHON
