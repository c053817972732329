"""Rules: with NCCL, each rank needs a GPU of its own."""

from collections.abc import Iterator

from ...backends.in_a_job import requires_gpu
from ...model import codes
from ..simulation.trace import Placement
from ..simulation.values import SAMPLE, Tag
from .mistake import Mistake
from .startup import Startup

_SET_DEVICE = "Call torch.cuda.set_device with the local rank, before anything uses the GPU."


def _is_first_gpu(placement: Placement) -> bool:
    device = placement.device
    by_rank = device.has(Tag.RANK | Tag.BRANCH | Tag.DEFAULT)
    return not by_rank and device.value in ("cuda", "cuda:0", 0) and device.value is not False


def shared_gpu(start: Startup) -> Iterator[Mistake]:
    init, uses, trace = start.init, start.launching.uses, start.run.traces[0]
    placements = [placement for placement in trace.placements if placement.spawn == init.spawn]
    count = init.spawn.count.fixed if init.spawn else None
    single = 1 in (count, init.world.fixed) or start.fixed_rank is not None
    if not requires_gpu(init.backend.text) or single:
        return
    selections = [placement for placement in placements if placement.selects]
    firsts = [placement for placement in placements if _is_first_gpu(placement)]
    if selections:
        # One process a machine, each on its GPU 0, is a sound job.
        several_here = init.spawn is not None or uses("LOCAL_RANK")
        if not several_here or not all(map(_is_first_gpu, selections)):
            return
        line, summary = selections[0].line, "Every process on a machine selects GPU 0."
    elif uses("set_device"):
        return
    elif firsts:
        line = firsts[0].line
        summary = "Nothing selects a GPU for each rank, so every process here uses GPU 0."
    elif objects := [call for call in trace.collectives if "object" in call.name]:
        line = objects[0].line
        summary = f"Nothing selects a GPU for each rank, so {objects[0].name} always uses GPU 0."
    else:
        return
    yield start.mistake(
        codes.GPU_SHARED,
        f"{summary} NCCL does not allow two ranks on one GPU.",
        _SET_DEVICE,
        certain=bool(count and firsts) and firsts == placements and not init.backend.has(SAMPLE),
        line=line,
    )


def global_rank_as_gpu(start: Startup) -> Iterator[Mistake]:
    spawned_here = start.init.spawn and start.local_rank
    on_one = start.launching.one_machine or start.overwrites_address or spawned_here
    if (on_one and not start.launching.several_machines) or start.init.world.fixed == 1:
        return
    for placement in start.run.traces[0].placements:
        device = placement.device
        is_global = device.has(Tag.OFFSET) or (device.has(Tag.GLOBAL) and not device.has(Tag.LOCAL))
        if is_global and device.value in (0, "cuda:0") and not device.has(Tag.GUESS):
            yield start.mistake(
                codes.GPU_MISSING,
                "The global rank is used as the number of the GPU. On a second machine, it is "
                "higher than any GPU number.",
                _SET_DEVICE,
                line=placement.line,
            )
            return


RULES = (shared_gpu, global_rank_as_gpu)
