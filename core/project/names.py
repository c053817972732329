"""Names for files that mean the same on every machine, and the files that are no part of a job.

A name is relative to the project (`conf/a.yaml`, `../data`), or starts with `~/`, with
`$HF_HUB_CACHE/`, or at the root of a disk.
"""

import fnmatch
import functools
import os
import re
import tempfile
from collections.abc import Container, Iterable, Mapping
from pathlib import Path

from ..model.uses import Site

PROJECT, HOME, HUB = ".", "~", "$HF_HUB_CACHE"
WORK_FOLDER = ".unhang"
"""In the project: what is arriving, and the kept copies."""

_CREDENTIALS = (
    r"\.env(\..*)?|.*\.env|\.envrc|[._]netrc|\.pypirc|\.npmrc|\.git-credentials|\.ssh|\.aws|\.azure"
    r"|\.gnupg|\.kube|\.docker|\.kaggle|kaggle\.json|id_(rsa|dsa|ecdsa|ed25519).*"
    r"|.*\.(pem|key|p12|pfx|kdbx)|\.?(hf_|stored_)?token|stored_tokens|\.?secrets?(\.\w+(?<!\.py))?"
    r"|\.?credentials(\.\w+(?<!\.py))?|(client_secret|service[-_]account).*\.json"
)
_CACHES_AND_LOGS = (
    r"\.git|\.hg|\.svn|\.pixi|\.tox|\.idea|\.vscode|\.ipynb_checkpoints|\.\w+_cache|\.DS_Store"
    r"|__pycache__|node_modules|site-packages|wandb|unhang-out|\.unhang.*|\.nfs\w+|\.no_exist"
    r"|\.locks|torchinductor_.*|nohup\.out|events\.out\.tfevents.*|.*\.(log|sw[op]|incomplete)|.*~"
)
is_credential = re.compile(_CREDENTIALS, re.DOTALL).fullmatch
is_left_out = re.compile(f"{_CREDENTIALS}|{_CACHES_AND_LOGS}", re.DOTALL).fullmatch
"""For one part of a name. Such a file or folder is neither compared nor copied."""
_IN_AN_ENVIRONMENT = ("pyvenv.cfg", "conda-meta")
_OF_THE_SYSTEM = re.compile(
    r"/(bin|boot|dev|etc|lib\w*|nix|opt|proc|run|sbin|snap|sys|usr|var)(/|$)"
    r"|\w:/(Windows|Program)|~/(AppData|\.(?!cache/torch/hub/))"
)
_START = re.compile(r"(~|\$HF_HUB_CACHE|\.\.(?:/\.\.)*)(?:/|$)|((?:[A-Za-z]:)?/)")
_MAY_HOLD_DATA = re.compile(r"/(opt|var(?!/(log|tmp|run)\b)|usr/src|run/media)/|~/\.cache/")
_TEMPORARY = re.compile(r"tmp|torchelastic|pymp-|unhang-")
# A name that is not valid UTF-8 cannot be sent, so its bytes travel as private characters.
_SENDABLE = {0xDC00 + byte: 0xF700 + byte for byte in range(128, 256)}
_ON_DISK = {sent: found for found, sent in _SENDABLE.items()}


def sendable(text: str) -> str:
    return text if text.isascii() else text.translate(_SENDABLE)


def on_disk(name: str) -> str:
    return name if name.isascii() else name.translate(_ON_DISK)


def split(name: str) -> tuple[str, str]:
    """The folder from which the name starts, and the rest."""
    found = _START.match(name)
    return (found[1] or found[2], name[found.end() :]) if found else (PROJECT, name)


def parent(name: str) -> str:
    folder, slash, _ = name.rpartition("/")
    is_root = not folder or folder[1:] == ":"
    return (folder + slash if is_root else folder) or PROJECT


def lineage(name: str) -> tuple[str, ...]:
    """The name, and then each folder that holds it."""
    return (name,) if _is_start(name) else (name, *_from_folder(parent(name)))


@functools.lru_cache(4096)
def _from_folder(folder: str) -> tuple[str, ...]:
    folders = [folder]
    while not _is_start(folders[-1]):
        folders.append(parent(folders[-1]))
    return tuple(folders)


def _is_start(name: str) -> bool:
    return name == PROJECT or not split(name)[1]


def is_within(name: str, folders: Container[str]) -> bool:
    return any(map(folders.__contains__, lineage(name)))


def outermost(names: Iterable[str]) -> list[str]:
    found = set(names)
    return sorted(n for n in found if not any(f in found for f in lineage(n)[1:]))


def area(name: str) -> str:
    """The folder that the user agrees to when this file is copied."""
    start, rest = split(name)
    if start in (PROJECT, HUB):
        return start
    return "/".join([start.rstrip("/"), *rest.split("/")[: 4 if rest[:1] == "." else 2]])


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(
        part == pattern or fnmatch.fnmatchcase(part, pattern)
        for pattern in patterns
        for part in lineage(name)
    )


def folder_at(site: Site, start: str) -> str:
    """On any machine, the folder from which such names start."""
    if start.startswith(".."):
        return f"{site.folders.get(PROJECT, PROJECT)}/{start}"
    return site.folders.get(start, start)


def holds_no_job_files(folder: str) -> bool:
    """It is an environment, or the folder of one of unhang's runs."""
    if os.path.basename(os.path.dirname(folder)) == "runs" and any(Path(folder).glob("*.request")):
        return True
    return any(os.path.exists(os.path.join(folder, mark)) for mark in _IN_AN_ENVIRONMENT)


def left_out_below(folder: str) -> frozenset[str]:
    """The credentials, environments and other folders in it that no copy takes, by their names."""
    found = set()
    for place, folders, files in os.walk(on_disk(folder)):
        skipped = {f for f in folders if is_left_out(f) or holds_no_job_files(f"{place}/{f}")}
        found |= {*skipped, *filter(is_credential, files)}
        folders[:] = set(folders) - skipped
    return frozenset(map(sendable, found))


class Folders:
    """Where the names lead on this machine."""

    def __init__(self, project: Path, environment: Mapping[str, str]) -> None:
        self.project = os.path.realpath(project)
        cache = environment.get("XDG_CACHE_HOME") or "~/.cache"
        hugging_face = environment.get("HF_HOME") or f"{cache}/huggingface"
        hub = os.path.expanduser(environment.get("HF_HUB_CACHE") or f"{hugging_face}/hub")
        self._starts = {HUB: os.path.normpath(os.path.join(self.project, hub))}
        self._starts |= {PROJECT: self.project, HOME: os.path.normpath(Path.home())}
        self.is_project = not Path.home().resolve().is_relative_to(self.project)
        """A home folder is no project: of it, only what the job is known to use counts."""
        self._holds_no_job_files = functools.lru_cache(4096)(holds_no_job_files)

    def starts(self) -> dict[str, str]:
        return {start: sendable(folder) for start, folder in self._starts.items()}

    def path(self, name: str) -> str:
        start, rest = split(on_disk(name))
        folder = self._starts.get(start) or os.path.join(self.project, start)
        return os.path.normpath(os.path.join(folder, rest))

    def name(self, path: str) -> str:
        """A relative path starts at the project, as it does for the job."""
        full = os.path.normpath(os.path.join(self.project, path))
        for start, folder in self._starts.items():
            if start == HOME and not os.path.isabs(path):
                return sendable(Path(os.path.relpath(full, self.project)).as_posix())
            if full == folder or full.startswith(os.path.join(folder, "")):
                rest = sendable(full[len(folder) :].replace(os.sep, "/").lstrip("/"))
                return rest if start == PROJECT and rest else f"{start}/{rest}".rstrip("/")
        return sendable(Path(full).as_posix())

    def belongs(self, name: str, *, typed: bool = False) -> bool:
        """Whether it can be a file of the job's. More can be, if the user has `typed` it."""
        path, (start, rest) = Path(self.path(name)), split(name)
        if any(map(is_left_out, rest.split("/"))) or Path(self.project).is_relative_to(path):
            return False
        if not rest or any(self._holds_no_job_files(self.path(f)) for f in lineage(name)):
            return False
        if start == HUB:
            return "--" in rest.partition("/")[0]
        if start == PROJECT and self.is_project:
            return True
        temporary, home = Path(tempfile.gettempdir()), Path.home()
        if any(Path(f).is_relative_to(path) for f in (home, temporary, self._starts[HUB])):
            return False
        if start not in (PROJECT, HOME) and path.is_relative_to(temporary):
            return typed or not _TEMPORARY.match(path.relative_to(temporary).parts[0])
        full = (
            Path(HOME, path.relative_to(home)) if path.is_relative_to(home) else path
        ).as_posix()
        is_program = os.path.isfile(path) and not path.suffix and os.access(path, os.X_OK)
        may_be_data = typed and _MAY_HOLD_DATA.match(full) and not is_program
        return bool(may_be_data or not _OF_THE_SYSTEM.match(full))
