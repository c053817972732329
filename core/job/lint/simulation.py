"""Walks a script as each of a few ranks: from its top, then from each function not yet reached."""

from collections.abc import Callable, Iterator

from .flow import Left
from .process import Budget
from .pytorch import TorchProcess
from .script import Script
from .trace import Run, Trace
from .values import ANY, FunctionNode

MAX_STEPS = 500_000
"""A few seconds' work."""
_MAX_RANKS = 4


def simulate(script: Script) -> Iterator[Run]:
    budget, tree = Budget(MAX_STEPS), script.tree

    def start(world: int) -> tuple[list[TorchProcess], Run]:
        ranks = sorted({*range(min(world, _MAX_RANKS - 1)), world - 1})
        processes = [TorchProcess(rank, world, budget) for rank in ranks]
        for process in processes:
            # If this file starts no group, another module has.
            process.initialised = "init_process_group" not in script.source
        return processes, Run([_follow(p, lambda p: p.run(tree.body)) for p in processes], True)

    processes, run = start(2)
    # With a size that the script does not fix, a third rank might be one that it never has.
    sizes = {init.world.fixed for init in run.traces[0].inits}
    if len(sizes) == 1 and (size := sizes.pop() or 0) > 2:
        processes, run = start(size)
    yield run

    shared = [node for node in processes[0].defined if all(node in p.defined for p in processes)]
    for node in sorted(shared, key=lambda node: getattr(node, "name", "") in script.words):
        if not any(node in process.entered for process in processes):
            yield Run([_from_function(process, node) for process in processes], False)


def _from_function(process: TorchProcess, node: FunctionNode) -> Trace:
    process.initialised, process.importing, process.maybe_left = True, False, []
    with process.aside():
        return _follow(process, lambda p: p.enter(p.defined[node], [], {"**": ANY}, 0))


def _follow(process: TorchProcess, walk: Callable[[TorchProcess], object]) -> Trace:
    process.trace = Trace(process.rank)
    try:
        walk(process)
    except Left as left:
        process.trace.failed |= left.how.is_own_failure
    return process.trace
