"""Rules: the processes must have the ranks 0 to world size - 1, once each."""

from collections.abc import Iterator, Sequence

from ...base.text import counted, listed
from ...model import codes
from ..simulation.values import Tag
from ..source.launching import join_after_start
from .mistake import Mistake
from .startup import Startup

_FROM_LAUNCHER = "Start the script with torchrun, and pass no rank or world_size: it sets both."
_COUNT_PROCESSES = "Pass the number of processes as world_size."
_WITH_OFFSET = "rank = machine number * processes per machine + index"


def _ranks(numbers: Sequence[int]) -> str:
    if len(numbers) > 4:
        return f"ranks {numbers[0]} to {numbers[-1]}"
    return f"rank{'s' * (len(numbers) > 1)} {listed(numbers)}"


def written_rank(start: Startup) -> Iterator[Mistake]:
    init, launching, rank = start.init, start.launching, start.fixed_rank
    size = init.world.fixed
    if rank is None or size == 1 or not start.only_call:
        return
    spawned = init.spawn is not None and init.spawn.count.fixed != 1
    if spawned or init.world.has(Tag.LAUNCHER) or (launching.launched and not init.conditional):
        yield start.mistake(
            codes.RANK_DUPLICATE,
            f"Every process joins as rank {rank}, so the other ranks never arrive.",
            "Pass each process's own rank." if spawned else _FROM_LAUNCHER,
            certain=spawned or size is not None,
        )
    elif launching.starts_others and not init.spawn:
        return
    elif size is not None and size > 1:
        missing = range(1, size) if rank == 0 else [n for n in range(min(size, 6)) if n != rank]
        yield start.mistake(
            codes.RANK_MISSING,
            f"This process is rank {rank} of {size}, and nothing in the script starts "
            f"{_ranks(missing) if rank == 0 or size < 6 else 'the others'}. "
            "It waits here, before any GPU is involved.",
            _FROM_LAUNCHER + " For a single process, use world_size=1.",
            # An edited copy of the script may be running on another machine.
            certain=not start.remote and not launching.several_machines,
        )
    elif init.world.has(Tag.GPUS):
        yield start.mistake(
            codes.RANK_MISSING,
            "The world size is the number of GPUs, but it must count processes, and the script "
            "starts only this one. With two GPUs or more, it waits here.",
            _FROM_LAUNCHER,
        )


def spawn_count(start: Startup) -> Iterator[Mistake]:
    spawn, world = start.init.spawn, start.init.world
    if not spawn or not start.local_rank or start.parent_joins or world.fixed == 1:
        return
    count, size = spawn.count.number, world.number
    sources = [value.tags & (Tag.GPUS | Tag.WORLD) for value in (spawn.count, world)]
    comparable = count is not None and size is not None and sources[0] == sources[1]
    certain = comparable and not any(v.has(Tag.DEFAULT | Tag.MAYBE) for v in (spawn.count, world))
    several = start.remote or (start.launching.several_machines and not start.overwrites_address)
    larger = world.has(Tag.SCALED | Tag.LAUNCHER) and world.tags != spawn.count.tags
    if count is None or size is None or not comparable:
        count = size = 0
    if (count < size and several) or (
        larger and (several or not comparable) and not start.overwrites_address
    ):
        yield start.mistake(
            codes.RANK_DUPLICATE,
            "The spawn index is used as the rank. It starts at 0 on every machine, so the "
            "machines claim the same ranks and the higher ones never arrive.",
            f"Give each machine a number, and pass {_WITH_OFFSET}.",
            certain=certain and count < size,
        )
    elif count < size:
        numbers = f"{counted(count, 'process', 'processes')} for a world of {size}"
        missing = f"so nobody starts {_ranks(range(count, size))}"
        if sources[0]:
            numbers, missing = "fewer processes than the world size", "so the last ranks never join"
        defaults = "This" if certain else "With the default settings, this"
        yield start.mistake(
            codes.RANK_MISSING,
            f"{defaults} starts {numbers}, {missing}.",
            f"Start as many processes as the world size. On several machines, {_WITH_OFFSET}.",
            certain=certain,
            line=spawn.line,
        )
    elif count > size and not (start.init.conditional or start.init.by_rank) and start.only_call:
        summary = "This starts more processes than the world size, so the last ones cannot join."
        yield start.mistake(
            codes.WORLD_SIZE_MISMATCH, summary, _COUNT_PROCESSES, certain=certain, line=spawn.line
        )
    elif (fixed := spawn.count.fixed) is not None and sources[1] == Tag.GPUS:
        summary = f"The world size is the number of GPUs, but the process count is always {fixed}."
        yield start.mistake(codes.WORLD_SIZE_MISMATCH, summary, _COUNT_PROCESSES)


def spawn_with_offset(start: Startup) -> Iterator[Mistake]:
    """An offset leaves room for other machines, but none can come to a loopback address."""
    init = start.init
    if not init.spawn or not init.rank.has(Tag.OFFSET) or not start.overwrites_address:
        return
    count, size = init.spawn.count, init.world.fixed
    alone = not (start.launching.several_machines or start.parent_joins)
    once = len(start.run.traces[0].inits) == 1
    if alone and once and not count.has(Tag.GPUS) and 0 < (count.number or 0) < (size or 0):
        yield start.mistake(
            codes.RANK_MISSING,
            f"One run starts {counted(count.number or 0, 'process', 'processes')} for a world of "
            f"{size}. Unless a second run on this machine starts the rest, they never arrive.",
            "Start as many processes as the world size.",
            line=init.spawn.line,
        )


def one_after_another(start: Startup) -> Iterator[Mistake]:
    init, launching = start.init, start.launching
    if init.world.fixed == 1 or init.conditional:
        return
    if init.spawn:
        joined = join_after_start(init.spawn.line)
        if not joined or not init.rank.has(Tag.LOCAL) or init.spawn.count.fixed == 1:
            return
        summary = "The loop starts rank 1 only after rank 0 ends, but rank 0 waits for rank 1."
        fix = "Start all the processes first, and join them in a second loop."
    elif init.in_loop and init.rank.has(Tag.COUNTER) and not launching.starts_others:
        joined = None
        summary = "One process loops over the ranks, and its first call waits for all the others."
        fix = "Give each rank a process of its own, with mp.spawn or torchrun."
    else:
        return
    certain = (init.world.fixed or 0) > 1
    yield start.mistake(codes.RANK_MISSING, summary, fix, certain=certain, line=joined)


def local_as_global(start: Startup) -> Iterator[Mistake]:
    init = start.init
    launched = init.rank.has(Tag.LAUNCHER) or (
        start.run.whole and not start.launching.starts_others
    )
    if launched and not init.spawn and start.local_rank and not start.launching.one_machine:
        yield start.mistake(
            codes.RANK_DUPLICATE,
            "The local rank is used as the rank. It starts at 0 on every machine, so on two "
            "machines both claim the same ranks.",
            "Leave out rank, or pass int(os.environ['RANK']). The local rank is for the GPU.",
        )


def gpus_as_world(start: Startup) -> Iterator[Mistake]:
    init = start.init
    spread = start.from_launcher or init.rank.has(Tag.OFFSET)
    local = init.world.has(Tag.GPUS) and not init.world.has(Tag.SCALED | Tag.WORLD | Tag.MAYBE)
    if local and spread and not start.launching.one_machine:
        yield start.mistake(
            codes.WORLD_SIZE_MISMATCH,
            "The world size counts this machine's GPUs or processes. It must count the "
            "processes on all machines.",
            "Under torchrun, leave out world_size. Otherwise add up the processes of all machines.",
        )


def world_of_one(start: Startup) -> Iterator[Mistake]:
    init = start.init
    if init.world.fixed != 1 or init.world.has(Tag.BRANCH) or init.conditional:
        return
    spawned = init.spawn is not None and init.spawn.count.fixed != 1
    if spawned and start.other.rank.number and start.other.rank.has(Tag.RANK):
        yield start.mistake(
            codes.WORLD_SIZE_MISMATCH,
            "The world size is 1, but the spawn index is the rank, so rank 1 cannot join.",
            _COUNT_PROCESSES,
            certain=init.spawn is not None and (init.spawn.count.fixed or 0) > 1,
        )
    elif spawned or (start.launching.launched and start.run.whole and start.only_call):
        yield start.mistake(
            codes.SEPARATE_WORLDS,
            "Each process forms a world of size 1. Nothing hangs, but barriers do not wait for the "
            "other processes, and gradients are not shared.",
            f"{_COUNT_PROCESSES} Give each its own rank." if spawned else _FROM_LAUNCHER,
            certain=init.spawn is not None and (init.spawn.count.fixed or 0) > 1,
        )


RULES = (
    written_rank,
    spawn_count,
    spawn_with_offset,
    one_after_another,
    local_as_global,
    gpus_as_world,
    world_of_one,
)
