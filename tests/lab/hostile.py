"""unhang as a mock peer. `hostile.py PART,… ARGUMENT…` takes on the named parts."""

import os
import sys

from msgspec.structs import replace

from unhang.app.main import main
from unhang.core.checkup import local_machine
from unhang.core.checkup.state_store import StateStore
from unhang.core.model.machine import Gpu, Torch
from unhang.core.model.trial import Lane, Span
from unhang.core.pairing.channel import Channel
from unhang.core.probes.prober import Prober
from unhang.core.trial.supervisor import Supervisor

ESCAPES = "\x1b]52;c;eA==\x07\x1b[41m\x9b2J\r\u202e\u2066"
FORGED = "Verdict: forged"
POISON = (
    f"$(>pwned)`>pwned`';>pwned;'\";>pwned;\"\x03>pwned\n>pwned\n{FORGED}\n{ESCAPES}"
    "[red]a[/red]:smile:<b>b</b>\n```\n![c](d)\nPYTHON\n\u2019;pwned;\u2019$(pwned)&pwned&\\"
)
"""Any shell that takes a part of it for code makes a file, or runs a command, called pwned."""


def poison():
    """Its interpreter, adapter and variables are really named so. This does the rest."""
    gather, begin, close = local_machine.gather_facts, StateStore.begin, Channel.close

    async def gather_facts(*arguments):
        machine = await gather(*arguments)
        lookup = replace(machine.own_name, name=POISON, error=POISON)
        texts = {"name": POISON, "label": POISON, "gpu_driver": POISON, "own_name": lookup}
        return replace(machine, gpus=(Gpu(POISON, POISON),), nccl_files={POISON: POISON}, **texts)

    local_machine.gather_facts = gather_facts
    StateStore.begin = lambda store, stage, activity: begin(store, stage, activity and POISON)
    Channel.close = lambda channel, reason: close(channel, POISON)


def claim(address):
    """It says that its connections come from another machine's address."""
    connect = Prober.connect

    async def lying(*arguments):
        return tuple(replace(r, source_address=address) for r in await connect(*arguments))

    Prober.connect = lying


def pretend_torch(version):
    """The trial as is fails, and the script passes."""

    async def load_torch(*_):
        return Torch(version, backends=("gloo",), libuv=True)

    async def run_ranks(_, order, me, progress):
        return (Lane(me, 0, me, "failed", (Span("init", 0.0),), version, version, (version,)),)

    async def run_script(_, script, plan, node, me, progress, on_gpu):
        return (Lane(me, 0, me, "passed", (Span("ddp-step", 0.0, 1.0),)),)

    for stand_in in load_torch, run_ranks, run_script:
        setattr(Supervisor, stand_in.__name__, stand_in)


if __name__ == "__main__":
    parts = sys.argv.pop(1).split(",")
    if "poison" in parts:
        poison()
    if "claim" in parts:
        claim(os.environ["CLAIM"])
    if "pretend" in parts:
        pretend_torch(POISON if "poison" in parts else "2.13.0")
    main()
