"""Reads one Python traceback out of the output of several processes."""

import re
from dataclasses import dataclass, field, replace

from .lines import rank_of, shorten, unwrap, without_error_records

_USUAL_LENGTH = 2500
_FRAME = re.compile(r'File ["“]([^"”]{1,400})["”], line (\d{1,9})(?:, in (\S{1,200}))?')
_EXCEPTION = re.compile(
    r"(?<![\w.(])(?<!raise )(?<!except )((?:\w+\.)+\w*error|(?:\w+\.)*(?:Exception|[A-Z_]\w*"
    r"(?:Error|Exception|Interrupt|Iteration|Expired|NotFound|[a-z]Timeout)))(?::|\s*$)"
)
_NATIVE = "what():"
_NOTEBOOK_FRAME = re.compile(
    r"(?:File (\S{1,400}):|(Cell In ?\[\d+\]), line )(\d{1,9})(?:, in (\w+))?"
)
_TRAINING_STEP = re.compile(r"oss['\"]?[ =:]{1,3}\d+\.\d")
_SPAWN = re.compile(r"torch[\\/]multiprocessing[\\/]spawn\.py")
_CHAINED = re.compile("During handling of the above|The above exception was the direct")
_LIBRARY = re.compile(r"(?:site|dist)-packages|[\\/]lib[\\/]|^<|^\S*[\\/]torch[\\/]", re.IGNORECASE)
_DISTRIBUTED = re.compile(
    r"torch[\\/](?:distributed[\\/](?!fsdp|_?tensor|checkpoint|pipelining)|nn[\\/]parallel[\\/])"
)


@dataclass(frozen=True)
class Frame:
    file: str
    line: int
    function: str


@dataclass(frozen=True)
class Crash:
    kind: str
    message: str
    """The line that names the exception."""
    rank: int | None
    frames: tuple[Frame, ...]
    chained: bool = field(default=False, compare=False)
    """It was raised while another exception was being handled."""
    continued: bool = field(default=False, compare=False)
    """Several training steps were logged after it."""

    @property
    def native(self) -> bool:
        return self.kind == _NATIVE

    @property
    def relayed(self) -> bool:
        """`mp.spawn` raised it, to pass on a child's traceback."""
        return bool(self.frames and _SPAWN.search(self.frames[-1].file))

    @property
    def in_unpickling(self) -> bool:
        """A collective on Python objects received bytes that are not a pickle."""
        garbled = self.kind.endswith(("UnpicklingError", "EOFError"))
        return garbled and any(frame.function == "_tensor_to_object" for frame in self.frames)

    @property
    def own_frame(self) -> Frame | None:
        """The innermost frame in the user's own code."""
        return next((f for f in reversed(self.frames) if not _LIBRARY.search(f.file)), None)

    @property
    def in_distributed(self) -> bool:
        return bool(self.frames and _DISTRIBUTED.search(self.frames[-1].file))

    @property
    def text(self) -> str:
        """The message without what a launcher or logger put before it."""
        return shorten("", self.message[max(0, self.message.find(self.kind)) :])


def read_crash(preceding: str, following: str) -> Crash | None:
    """The exception of the traceback whose heading ends `preceding`. None if it was handled."""
    *_, above, heading = ["", *preceding.split("\n")]
    if "Exception ignored" in above or "--- Logging error ---" in above:
        return None
    crash = _read(heading, following[:_USUAL_LENGTH], whole=False)
    if crash and not crash.kind:
        crash = _read(heading, following, whole=True)
    if not crash or not (crash.kind or crash.frames):
        return None
    continued = len(_TRAINING_STEP.findall(following)) >= 5
    return replace(crash, chained=bool(_CHAINED.search(preceding)), continued=continued)


def _read(heading: str, following: str, *, whole: bool) -> Crash | None:
    rank, frames = rank_of(heading), []
    lines = [line for _, line in unwrap(without_error_records(following))]
    lines = [line for line in lines if line.strip() and rank in (None, rank_of(line))]
    for index, line in enumerate(lines):
        if frame := _FRAME.search(line):
            frames.append(Frame(frame[1], int(frame[2]), frame[3] or ""))
        elif frame := _NOTEBOOK_FRAME.match(line):
            frames.append(Frame(frame[1] or frame[2], int(frame[3]), frame[4] or "a cell"))
        elif "terminate called" in heading and _NATIVE in line:
            return Crash(_NATIVE, line, rank, ())
        elif exception := _EXCEPTION.search(line[:300]):
            if any(map(_CHAINED.search, lines[index + 1 : index + 2])):
                return None
            if index >= len(lines) - 2 and not whole:
                break
            return Crash(exception[1], line, rank, tuple(frames))
    return Crash("", "a traceback that is incomplete", rank, tuple(frames))
