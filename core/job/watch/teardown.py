"""A rank can hang after its last call: in `destroy_process_group`, or while Python frees a model.

Its own sampling has stopped by then, or cannot get Python's lock, so py-spy is asked.
"""

from msgspec.structs import replace

from ...model.job import Member, Teardown
from ...recorder.places import with_call
from ..inspect.stacks import find_py_spy, read_stack

FIRST_LOOK = 2.0
"""Seconds without work. Most ranks have gone by then."""
LONGEST_GAP = 60.0

_PYTHON_EXITS = {"_exit_function", "_shutdown"}
"""In multiprocessing and threading."""


class IdleRank:
    """Has left its group, is still alive, and uses no processor time."""

    def __init__(self, now: float) -> None:
        self._since, self._next_look = now, now + FIRST_LOOK
        self._seen: Teardown | None = None

    def describe(self, member: Member, now: float) -> Member:
        idle = now - self._since
        if now >= self._next_look:
            self._seen, self._next_look = _look(member.pid), now + min(idle, LONGEST_GAP)
        return replace(member, teardown=self._seen and replace(self._seen, seconds=idle))


def _look(pid: int) -> Teardown | None:
    """None if the script waits for something of its own."""
    py_spy = find_py_spy()
    if not (stack := py_spy and read_stack(py_spy, pid)):  # as while Python shuts down
        return Teardown()
    if _PYTHON_EXITS & stack.functions:
        return Teardown("", stack.lines, joins=True)
    if not (stack.holds_python or "destroy_process_group" in stack.functions):
        return None
    return Teardown(with_call(stack.location, stack.via), stack.lines, stack.holds_python)
