"""What `explain` is given: files, folders, standard input or text."""

import contextlib
import gzip
import io
import itertools
import os
import re
import sys
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, cast

from ...base.errors import BadInput
from ...base.files import open_to_read
from ...logs.reader import PIECE
from ...model import codes
from ...model.report import REPORT_FILE, Report
from ...reports.loading import load_report
from .formats import Input, NotReadable, in_pieces, read_bytes, read_text
from .reporting import report_on_inputs

MAX_BYTES = 512 * 2**20
"""Of all inputs together, and of each one when it is unpacked."""
MAX_FILES = 2000
MAX_SEARCHED = 100_000
"""Files and folders to look through for logs."""
_LOG = re.compile(
    r"(?:(?:\.(?:log|out|err)|(?:^|\.)std(?:out|err))(?:[._-][0-9][\w.-]*)?|\.[oe][0-9]{3,}"
    r"|(?:trace|rank)_?[0-9]+(?:\.json)?)(?:\.gz)?$",
    re.IGNORECASE,
)
_MAYBE_LOG = re.compile(r"\.(?:txt(?:\.[0-9]+)?|ipynb)(?:\.gz)?$", re.IGNORECASE)


def explain_files(paths: Sequence[Path]) -> Report:
    """Explain logs and saved reports together. A path of `-` is standard input."""
    found = {path: _search(path) if os.path.isdir(path) else ([path], []) for path in paths}
    files = list(dict.fromkeys(file for chosen, _ in found.values() for file in chosen))
    if not files:
        raise BadInput("Name at least one log or saved report.")
    if len(files) > MAX_FILES:
        raise BadInput(f"These are {len(files)} files, and the limit is {MAX_FILES}.")
    if sum(file.stat().st_size for file in files if os.path.isfile(file)) > MAX_BYTES:
        raise _too_large()
    inputs, problems = [], []
    for file in files:
        try:
            inputs.append(_read_file(file))
        except BadInput as problem:
            if len(files) == 1 or (file in found and not isinstance(problem, NotReadable)):
                raise
            problems.append(str(problem))
    if not inputs:
        raise BadInput(" ".join(problems[:5]))
    read = set(files)
    others = [str(file) for _, rest in found.values() for file in rest if file not in read]
    return report_on_inputs(inputs, problems, others)


def explain_text(text: str, name: str = "pasted text") -> Report:
    if len(text) > MAX_BYTES:
        raise _too_large()
    return report_on_inputs([read_text(name, in_pieces(text.removeprefix("\ufeff")))])


def _search(folder: Path) -> tuple[list[Path], list[Path]]:
    """The files to read, and all files.

    A report beside logs is left out, since it may be of any earlier run or another tool's.
    """
    try:
        entries = sorted(itertools.islice(folder.rglob("*"), MAX_SEARCHED + 1))
    except OSError as error:
        raise BadInput(f"Cannot read {folder}: {error.strerror}.") from None
    if len(entries) > MAX_SEARCHED:
        raise BadInput(f"The folder {folder} holds more than {MAX_SEARCHED} files. Name the logs.")
    files = list(filter(os.path.isfile, entries))
    if (report := folder / REPORT_FILE) in files:
        files = [file for file in files if file.parent.parent != folder / "runs"]
        if not any(_LOG.search(file.name) for file in files) or _tells_of_its_run(report):
            return [report], []
    if logs := [f for f in files if _LOG.search(f.name) or _MAYBE_LOG.search(f.name)]:
        return logs, [entry for entry in entries if not os.path.isdir(entry)]
    raise BadInput(
        f"The folder {folder} holds no {REPORT_FILE}, and no .log, .out, .err or .txt file. "
        "Name the files."
    )


def _tells_of_its_run(path: Path) -> bool:
    """The logs are read in its place only for a failure that the ranks' records do not explain."""
    with contextlib.suppress(BadInput):
        if path.absolute().parent.parent.name == "runs":
            report = load_report(path)
            named = any(error.code != codes.UNEXPLAINED_FAILURE for error in report.errors)
            return named or bool(report.run and report.run.state != "failed")
    return False


def _read_file(path: Path) -> Input:
    piped = str(path) == "-"
    name = "standard input" if piped else str(path)
    if piped and sys.stdin is None:
        raise BadInput("Standard input is closed.")
    try:
        with contextlib.nullcontext(sys.stdin.buffer) if piped else open_to_read(path) as stream:
            return read_bytes(name, _blocks(stream))
    except (gzip.BadGzipFile, zlib.error, EOFError):
        raise NotReadable(f"{name} is a damaged or incomplete gzip file.") from None
    except OSError as error:
        raise BadInput(f"Cannot read {name}: {error.strerror}.") from None


class _Rejoined(io.RawIOBase):
    """A stream with the bytes that were already read from it, since a pipe cannot seek."""

    def __init__(self, head: bytes, rest: BinaryIO) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def read(self, size: int = -1) -> bytes:
        return self._head.read(size) or self._rest.read(size)


def _blocks(stream: BinaryIO) -> Iterator[bytes]:
    block, size = stream.read(PIECE), 0
    if block.startswith(b"\x1f\x8b"):
        stream = cast(BinaryIO, gzip.GzipFile(fileobj=_Rejoined(block, stream), mode="rb"))
        block = stream.read(PIECE)
    while block:
        if (size := size + len(block)) > MAX_BYTES:
            raise _too_large()
        yield block
        block = stream.read(PIECE)


def _too_large() -> BadInput:
    return BadInput(
        f"This is more than {MAX_BYTES >> 20} MB, the limit for logs. "
        "Give the part around the first error, or the end of each log."
    )
