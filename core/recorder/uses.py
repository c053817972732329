"""Notes which files and variables a process of the job uses, so that machines can be compared.

Each line of the journal is a kind, a number and up to two paths. No contents or values are noted.
Unless its kind says otherwise, the number tells whether the process has taken a step.
"""

from __future__ import annotations

import os
import sys
import time

TYPE_CHECKING = False  # every Python process of the job imports this, and typing is slow
if TYPE_CHECKING:
    from typing import Any, Callable

FOLDER_VARIABLE = "UNHANG_USES"
JOURNAL = "journal"
HOLD = "hold"
"""While this file is there and fresh, a first step waits."""
HOLD_IS_STALE = 5.0
LINE_BREAK = "\x01"

READ, MISSED, LISTED, APPENDED, REMOVED, MOVED, STEP = "rmladvs"
WROTE = "w"
"""Its number says how often this process has done so."""
VARIABLE = "e"
"""Its number says whether the user's own code read it."""

MANY_READS, MAX_READS = 1000, 3000
"""For one process, before its first step and again after it. Between the two, only the first few
of each folder are noted, so that a data set does not crowd out the checkpoint."""
MAX_BYTES = 2**20
"""After so many, only writes are noted, and after eight times as many, nothing."""

_WRITING = os.O_WRONLY | os.O_RDWR
_LOOKING_UP = ("__getitem__", "get", "getenv", "__contains__")
_INSTALLED = ("site-packages", "dist-packages")
_PYTHONS_OWN = (os.path.dirname(os.__file__), "<frozen")

current: Recorder | None = None
_replaced: list[tuple[Any, str, Any]] = []


class Recorder:
    def __init__(self, folder: str) -> None:
        self._folder, self._project = folder, os.getcwd()
        self._stepped, self._size = 0, 0
        self._seen: set[tuple[str, str]] = set()
        self._variables: set[tuple[str, bool]] = set()
        self._writes: dict[str, int] = {}
        self._beyond: dict[str, int] = {}
        self._copied: list[str] = []
        # Not a prefix that holds the project, such as /usr for /usr/src/app.
        prefixes = (os.path.join(p, "") for p in (sys.prefix, sys.base_prefix))
        own = (p for p in prefixes if not os.path.join(self._project, "").startswith(p))
        hook = getattr(sys.modules.get("sitecustomize"), "__file__", __file__)
        self._unhangs = (os.path.dirname(hook), os.environ.get("UNHANG_RECORDS", folder), folder)
        self._ignored = (*own, *self._unhangs, _PYTHONS_OWN[0], "/proc/", "/sys/", "/dev/")

    def audit_hook(self) -> Callable[[str, Any], None]:
        handlers: dict[str, Callable[..., None]] = {
            "open": self._opened,
            "os.listdir": self._listed,
            "os.scandir": self._listed,
            "os.rename": self._renamed,
            "os.remove": self._removed,
        }

        def hook(event: str, arguments: Any) -> None:
            if event in handlers:
                try:  # noqa: SIM105
                    handlers[event](*arguments)
                except Exception:
                    pass

        return hook

    def file(self, kind: str, given: Any) -> None:
        is_full = len(self._seen) >= MAX_READS or self._size > MAX_BYTES
        if is_full and kind in (READ, MISSED, LISTED):
            return
        path = self._path(given)
        if len(self._seen) >= MANY_READS and kind in (READ, MISSED, LISTED):
            folder = os.path.dirname(os.path.dirname(path))
            self._beyond[folder] = self._beyond.get(folder, 0) + 1
            if self._beyond[folder] > 50:
                return
        if path and kind == WROTE:
            self._writes[path] = self._writes.get(path, 0) + 1
            self._write(WROTE, self._writes[path], path)
        elif path and (kind, path) not in self._seen:
            self._seen.add((kind, path))
            if kind not in (READ, LISTED) or os.access(path, os.F_OK):
                self._write(kind, self._stepped, path)
            elif not path.endswith(".pyc"):
                self._seen.remove((kind, path))
                self.file(MISSED, given)

    def variable(self, name: str) -> None:
        copied = self._copied
        if copied[-1:] == [name]:  # the whole environment is being copied
            del copied[-1:]
            return
        copied.clear()
        frame: Any = sys._getframe(1)
        while frame.f_back and frame.f_code.co_name in _LOOKING_UP:
            frame = frame.f_back
        file = frame.f_code.co_filename
        is_own = not (file.startswith(_PYTHONS_OWN) or any(p in file for p in _INSTALLED))
        if (name, is_own) not in self._variables and not file.startswith(self._unhangs):
            self._variables.add((name, is_own))
            self._write(VARIABLE, is_own, name)

    def copying_variables(self, names: list[str]) -> None:
        self._copied = names[::-1]

    def first_step(self) -> None:
        """Waits while this machine's watcher has something to compare with the others."""
        if not self._stepped:
            self._stepped, self._seen = 1, set()
            self._write(STEP, 1)
            hold = os.path.join(self._folder, HOLD)
            try:
                while abs(time.time() - os.stat(hold).st_mtime) < HOLD_IS_STALE:
                    time.sleep(0.01)
            except OSError:
                pass

    def _opened(self, path: Any, mode: Any, flags: int) -> None:
        if mode is None and not flags & _WRITING:
            return  # os.open, which may start from another folder, and is used to walk them
        if flags & os.O_APPEND:
            self.file(APPENDED, path)
        else:
            self.file(WROTE if flags & (os.O_WRONLY | os.O_CREAT | os.O_TRUNC) else READ, path)

    def _listed(self, path: Any) -> None:
        if "importlib" not in sys._getframe(2).f_code.co_filename:
            self.file(LISTED, path)

    def _renamed(self, source: Any, target: Any, *folders: int) -> None:
        if max(folders) < 0 and (path := self._path(target)):
            self._write(MOVED, 0, self._path(source) or path, path)

    def _removed(self, given: Any, folder: int) -> None:
        if folder < 0 and (path := self._path(given)):
            self._write(REMOVED, 0, path)

    def _path(self, given: Any) -> str:
        if not isinstance(given, (str, bytes, os.PathLike)):
            return ""
        path = os.fsdecode(given)
        full = os.path.abspath(path)
        if full.startswith(self._ignored) or any(part in full for part in _INSTALLED):
            return ""
        # A relative path means the same on another machine.
        return path if not os.path.isabs(path) and os.getcwd() == self._project else full

    def _write(self, kind: str, number: int, *paths: str) -> None:
        if self._size > 8 * MAX_BYTES and kind != STEP:
            return
        line = "\0".join([kind, str(int(number)), *paths]).replace("\n", LINE_BREAK) + "\n"
        try:
            # Opened each time, since a program may close descriptors that are not its own.
            flags = os.O_WRONLY | os.O_APPEND | getattr(os, "O_BINARY", 0)
            journal = os.open(os.path.join(self._folder, JOURNAL), flags)
            try:
                os.write(journal, os.fsencode(line))
                self._size = os.lseek(journal, 0, os.SEEK_CUR)
            finally:
                os.close(journal)
        except (OSError, ValueError):
            pass


def before_step() -> None:
    if current:
        current.first_step()


def note(kind: str, path: Any) -> None:
    try:
        if current:
            current.file(kind, path)
    except Exception:
        pass


class _NotingMisses:
    """Python has no audit event for `stat`. An object, since pathlib keeps it in a class."""

    def __init__(self, function: Any) -> None:
        self.__wrapped__, self.__name__ = function, function.__name__

    def __call__(self, path: Any, **options: Any) -> Any:
        try:
            found = self.__wrapped__(path, **options)
        except FileNotFoundError:
            if options.get("dir_fd") is None:
                note(MISSED, path)
            raise
        if found is False:
            note(MISSED, path)  # it may be there as another kind of file, which the watcher sees
        return found

    def __reduce__(self) -> Any:
        return _NotingMisses, (self.__wrapped__,)


def start() -> bool:
    """Only where the machines were compared before the job started."""
    global current
    if current or not (folder := os.environ.get(FOLDER_VARIABLE)):
        return False
    current = recorder = Recorder(folder)
    sys.addaudithook(recorder.audit_hook())
    stat = os.stat
    _replace(os, "stat", _NotingMisses(stat))
    for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        if stat in able:
            able.add(os.stat)
    for name in ("exists", "isfile", "isdir"):  # on Windows, these can be compiled
        if isinstance(function := getattr(os.path, name), type(len)):
            _replace(os.path, name, _NotingMisses(function))
    _watch_variables(recorder)
    return True


def _watch_variables(recorder: Recorder) -> None:
    kind: Any = type(os.environ)
    get, iterate = kind.__getitem__, kind.__iter__

    def __getitem__(self: Any, name: Any) -> Any:
        if isinstance(name, str):
            recorder.variable(name)
        return get(self, name)

    def __iter__(self: Any) -> Any:
        names = list(iterate(self))
        recorder.copying_variables(names)
        return iter(names)

    _replace(kind, "__getitem__", __getitem__)
    _replace(kind, "__iter__", __iter__)


def _replace(owner: Any, name: str, replacement: Any) -> None:
    _replaced.append((owner, name, getattr(owner, name)))
    setattr(owner, name, replacement)


def hook_tracing(module: Any) -> None:
    """torch.compile can trace a look at `os.environ` only as Python has written it."""
    begin = module.OutputGraph.__init__

    def __init__(*args: Any, **kwargs: Any) -> None:
        while _replaced:
            setattr(*_replaced.pop())
        begin(*args, **kwargs)

    module.OutputGraph.__init__ = __init__


def _noting(function: Any, kind: str, place: int, keyword: str) -> Any:
    import functools

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        note(kind, args[place] if len(args) > place else kwargs.get(keyword))
        return function(*args, **kwargs)

    return wrapper


def hook_serialization(module: Any) -> None:
    """`torch.save` opens its file from compiled code. `torch.load` opens it in Python first."""
    writer = module._open_zipfile_writer_file
    writer.__init__ = _noting(writer.__init__, WROTE, 1, "name")


def hook_safetensors(module: Any) -> None:
    """It opens all its files from compiled code."""
    module.serialize_file = _noting(module.serialize_file, WROTE, 1, "filename")
    opener = module.safe_open

    class StandsFor(type):
        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            note(READ, args[0] if args else kwargs.get("filename"))
            return opener(*args, **kwargs)

        def __instancecheck__(cls, instance: Any) -> bool:
            return isinstance(instance, opener)

    module.safe_open = StandsFor("safe_open", (), {"__doc__": opener.__doc__})
