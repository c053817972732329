"""Reads one input, whichever of the formats it has: a log, a notebook, a dump or a report."""

import io
import itertools
import json
import pickle
import pickletools
import re
from collections.abc import Iterable, Iterator
from typing import NoReturn

import msgspec

from ...base.errors import BadInput
from ...logs.flight_recorder import Dump, DumpEntry
from ...logs.reader import PIECE, read_log
from ...logs.records import Log
from ...model.report import Report
from ...reports.loading import MAX_REPORT_BYTES, parse_report
from .decoding import decoded

Input = Log | Dump | Report

_MAYBE_JSON = re.compile(
    r'\{.*?"(?:schema|findings|checks|plan|evidence|timeline|cells|nbformat|entries|pg_config)"\s*:',
    re.S,
)
_REPORT = re.compile(r'\{\s*"schema"\s*:\s*\d+\s*,|"findings"\s*:\s*\[')
"""A tool may have put the fields in any order, and a log may be made of JSON lines."""
_OPENING = re.compile(r'\{\s*"')
_PICKLE = re.compile(rb"\x80[\x02-\x05]")
_CONTROL = re.compile(r"[\x01-\x06\x0e-\x1a\x1c-\x1f]")
_SAMPLE = 4096


class NotReadable(BadInput):
    """This input is of no use, and the others still are."""


class _Output(msgspec.Struct):
    text: str | list[str] = ""
    traceback: list[str] = []


class _Cell(msgspec.Struct):
    outputs: list[_Output] = []


class _Notebook(msgspec.Struct):
    cells: list[_Cell]


class _Recording(msgspec.Struct):
    version: str
    entries: list[DumpEntry] = []


class _PlainValues(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError


def read_bytes(name: str, blocks: Iterator[bytes]) -> Input:
    head = next(blocks, b"")
    if not _PICKLE.match(head):
        return read_text(name, decoded(itertools.chain([head], blocks)))
    data = head + b"".join(itertools.islice(blocks, MAX_REPORT_BYTES // PIECE))
    try:
        for operation, argument, _ in pickletools.genops(data):
            # The unpickler makes room for as many values as the largest index says.
            if operation.name.endswith("PUT") and int(argument or 0) > len(data):
                raise pickle.UnpicklingError
        return _dump(name, msgspec.convert(_PlainValues(io.BytesIO(data)).load(), _Recording))
    except NotReadable:
        raise
    except Exception:  # a damaged pickle can raise anything
        limit = MAX_REPORT_BYTES >> 20
        problem = f"is a pickle, but not a whole flight recorder dump of at most {limit} MB"
        raise NotReadable(f"{name} {problem}.") from None


def read_text(name: str, pieces: Iterator[str]) -> Input:
    text = next(filter(None, pieces), "")
    sample = text[:_SAMPLE]
    # A terminal or Docker may put control bytes at the start of each line.
    if len(_CONTROL.findall(sample)) > 4 + len(sample) // 25 + 2 * sample.count("\n"):
        raise NotReadable(f"{name} is not text. If it is an archive, unpack it first.")
    # People and programs put words before a report, and after it.
    opening = _OPENING.search(sample)
    if opening and _MAYBE_JSON.match(text[opening.start() :][:_SAMPLE]):
        while len(text) <= MAX_REPORT_BYTES and (piece := next(pieces, "")):
            text += piece
        if structured := _read_json(name, text[opening.start() :]):
            return structured
    return read_log(name, itertools.chain(in_pieces(text), pieces))


def in_pieces(text: str) -> Iterator[str]:
    return (text[at : at + PIECE] for at in range(0, len(text), PIECE))


def _read_json(name: str, text: str) -> Input | None:
    if _REPORT.search(text):
        try:
            return parse_report(_first_value(text))
        except BadInput as error:
            raise BadInput(f"{name}: {error}") from None
    for form in _Notebook, _Recording:
        try:
            value = msgspec.json.decode(text, type=form)
        except (ValueError, msgspec.DecodeError, RecursionError):
            continue
        if isinstance(value, _Recording):
            return _dump(name, value)
        if isinstance(value, _Notebook):
            return read_log(f"{name} (output)", in_pieces("".join(_printed(value.cells))))
    return None


def _first_value(text: str) -> str:
    """All of the text if it is not whole JSON, so that the report's reader says what is wrong."""
    try:
        return text[: json.JSONDecoder().raw_decode(text)[1]]
    except (ValueError, RecursionError):
        return text


def _printed(cells: Iterable[_Cell]) -> Iterator[str]:
    for output in (output for cell in cells for output in cell.outputs):
        yield "".join(output.text) + "".join(f"{line}\n" for line in output.traceback)


def _dump(name: str, recording: _Recording) -> Dump:
    """Torch ends the name of each dump with the rank."""
    if not (rank := re.search(r"([0-9]{1,6})(?:\.[A-Za-z]+)*$", name)):
        raise NotReadable(f"{name} is a flight recorder dump. Its name must end with its rank.")
    return Dump(name, int(rank[1]), recording.entries)
