"""Reads one Python traceback out of the output of several processes."""

import re
from dataclasses import dataclass, field, replace

from .lines import announced, machine_of, rank_of, shorten, unwrap, without_error_records

_USUAL_LENGTH = 2500
_CUT_WITHIN = 6
"""Lines within which a traceback has a frame."""
_FRAME = re.compile(r'File ["“]([^"”]{1,400})["”], line (\d{1,9})(?:, in (\S{1,200}))?')
_EXCEPTION = re.compile(
    r"(?<![\w.(])(?<!raise )(?<!except )((?:\w+\.)+\w*error|(?:\w+\.)*(?:Exception|[A-Z_]\w*"
    r"(?:Error|Exception|Interrupt|Iteration|Expired|NotFound|[a-z]Timeout)))(?::|\s*$)"
)
_NATIVE = "what():"
_NOTEBOOK_FRAME = re.compile(
    r"(?:File (\S{1,400}):|(Cell In ?\[\d+\]), line )(\d{1,9})(?:, in (\w+))?"
)
_TAG = re.compile(r"\(\w+ pid=[0-9]+[^)]{0,40}\)|\[default[0-9]+\]|^[\w.-]+(?:: | +\| )")
"""What a launcher puts before each line of one process or machine."""
_ASIDE = re.compile(
    r"Exception in (?:thread|callback|ASGI)|never retrieved|atexit|\b(?:ERROR|WARNING|INFO|DEBUG)\b"
)
_CLEANING_UP = ("_run_finalizers", "_exitfunc", "__del__", "_bootstrap_inner", "_shutdown")
_OUTERMOST = ("<module>", "_run_module_as_main", "_bootstrap", "_wrap", "a cell")
_RERAISED = re.compile(r"Caught \w+ in (?:DataLoader worker|replica|pin memory)")
_RELAYS = re.compile(
    r"torch[\\/]multiprocessing[\\/]spawn\.py|accelerate[\\/]commands[\\/]launch\.py"
)
_OWN_COMPLAINTS = ("ValueError", "ImportError", "NotImplementedError")
_CHAINED = re.compile("During handling of the above|The above exception was the direct")
_LIBRARY = re.compile(
    r"(?:site|dist)-packages|[\\/]lib[\\/]|^<|^\S*[\\/]torch[\\/]|/bin/[\w-]+$"
    r"|/(?:vllm/(?:v1|distributed|entrypoints)|sglang/srt)/",
    re.IGNORECASE,
)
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
    aside: bool = field(default=False, compare=False)
    """A logger, or Python's hook for a thread, printed it."""
    ignored: bool = field(default=False, compare=False)
    """Python says that it went on."""
    machine: str | None = None
    """From the prefix of its lines, in a log of several machines."""
    lines: tuple[str, ...] = field(default=(), compare=False)
    """All of it, from the heading to the exception, without the lines of other processes."""

    @property
    def in_main_thread(self) -> bool:
        return bool(self.frames) and self.frames[0].function in _OUTERMOST

    @property
    def handled(self) -> bool:
        """By its form, the process lived on."""
        cleaning_up = any(frame.function in _CLEANING_UP for frame in self.frames[:1])
        return cleaning_up or (self.aside and not self.in_main_thread)

    @property
    def native(self) -> bool:
        return self.kind == _NATIVE

    @property
    def relayed(self) -> bool:
        """A launcher or a data loader raised it, to pass on a child's traceback."""
        by_a_launcher = self.frames and _RELAYS.search(self.frames[-1].file)
        return bool(
            (by_a_launcher and self.kind not in _OWN_COMPLAINTS) or _RERAISED.search(self.message)
        )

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
    """The exception of the traceback whose heading ends `preceding`, unless it was replaced."""
    *_, above, heading = ["", *preceding.split("\n")]
    if following.startswith(":"):
        heading, following = heading + ":", following[1:]
    crash = _read(heading, following[:_USUAL_LENGTH], whole=False)
    if crash and not crash.kind:
        crash = _read(heading, following, whole=True)
    if not crash or not (crash.kind or crash.frames):
        return None
    return replace(
        crash,
        chained=bool(_CHAINED.search(preceding)),
        # A server logs each line of a traceback, also of the one that ends it.
        aside=bool(_ASIDE.search(above) and not _ASIDE.search(heading)),
        ignored="Exception ignored" in above or "--- Logging error ---" in above,
        lines=(heading, *crash.lines),
    )


def read_cut_crash(text: str) -> Crash | None:
    """The exception of a traceback in the middle of which the text begins."""
    top = text.partition("Traceback (most")[0].split("\n", _CUT_WITHIN)[:_CUT_WITHIN]
    frame = next(filter(None, map(_FRAME.search, top)), None)
    crash = _read(frame.string[: frame.start()], text, whole=True) if frame else None
    return crash if crash and crash.kind else None


def _read(heading: str, following: str, *, whole: bool) -> Crash | None:
    rank, frames = rank_of(heading), list[Frame]()
    lines = _own_lines(heading, [line for _, line in unwrap(without_error_records(following))])

    def crash(kind: str, message: str, end: int) -> Crash:
        machine = machine_of(heading)
        return Crash(kind, message, rank, tuple(frames), machine=machine, lines=tuple(lines[:end]))

    for index, line in enumerate(lines):
        if frame := _FRAME.search(line):
            frames.append(Frame(frame[1], int(frame[2]), frame[3] or ""))
        elif frame := _NOTEBOOK_FRAME.match(line):
            frames.append(Frame(frame[1] or frame[2], int(frame[3]), frame[4] or "a cell"))
        elif "terminate called" in heading and _NATIVE in line:
            frames.clear()
            return crash(_NATIVE, line, index + 1)
        elif exception := _EXCEPTION.search(line[:300]):
            if any(map(_CHAINED.search, lines[index + 1 : index + 2])):
                return None
            if index >= len(lines) - 2 and not whole:
                break
            goes_on = line[exception.end() :].rstrip().endswith(":")
            rest = announced(line, lines[index + 1 :]) if goes_on else ""
            return crash(exception[1], line + rest, index + 1)
    return crash("", "a traceback that is incomplete", 2 * len(frames))


def _own_lines(heading: str, lines: list[str]) -> list[str]:
    """Those of the process that wrote the heading. A tag counts if its frames have it too."""
    framed = [line for line in lines if 'File "' in line]
    tags = [tag for tag in _TAG.findall(heading) if any(tag in line for line in framed)]
    lines = [line for line in lines if line.strip() and all(tag in line for tag in tags)]
    if (rank := rank_of(heading)) is not None:
        return [line for line in lines if rank_of(line) == rank]
    if any(rank_of(line) is None for line in framed):
        return [line for line in lines if not line.startswith("[rank")]
    return lines
