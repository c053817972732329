"""Copies of a project in folders of this machine, with real channels, rsync and sftp between."""

import asyncio
import os
import socket
import subprocess
import sys
import textwrap
import time
from pathlib import Path

from unhang.core.base.tasks import together
from unhang.core.pairing.channel import Channel
from unhang.core.pairing.keys import Keys
from unhang.core.project.alignment import User, align
from unhang.core.project.divergence import diverged
from unhang.core.project.local import LocalProject
from unhang.core.project.peers import Peer, answer_host
from unhang.core.project.uses import UseWatcher

LABELS = ("alpha", "beta", "gamma")
RECORDER = Path(__file__).parents[3] / "core/recorder/uses.py"
# The job's own first line, in place of the hook that a run installs.
START = f"""
import importlib.util, sys
spec = importlib.util.spec_from_file_location("uses", {str(RECORDER)!r})
uses = importlib.util.module_from_spec(spec)
spec.loader.exec_module(uses)
uses.start()
sys.argv.pop(0)
with open(sys.argv[0]) as script:
    exec(compile(script.read(), sys.argv[0], "exec"), {{"step": uses.before_step}})
"""


def write(folder, files):
    """None removes a file. Each is a minute old, as what a person has saved would be."""
    for name, content in files.items():
        path = folder / name
        if content is None:
            path.unlink()
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(
            content if isinstance(content, bytes) else textwrap.dedent(content).encode()
        )
        os.utime(path, (time.time() - 60,) * 2)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    found = {str(path.relative_to(folder)): path.read_bytes() for path in files}
    return {n: c for n, c in found.items() if not n.startswith((".unhang/", "__pycache__/"))}


def kept(folder):
    return {n: c for run in (folder / ".unhang/kept").glob("*") for n, c in contents(run).items()}


async def _channels():
    one, other = socket.socketpair()
    return [
        Channel(*await asyncio.open_connection(sock=end), Keys(side, b"shared"))
        for end, side in ((one, "host"), (other, "join"))
    ]


class Machines:
    def __init__(self, root, number=2):
        self.folders = [root / label / "my project" for label in LABELS[:number]]
        self.alpha, self.beta = self.folders[:2]
        self.alpha.mkdir(parents=True)
        self.variables = [{"HF_HOME": str(f.parent / "hf")} for f in self.folders]
        self.pythons = [None] * number
        self.command = ["train.py"]
        self.told, self.questions = [], []

    def write(self, files):
        for folder in self.folders:
            write(folder, files)

    def align(self, *, copy=None, answer=None, allowed=(), ssh=True):
        async def ask(question):
            self.questions.append(question)
            return answer

        async def both():
            host, *others = self.projects
            ends = [await _channels() for _ in others]
            peers = [Peer("alpha", host)]
            peers += [Peer(n, e[0], n * ssh) for n, e in zip(LABELS[1:], ends, strict=False)]
            user = User(copy, tuple(allowed), ask, self.told.append)
            pairs = zip(ends, others, strict=True)
            answering = (answer_host(end[1], other, logged_in=ssh) for end, other in pairs)
            try:
                alignment, *starts = await together([align(peers, user), *answering])
            finally:
                await together(channel.close() for end in ends for channel in end)
            assert set(starts) == {alignment.may_start}
            return alignment

        each = zip(self.folders, self.pythons, self.variables, strict=True)
        self.projects = [LocalProject(f, self.command, p, v) for f, p, v in each]
        for project in self.projects:
            assert project.description  # Python 3.11 cannot parse source in two threads at once
        return asyncio.run(both())

    def run(self, **how):
        """The findings of a whole run: those that refuse it, or else those of its ranks."""
        alignment = self.align(**how)
        self.started = alignment.may_start
        if not self.started:
            return alignment.findings
        watchers, ranks = [], []
        for rank, project in enumerate(self.projects):
            environment = {**project.environment, **project.for_the_job, "RANK": str(rank)}
            watchers.append(UseWatcher.of(environment, os.getpid(), lambda: True))
            ranks.append(
                subprocess.Popen(
                    [sys.executable, "-S", "-c", START, *self.command],
                    cwd=project.folders.project,
                    env=environment,
                    text=True,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                )
            )
        self.output = [rank.communicate()[0] for rank in ranks]
        for watcher in watchers:
            watcher.finish()
        trouble = "".join(out for out, r in zip(self.output, ranks, strict=True) if r.returncode)
        uses = [(label, watcher.uses) for label, watcher in zip(LABELS, watchers, strict=False)]
        return diverged(uses, trouble=trouble, has_ended=True)
