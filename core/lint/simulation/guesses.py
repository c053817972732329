"""Names that nearly always mean one thing, for values whose source is not in the file."""

import ast
import functools
import re

from ..knowledge import Meaning, usual_names
from ..source.script import Line
from .trace import Facts

_RANK = re.compile(r"_?(?:get_)?(?:(?:global|world|dist|ddp)_)?rank|process_index")
_LOCAL_RANK = re.compile(r"_?(?:get_)?(?:ddp_)?local_(?:rank|process_index)")
_WORLD = re.compile(r"_?(?:get_)?world_size")
_IS_FIRST = re.compile(
    r"_?is_(?:local_|global_|world_)?(?:main|master|primary|chief|rank_?0|rank_zero|zero)"
    r"(?:_proc(?:ess)?|_rank|_worker)?|(?:master|main)_process|is_\w+_process_zero"
)
DISTRIBUTED = re.compile(r"(?:is_|use_)?(?:distributed|ddp)", re.IGNORECASE)
FIRST_ONLY = re.compile(
    r"rank_?(?:zero|0)_only|(?:master|main|main_process)_only|on_(?:local_)?main_process"
)
"""Decorators."""
FREE_PORT = re.compile(r"(?:free|open|unused|available|random)_?(?:tcp_|network_)?port", re.I)
BATCH = re.compile(r"batch|targets?|labels?|gt_\w+")
"""Parameters."""
COUNTS = re.compile(r"n|count|avg|sum")
"""Attributes of a progress bar or a meter that `update` changes."""
METRIC_STATE = re.compile(
    r"_?update_(?:count|called)|metric_state|total|correct|preds|target|[tf][pn]|confmat|weight"
    r"|(?:groundtruth|detection|sum)_\w+|(?:mean|sum|max|min)_value"
)
"""Those of a metric."""
SHARES = re.compile(r"sync|gather|reduce|broadcast|bcast")
COMMUNICATES = re.compile(r"barrier|sync|gather|reduce|broadcast|bcast|scatter|wait|worker|serve")
INDEX = re.compile(r"i|it|iter(?:ation)?|step|(?:batch|iter|step)_(?:i|idx|index)")
"""The first of a loop's variables, if it counts the rounds."""
NO_MODEL = re.compile(r"optim|sched|scaler")
"""What is prepared together with a model."""
_SHARDED = re.compile(r"fsdp|sharded|deepspeed|zero_?3", re.IGNORECASE)
_EVENS_OUT = re.compile(
    r"padded|padding_size|total_size|remainder|divisible|//.{1,80}\* *[\w.]*world_size"
)


def is_training_data(source: ast.expr) -> bool:
    """In a job that shares gradients, each rank has its own."""
    nodes = ast.walk(source)
    name = " ".join(getattr(node, "attr", getattr(node, "id", "")) for node in nodes).lower()
    return bool(re.search("loader|batches", name)) and not re.search("val|test|dev", name)


def is_evened_out(split: Line) -> bool:
    """The lines before a split by rank pad or cut the whole, as `DistributedSampler` does."""
    before = split.script.lines[max(0, split.number - 25) : split.number]
    return bool(_EVENS_OUT.search(" ".join(before)))


def is_unsharded(facts: Facts) -> bool:
    """The code is on the other side of a test such as `if args.fsdp`."""
    return any(not holds and _SHARDED.search(condition) for condition, holds in facts)


def is_stopper(node: ast.expr) -> bool:
    """An object for early stopping, which remembers the scores that it is given."""
    return bool(re.search("early_?stop|stopper", getattr(node, "attr", getattr(node, "id", ""))))


@functools.lru_cache(2**14)
def is_telling(name: str) -> bool:
    return bool(meaning(name) or DISTRIBUTED.fullmatch(name) or usual_names().fullmatch(name))


@functools.lru_cache(4096)
def meaning(name: str) -> Meaning | None:
    name = name.lower()
    if _RANK.fullmatch(name):
        return "rank"
    if _LOCAL_RANK.fullmatch(name):
        return "local_rank"
    if _IS_FIRST.fullmatch(name):
        return "local_first" if "local" in name else "first"
    return "world" if _WORLD.fullmatch(name) else None
