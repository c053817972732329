"""The licences of everything in the bundle. A library without one stops the build."""

import json
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path

import contents

Notice = tuple[str, list[Path]]

_KEPT_HERE = Path(__file__).with_name("licences")
_LICENCE_FILE = re.compile(r"licen[cs]e|copying|notice", re.I)
_QT = {"pyside6-essentials", "shiboken6"}
_PREFIX = Path(sys.base_prefix)

_PREFACE = """\
unhang is under the MIT licence, in LICENSE. This bundle also holds the software below.

Qt {qt}, PySide6 and Shiboken6 (Copyright The Qt Company Ltd. and other contributors) are used
under the GNU Lesser General Public License, version 3, and zeroconf under version 2.1 or later.
They are unchanged. You may replace them with your own builds, and reverse engineer this program
to debug those. They lie in _internal/PySide6, _internal/shiboken6 and _internal/zeroconf.

Source of Qt:        https://download.qt.io/archive/qt/
Source of PySide6:   https://download.qt.io/official_releases/QtForPython/
Source of zeroconf:  https://github.com/python-zeroconf/python-zeroconf
Code within Qt:      https://doc.qt.io/qt-6/licenses-used-in-qt.html
"""


def text(binaries: Iterable[str]) -> str:
    parts = [_PREFACE.format(qt=metadata.version("PySide6-Essentials"))]
    for title, files in dict([*_of_python_packages(), *_of_binaries(binaries)]).items():
        if not files:
            raise SystemExit(f"No licence was found for {title}, so it cannot be bundled.")
        parts.append(f"{'=' * 100}\n{title}\n{'=' * 100}")
        parts += [file.read_text("utf-8", "replace") for file in files]
    return "\n\n".join(parts)


def _of_python_packages() -> Iterator[Notice]:
    # Qt's wheels come without these.
    yield "Qt, PySide6 and Shiboken6", [_KEPT_HERE / "LGPL-3.0.txt", _KEPT_HERE / "GPL-3.0.txt"]
    if sys.platform == "linux":
        yield "ICU, which comes with Qt", [_KEPT_HERE / "ICU.txt"]
    packages = {**contents.libraries(), "pyinstaller": metadata.distribution("pyinstaller")}
    for name in sorted(packages.keys() - _QT):
        recorded = [file for file in packages[name].files or () if file.parts[0].endswith("-info")]
        licences = [Path(file.locate()) for file in recorded if _LICENCE_FILE.search(str(file))]
        yield f"{name} {packages[name].version}", licences


def _of_binaries(binaries: Iterable[str]) -> Iterator[Notice]:
    homes = (_PREFIX, Path(sysconfig.get_path("stdlib")))
    python = [file for home in homes for file in home.glob("LICENSE*.txt")]
    yield f"Python {platform.python_version()}", python
    conda = _conda_files()
    for path in map(Path, binaries):
        if path.is_relative_to(sysconfig.get_path("platlib")):
            continue
        if notice := conda.get(path) or _of_system_package(path):
            yield notice
        elif not path.is_relative_to(_PREFIX):
            yield str(path), []


def _conda_files() -> dict[Path, Notice]:
    owners = {}
    for record in _PREFIX.glob("conda-meta/*.json"):
        package = json.loads(record.read_bytes())
        if package["name"] != "python":
            # For Wine the folder was recorded on Linux, without a drive.
            unpacked = Path(_PREFIX.anchor, package["extracted_package_dir"])
            licences = (unpacked / "info/licenses").rglob("*")
            readable = [file for file in licences if file.is_file() and file.suffix != ".RTF"]
            notice = f"{package['name']} {package['version']}", sorted(readable)
            owners.update({_PREFIX / name: notice for name in package["files"]})
    return owners


def _of_system_package(library: Path) -> Notice | None:
    if not shutil.which("dpkg-query"):
        return None
    # The package may have recorded it with or without /usr in front.
    pattern = "*" + str(library.resolve()).removeprefix("/usr")
    found = subprocess.run(["dpkg-query", "-S", pattern], capture_output=True, text=True)
    if found.returncode:
        return None
    package = found.stdout.partition(":")[0]
    notice = Path("/usr/share/doc", package, "copyright")
    if not notice.is_file():
        return package, []
    named = re.findall(r"/usr/share/common-licenses/[\w.-]*\w", notice.read_text(errors="replace"))
    return package, [notice, *filter(Path.is_file, map(Path, sorted(set(named))))]
