"""Puts the wrappers in place as each torch module is imported, before anyone copies its names."""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
import sys
from time import perf_counter
from typing import Any

from . import alone, calls, init, uses
from . import call_names as names
from .groups import group_of
from .rank import Rank

_DESCRIBERS = {
    **dict.fromkeys(("all_reduce", "broadcast", "reduce", "gather"), calls.sized_collective),
    **dict.fromkeys(("all_gather", "all_gather_into_tensor", "all_gather_single"), calls.gathering),
}


def _wrap(owner: Any, attribute: str, name: str, describe: calls.Describe, *params: str) -> None:
    if hasattr(owner, attribute):
        setattr(owner, attribute, calls.recorded(getattr(owner, attribute), name, describe, params))


def hook_c10d(module: Any, at_start: Any) -> None:
    for name in names.COLLECTIVES:
        _wrap(module, name, name, _DESCRIBERS.get(name, calls.collective))
    for name in names.POINT_TO_POINT:
        _wrap(module, name, name, calls.point_to_point(name))
    _wrap(module, "new_group", "new_group", calls.new_group)
    module.init_process_group = init.recorded_init(module, at_start)
    module.destroy_process_group = init.recorded_destroy(module)
    module._new_process_group_helper = init.recorded_backend(module._new_process_group_helper)
    init.note_exits(at_start)
    work = sys.modules["torch._C._distributed_c10d"].Work
    work.wait = calls.recorded_wait(work.wait)


def hook_distributed(module: Any, at_start: Any) -> None:
    """The collectives that DDP starts from C++."""
    _wrap(module, "_broadcast_coalesced", names.DDP_BROADCAST, calls.collective, "group")
    for name in ("_verify_params_across_processes", "_verify_model_across_ranks"):
        _wrap(module, name, names.DDP_SETUP, calls.collective, "group")


def hook_ddp(module: Any, at_start: Any) -> None:
    torch = sys.modules["torch"]
    ddp = module.DistributedDataParallel
    construct = ddp.__init__

    @functools.wraps(construct)
    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        construct(self, *args, **kwargs)
        rank = calls.active()
        with contextlib.suppress(Exception):
            if rank:
                trained = [p for p in self.parameters() if p.requires_grad]
                size = sum(p.numel() * p.element_size() for p in trained)
                rank.note(gradient_bytes=rank.state.get("gradient_bytes", 0) + size)

    def forward(rank: Rank, arguments: dict[str, Any]) -> calls.Described:
        model = arguments["self"]
        if not (torch.is_grad_enabled() and model.require_backward_grad_sync):
            return None
        stream, ranks = rank.step = group_of(model.process_group)
        # Only an early pass waits for the others, to agree on the order of the gradients.
        settled = getattr(model, "_has_rebuilt_buckets", False)
        return None if settled else ("span", stream + " forward", ranks, "", 0)

    def backward(rank: Rank, arguments: dict[str, Any]) -> calls.Described:
        step, rank.step = rank.step, None
        if step and rank.next_turn(ddp) >= names.TIMED_STEPS and rank.has_recorder:
            rank.timed = True
        return ("span", step[0] + " backward", step[1], "", 0) if step else None

    def note_gpu(rank: Rank, arguments: dict[str, Any]) -> calls.Described:
        rank.note_gpu(next(arguments["module"].parameters()))
        return None

    ddp.__init__ = calls.recorded(__init__, "DDP", note_gpu)
    recorded = calls.recorded(ddp.forward, names.DDP_FORWARD, forward, ("self",))
    ddp.forward = _forward(ddp.forward, recorded)
    recorded = calls.recorded(torch.autograd.backward, names.DDP_BACKWARD, backward, ("tensors",))
    recorded = _noting_first_pass(recorded, at_start)
    torch.autograd.backward = _backward(torch.autograd.backward, recorded)


def _forward(function: Any, recorded: Any) -> Any:
    @functools.wraps(function)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        rank = calls.current
        if rank and self.require_backward_grad_sync:
            rank.steps.has_met = rank.steps.has_ddp = True
        return (function if rank and rank.timed else recorded)(self, *args, **kwargs)

    return wrapper


def _backward(function: Any, recorded: Any) -> Any:
    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if rank := calls.current:
            return rank.steps.backward(function if rank.timed else recorded, args, kwargs)
        return recorded(*args, **kwargs)

    return wrapper


def _noting_first_pass(function: Any, at_start: Any) -> Any:
    noted: list[Rank | None] = []

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if calls.current not in noted:
            noted[:] = [calls.current]
            uses.before_step()
            with contextlib.suppress(Exception):
                if calls.current is calls.active():  # not after its group has ended
                    alone.note_first_backward_pass(calls.current, at_start)
        return function(*args, **kwargs)

    return wrapper


def hook_loader(module: Any, at_start: Any) -> None:
    function = module.DataLoader.__iter__

    @functools.wraps(function)
    def __iter__(loader: Any) -> Any:
        iterator = function(loader)
        with contextlib.suppress(Exception):
            rank = calls.active()
            # Asking for the length of an iterable dataset would make torch check it.
            if rank and not isinstance(loader.dataset, module.IterableDataset):
                rank.note_loader(len(loader), iterator)
        return iterator

    module.DataLoader.__iter__ = __iter__
    take = module._BaseDataLoaderIter.__next__

    @functools.wraps(take)
    def __next__(iterator: Any) -> Any:
        began = perf_counter()
        batch = take(iterator)
        if calls.current:
            calls.current.steps.loaded += perf_counter() - began
        return batch

    module._BaseDataLoaderIter.__next__ = __next__


def hook_spawn(module: Any, at_start: Any) -> None:
    function = module.start_processes
    parameters = inspect.signature(function).parameters

    @functools.wraps(function)
    def start_processes(*args: Any, **kwargs: Any) -> Any:
        count = dict(zip(parameters, args), **kwargs).get("nprocs", 1)
        os.environ[init.SPAWNED] = f"{os.getpid()} {count}"
        try:
            return function(*args, **kwargs)
        finally:
            os.environ.pop(init.SPAWNED, None)

    module.start_processes = start_processes


def hook_agent(module: Any, at_start: Any) -> None:
    agent = module.SimpleElasticAgent
    agent._rendezvous = init.recorded_rendezvous(agent._rendezvous, at_start)


def hook_dynamo(module: Any, at_start: Any) -> None:
    """Has torch.compile pass over the wrappers, as it does over what they wrap."""
    module.add(__package__)
