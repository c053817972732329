"""Walks a script as each of a few ranks: from its top, then from each function not yet reached."""

import ast
import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace

from ..source.launching import Launching
from ..source.script import Script
from .flow import Left
from .frameworks import FrameworkProcess
from .shared import Simulation
from .trace import Run, Trace
from .values import ANY, OWN, Function, FunctionNode, Instance, Scope, Tag, Val

_MAX_RANKS = 6
_LARGEST_RANK = 1024
_ARGUMENTS = {
    "": ANY,
    "own": ANY.plus(Tag.DATA | Tag.OPTIONAL),
    "outputs": ANY.plus(Tag.DATA | Tag.PRESENT),
}


def simulate(simulation: Simulation) -> Iterator[Run]:
    processes = [_start(simulation, rank, rank, 2) for rank in range(2)]
    inits = processes[0].trace.inits
    # With a size that the script does not fix, a third rank might be one that it never has.
    named = {rank for rank in processes[0].named_ranks if 1 < rank < _LARGEST_RANK}
    sizes = {init.world.fixed or (init.spawn and init.spawn.count.fixed) for init in inits}
    world = (sizes.pop() if len(sizes) == 1 else None) or max(named, default=1) + 1
    if world > 2:
        ranks = sorted(rank for rank in {0, 1, 2, world - 1, *named} if rank < world)
        processes = [_start(simulation, rank, rank, world) for rank in ranks[:_MAX_RANKS]]
    elif _may_span_machines(simulation.script, processes[0].trace):
        processes.append(_start(simulation, 1, 0, 2))
    yield Run([process.trace for process in processes], True)

    idle, first = simulation.project.idle_functions(simulation.script.path), processes[0]
    seen = {n for n, f in first.defined.items() if n.lineno in idle and not first.hooks_around(f)}
    while new := [node for node in _functions(processes) if node not in seen]:
        seen.update(new)  # following them can define more
        for node in sorted(new, key=lambda node: _turn(processes[0], node)):
            if not any(node in process.entered for process in processes):
                yield from _from_function_on_all(processes, node)


def _from_function_on_all(processes: list[FrameworkProcess], node: FunctionNode) -> Iterator[Run]:
    """Most functions have nothing to do with the ranks, which following one rank shows."""
    first = processes[0]
    before = first.rank_tests, len(first.defined)
    trace = _from_function(first, node)
    is_hook = first.hook(first.defined[node]).gets or getattr(node, "name", "") == "__init__"
    if trace.collectives or is_hook or before != (first.rank_tests, len(first.defined)):
        yield Run([trace, *(_from_function(process, node) for process in processes[1:])], False)


def _functions(processes: list[FrameworkProcess]) -> Iterator[FunctionNode]:
    """Those of the checked script that all ranks have defined."""
    return (node for node in processes[0].defined if all(node in p.defined for p in processes))


def _turn(process: FrameworkProcess, node: FunctionNode) -> tuple[bool, ...]:
    """Callers come first. A hook that gets a batch comes before those that read what it keeps."""
    name, gets = getattr(node, "name", ""), process.hook(process.defined[node]).gets
    return process.script.uses(name), name != "__init__" and "own" not in gets


def _may_span_machines(script: Script, trace: Trace) -> bool:
    """Whether the local rank, which the script tests, can differ from the rank."""
    on_one = any(init.spawn or init.rank.has(Tag.LOCAL) for init in trace.inits)
    return script.shows("local_(?:rank|main|process)") and not (
        on_one or Launching([script]).one_machine
    )


def _start(simulation: Simulation, rank: int, local: int, world: int) -> FrameworkProcess:
    process, script = FrameworkProcess(simulation, rank, local, world), simulation.script
    # If this file starts no group, another module has.
    process.initialised = "init_process_group" not in script.source
    _follow(process, lambda: process.run(script.tree.body))
    return process


def _from_function(process: FrameworkProcess, node: FunctionNode) -> Trace:
    process.initialised, process.importing, process.maybe_left = True, False, []
    process.ended, process.evaluating = False, False
    process.seeded |= "seed" in process.script.source or not process.trace.inits
    function = _on_an_object(process, process.defined[node])
    hook = process.hook(function)
    args = [_ARGUMENTS.get(kind) or Val(Instance(kind), Tag.GUESS) for kind in hook.gets]

    def walk() -> None:
        result = process.enter(function, args, {"**": ANY}, 0, hook.first_only)
        if hook.returns_loss:
            _backward_after(process, node)
        if hook.returns_loader and not isinstance(node, ast.Lambda):
            start = len(process.trace.collectives)
            process.collective("backward", node.body[-1].lineno, label="the training loop")
            process.uneven_since(start, node.body[-1], result.tags)

    with process.memory.aside() as changes:
        trace = _follow(process, walk)
    # What one hook keeps of the rank's data is there for the next.
    for (scope, name), value in changes.items():
        if scope.kind == "object" and value.has(OWN) and "own" in hook.gets:
            process.memory.put(scope, name, value)
    return trace


def _on_an_object(process: FrameworkProcess, method: Function) -> Function:
    """A method needs the attributes that its object got from `__init__`."""
    made = process.classes.get(method.scope)
    if made is None or getattr(method.node, "name", "") == "__init__":
        return method
    if made not in process.objects:
        entered = set(process.entered)
        process.trace = Trace(process.rank, process.local)
        with contextlib.suppress(Left):
            process.construct(made, [], {"**": ANY}, 0)
        process.entered, process.maybe_left = entered, []
    return replace(method, bound=(Val(process.objects.get(made) or Scope(made, "object")),))


def _backward_after(process: FrameworkProcess, node: FunctionNode) -> None:
    """The framework's backward pass, which a hook that returns None leaves out."""
    inside = range(node.lineno, (node.end_lineno or 0) + 1)
    returns = [
        how
        for how in process.trace.exits
        if how.word == "return" and how.line.number in inside and how.line.script is process.script
    ]
    if losses := [how for how in returns if not how.empty]:
        process.maybe_left = [how for how in returns if how.empty]
        process.collective("backward", losses[-1].line.number, label="the backward pass")


def _follow(process: FrameworkProcess, walk: Callable[[], object]) -> Trace:
    process.trace = Trace(process.rank, process.local)
    try:
        walk()
    except Left as left:
        process.trace.failed |= left.how.is_own_failure
    return process.trace
