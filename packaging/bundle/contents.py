"""What goes into the bundle, out of all that PyInstaller finds."""

import re
import sys
import sysconfig
import tomllib
from importlib import metadata
from pathlib import Path, PurePath

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from PyInstaller.depend.bindepend import get_imports

ROOT = Path(__file__).resolve().parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]

ONLY_FOR_THE_WINDOW = {"numpy", "pyqtgraph", "pyside6-essentials", "shiboken6"}
_UNUSED_MODULES = [
    *("_sqlite3", "curses", "readline", "tkinter", "pydoc_data"),
    *("markdown_it", "mdurl", "pygments"),  # rich needs them only for Markdown and source code
    *("pyqtgraph.examples", "pyqtgraph.jupyter", "pyqtgraph.opengl"),
    *(f"PySide6.{name}" for name in ("QtDBus", "QtNetwork", "QtTest", "QtUiTools")),
]
_QT_PLUGINS = re.compile(
    r"platforms/(lib)?q(xcb|wayland.*|windows|offscreen)\."
    r"|(iconengines|imageformats)/(lib)?qsvg"
    r"|platformthemes/libqxdgdesktopportal"
    r"|platforminputcontexts/lib(compose|ibus)"
    r"|styles/|wayland-(decoration-client|shell-integration)/"
)
_OFTEN_MISSING = re.compile(
    r"libxcb-(cursor|icccm|image|keysyms|render-util|shape|util|xkb)\.|libxkbcommon"
)
"""All else that Qt needs is on any desktop, and must match its fonts and graphics drivers."""
_ON_EVERY_SYSTEM = re.compile(r"libstdc\+\+\.|libgcc_s\.|libz\.|api-ms-win-|ucrtbase\.", re.I)


def libraries() -> dict[str, metadata.Distribution]:
    """The installed distributions that unhang requires, without torch."""
    found: dict[str, metadata.Distribution] = {}
    waiting = list(PROJECT["dependencies"])
    while waiting:
        wanted = Requirement(waiting.pop())
        name = canonicalize_name(wanted.name)
        applies = not wanted.marker or wanted.marker.evaluate({"extra": ""})
        if applies and name != "torch" and name not in found:
            found[name] = metadata.distribution(name)
            waiting += found[name].requires or []
    return found


def modules() -> tuple[list[str], list[str]]:
    """Top-level modules: those that a private copy needs, and those to leave out.

    Whatever else is installed stays out, so the bundle is the same from any environment.
    """
    required = {"unhang", *libraries()}
    engine, unused = [], list(_UNUSED_MODULES)
    for module, names in metadata.packages_distributions().items():
        owners = set(map(canonicalize_name, names))
        if not owners & required and module not in sys.stdlib_module_names:
            unused.append(module)
        elif not owners & ONLY_FOR_THE_WINDOW:
            engine.append(module)
    return engine, ["torch", *unused]


def needed_binaries(binaries: list[tuple[str, str, str]]) -> list[tuple[str, str, str]]:
    """Python's extensions, the Qt plug-ins that unhang uses, and what those load."""
    by_name: dict[str, list[tuple[str, str, str]]] = {}
    for entry in binaries:
        by_name.setdefault(PurePath(entry[0]).name.lower(), []).append(entry)
    kept: set[tuple[str, str, str]] = set()

    def keep(entry: tuple[str, str, str], for_qt: bool) -> None:
        name, source = PurePath(entry[0]).name, Path(entry[1])
        from_system = not source.is_relative_to(sysconfig.get_path("platlib"))
        if from_system and _ON_EVERY_SYSTEM.match(name):
            return
        if from_system and for_qt and sys.platform == "linux" and not _OFTEN_MISSING.match(name):
            return
        if entry not in kept:
            kept.add(entry)
            for library, _ in get_imports(entry[1]):
                for needed in by_name.get(PurePath(library).name.lower(), ()):
                    keep(needed, for_qt)

    for entry in binaries:
        place = PurePath(entry[0]).as_posix()
        is_python = re.match(r"(lib)?python3", place)
        if entry[2] == "EXTENSION" or is_python or _QT_PLUGINS.search(place):
            keep(entry, for_qt=place.startswith("PySide6/"))
    return sorted(kept)


def needed_data(
    datas: list[tuple[str, str, str]], binaries: list[tuple[str, str, str]]
) -> list[tuple[str, str, str]]:
    """Without Qt's translations, and links to libraries that were left out."""
    places = {place for place, _, _ in binaries}
    return [
        (place, source, kind)
        for place, source, kind in datas
        if (source in places if kind == "SYMLINK" else "translations" not in PurePath(place).parts)
        and not place.endswith("direct_url.json")
    ]
