"""Which results differ between the ranks, because each has its own data, clock or files."""

import functools
import operator
import re
from collections.abc import Iterable

from .values import ANY, OWN, Tag, Tags, Val

_CLOCK = re.compile(
    r"(?:time\.(?:time|monotonic|perf_counter)(?:_ns)?|timeit\.default_timer|datetime\.[\w.]*now)$"
)
_RANDOM = re.compile(
    r"(?:numpy\.)?random\.(?:rand|uniform|choice|sample)|torch\.(?:rand|bernoulli)"
)
_MEMORY = re.compile(r"torch\.cuda\.(?:mem_get_info|(?:max_)?memory_[ar])|psutil\.")
_FILE_TESTS = {"exists", "isfile", "isdir", "is_file", "is_dir"}
_ARITHMETIC = ("torch.", "numpy.", "math.", "statistics.", "sklearn.", "tqdm.", "itertools.")
"""Libraries whose functions are known not to ask the other ranks."""
_SAME_ITEMS = {
    "DataLoader", "Subset", "TensorDataset", "as_tensor", "batched", "cat", "clone", "contiguous",
    "cpu", "cuda", "decode", "detach", "enumerate", "filter", "flatten", "float", "from_numpy",
    "items", "iter", "list", "long", "map", "reversed", "shuffle", "sorted", "split",
    "stack", "tensor", "to", "to_tuple", "tolist", "tqdm", "tuple", "values", "with_format", "zip",
}  # fmt: skip
"""Their result is as unevenly shared as what they are given."""
_READS = {"open", "load", "glob", "listdir", "load_from_disk", "read_csv"}
_SHAPED = {"zeros", "ones", "empty", "full", "rand", "randn"}
_SELECTS = {"generate", "unique", "nonzero", "masked_select", "set", "Counter"}
_SIZES = {"len", "size", "numel", "shape"}
_ALIKE = {
    "device", "dim", "dtype", "empty_like", "hasattr", "is_cuda", "is_tensor", "isinstance", "keys",
    "ndim", "ones_like", "requires_grad", "type", "zeros_like",
}  # fmt: skip
"""The same on all ranks, whatever the data."""
_MANY = Tag.SHARD | Tag.UNEVEN


def of(values: Iterable[Val]) -> Tags:
    """The tags of the values, and of the items of those that are tuples."""
    tags: Tags = Tag.NONE
    for value in values:
        tags |= value.tags
        for item in value.value if isinstance(value.value, tuple) else ():
            tags |= item.tags
    return tags


def attribute(owner: Val, name: str) -> Tags:
    if name in _ALIKE:
        return Tag.NONE
    if name in _SIZES:
        if owner.has(Tag.UNEVEN):
            return Tag.DATA
        is_batch = owner.has(OWN) and not owner.has(Tag.FILLED)
        return owner.tags & OWN | Tag.SIZE if is_batch else Tag.NONE
    return owner.tags & (OWN | Tag.SHARED)


def result(path: str, name: str, owner: Val, given: list[Val], *, seeded: bool) -> Tags:
    """For a call that is not followed. `path` is empty unless the function was imported."""
    if _CLOCK.match(path):
        return Tag.CLOCK
    if _MEMORY.match(path):
        return Tag.DATA
    if name in _SHAPED and of(given[:1]) & Tag.RANK:
        return Tag.UNEVEN
    if name in _READS and given and given[0].text and given[0].has(Tag.RANK):
        return _MANY  # a file for each rank
    if _RANDOM.match(path):
        return Tag.NONE if seeded else Tag.CHANCE
    if name in _FILE_TESTS:
        return Tag.FILES
    tags = of([owner, *given])
    if "." in path and not path.startswith(_ARITHMETIC) and name not in _SAME_ITEMS:
        return Tag.NONE
    if name in _SIZES | _ALIKE:
        return attribute(ANY.plus(of([owner, *given[:1]])), name)
    if name in _SELECTS and tags & Tag.DATA:
        return Tag.DATA | Tag.UNEVEN
    if name == "get" and owner.has(Tag.DATA):
        return Tag.DATA | Tag.PRESENT
    if name == "set" and given:
        return Tag.UNORDERED
    if name == "range" and [value.tags & ~Tag.STORED & ~Tag.LAUNCHER for value in given] == [
        Tag.WORLD
    ]:
        return Tag.EVERYONE
    if name == "array_split" and tags & Tag.WORLD:
        return Tag.PARTS
    if name == "shard" and tags & Tag.RANK:
        return _MANY
    if name == "range":
        strided = len(given) == 3 and given[0].has(Tag.RANK) and given[2].has(Tag.WORLD)
        counted = tags & (Tag.DATA | Tag.CHANCE) and not tags & Tag.SIZE
        return _MANY if strided or counted else Tag.NONE
    if name == "next" and tags & _MANY:
        return Tag.DATA | (Tag.OPTIONAL if tags & Tag.UNEVEN else Tag.NONE)
    wholes = (value.tags for value in (owner, *given) if name in _SAME_ITEMS)
    kept = functools.reduce(operator.or_, wholes, Tag.NONE) & (_MANY | Tag.EVERYONE)
    if name in ("list", "tuple"):
        kept |= tags & Tag.UNORDERED
    return tags & (OWN & ~Tag.FILES | Tag.SHARED) | kept


def sliced(lower: Val, upper: Val, step: Val) -> Tags:
    """What a slice, such as `files[rank::world]`, makes of the sequence."""
    if lower.has(Tag.RANK) and step.value is not None:
        return _MANY if upper.value is None else Tag.SHARD
    if not lower.has(Tag.RANK) or upper.value is None:
        return Tag.NONE
    # The last rank takes the rest, if its end is worked out in another way.
    return Tag.SHARD if upper.has(Tag.RANK) and not upper.has(Tag.BRANCH) else _MANY
