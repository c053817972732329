"""A seeded case, and what is left of it under each way of starting it."""

import contextlib
import random
import shutil
import signal
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.core.launch import examples
from tests.lab import sshd
from tests.lab.hosts import PYTHON, UNHANG, wait_for

HERE = Path(__file__).parent
BYTES = 12
WAYS = ("launch.sh", "run", "watch", "window")
PHASES = ("starting", "in a collective", "saving", "in its error path", "finished")
HABITS = ("plain", "saves on a signal", "saves in except", "finishes its save")
SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT")
FAILURES = ("a rank raises", "a rank is killed")
LOSSES = ("unhang is killed", "unhang is suspended", "ssh is killed")
"""Plain torchrun has nothing of the kind to lose, so it runs undisturbed."""
BLOWS = (*SIGNALS, *FAILURES * 2, "the link is cut", *LOSSES)
CUT_SECONDS = 25
STUCK_SECONDS = 45
"""A job that writes nothing for so long is waiting for one of torch's timeouts."""


@dataclass(frozen=True)
class Case:
    phase: str
    habit: str
    blow: str
    procs: tuple[int, int] = (1, 1)
    victim: int = 1

    @classmethod
    def of(cls, seed):
        """Every 60 seeds in a row have each blow in each phase."""
        choose = random.Random(seed)
        procs = choose.choice([(1, 1), (1, 1), (2, 1), (1, 2), (2, 2)])
        phase, blow = PHASES[seed % len(PHASES)], BLOWS[seed % len(BLOWS)]
        return cls(phase, choose.choice(HABITS), blow, procs, choose.randrange(sum(procs)))


@dataclass(frozen=True)
class Outcome:
    whole: frozenset[str]
    """The files that were saved to their end."""
    succeeded: bool
    output: str

    def losses_against(self, plain):
        saved = {name for name in self.whole if name.endswith(".pt")}
        # A job that goes on needs no emergency save.
        needless = {"on-signal.pt", "in-except.pt"} if self.succeeded else set()
        lost = {name for name in plain.whole if name.endswith(".pt")} - saved - needless
        return sorted(lost) + ["success"] * (plain.succeeded and not self.succeeded)


def start(way, case, hosts):
    job = "job.py", case.phase, case.habit
    if way == "run":
        return [hosts[0].unhang("run", "--ssh", "trainer", "--", *job)]
    started = []
    for node, host in enumerate(hosts):
        torchrun = ["torchrun", "--nnodes=2", f"--node-rank={node}", "--master-addr=alpha"]
        torchrun += [f"--nproc-per-node={case.procs[node]}"]
        before = {
            "torchrun": torchrun,
            "watch": [UNHANG, "watch", "--", *torchrun],
            "launch.sh": ["./unhang-out/launch.sh"],
            "window": [PYTHON, HERE / "window_engine.py", "./unhang-out/launch.sh"],
        }
        started.append(host.start(*before[way], *job))
    return started


def named(hosts, *words):
    for process in (process for host in hosts for process in host.processes()):
        with contextlib.suppress(psutil.Error):
            if any(Path(word).name in words for word in process.cmdline()[:2]):
                yield process


def strike(way, case, hosts, launchers):
    """Returns whether it has killed the launchers, whose status then says nothing."""
    blow, ours = case.blow, [] if way == "torchrun" else [each.process for each in launchers]
    victim = hosts[case.victim >= case.procs[0]]
    if blow in SIGNALS:
        for launcher in launchers:
            with contextlib.suppress(psutil.Error):
                launcher.returncode is None and launcher.process.send_signal(signal.Signals[blow])
            time.sleep(1)
    elif blow == "a rank raises":
        (victim.home / f"fail-{case.victim}").touch()
    elif blow == "a rank is killed":
        victim.sh(f"kill -9 $(cat at-{case.victim})")
    elif blow == "the link is cut":
        chain = "chain in { type filter hook input priority 0; iif != lo drop; }"
        hosts[0].sh(f"nft 'table inet cut {{ {chain}; }}'")
        time.sleep(CUT_SECONDS)
        hosts[0].sh("nft delete table inet cut")
    elif blow == "unhang is suspended":
        for process in ours:
            process.suspend()
        time.sleep(CUT_SECONDS if ours else 0)
        for process in ours:
            process.resume()
            process.parent().resume()  # nsenter stops when its child does
    else:
        lost = [*named(hosts, "ssh")] if blow == "ssh is killed" and way == "run" else ours
        for process in lost:
            process.kill()
        return lost is ours and bool(ours)
    return False


def play(lab, case, way):
    hosts = sshd.pair(lab)
    for host in hosts:
        sshd.give_script(host, examples.pair(case.procs))
        shutil.copy(HERE / "job.py", host.home)

    def files():
        return {f.name: f.stat().st_size for host in hosts for f in host.home.glob("*[-.]*")}

    def is_over():
        jobs = (p for host in hosts for p in host.processes() if "job.py" in _words(p))
        return not any(jobs) and all(each.returncode is not None for each in launchers)

    launchers = start(way, case, hosts)
    wait_for(lambda: sum(name.startswith("at-") for name in files()) == sum(case.procs), 280)
    launchers_are_lost = strike(way, case, hosts, launchers)
    time.sleep(1)
    for host in hosts:
        (host.home / "go").touch()
    before, changed = None, 0
    while not is_over() and (before is None or time.monotonic() < changed + STUCK_SECONDS):
        if before != (before := files()):
            changed = time.monotonic()
        time.sleep(0.5)
    found = files()
    done = sum(name.startswith("done-") for name in found) == sum(case.procs)
    well = launchers_are_lost or all(each.returncode == 0 for each in launchers)
    whole = frozenset(name for name, size in found.items() if size == BYTES)
    output = "\n".join(f"[status {each.returncode}]\n{each.output}" for each in launchers)
    return Outcome(whole, done and well, output)


def _words(process):
    with contextlib.suppress(psutil.Error):
        return process.cmdline()
    return []
