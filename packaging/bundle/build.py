"""Builds the bundle for the system that this runs on: a folder, and an archive of it."""

import argparse
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from contents import PROJECT, ROOT

WINDOWS = sys.platform == "win32"
PACKAGES = ("app", "core", "resources", "wizard_steps")
ICON = ROOT / "resources/icons/unhang.svg"


def lay_out_source(folder: Path) -> None:
    """As it would be installed, since PyInstaller cannot follow an editable install."""
    for package in PACKAGES:
        litter = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / package, folder / "unhang" / package, ignore=litter)
    (folder / "unhang/__init__.py").touch()
    shutil.copy(Path(__file__).with_name("start.py"), folder)
    record = folder / f"unhang-{PROJECT['version']}.dist-info"
    record.mkdir()
    lines = ["Metadata-Version: 2.1", "Name: unhang", f"Version: {PROJECT['version']}"]
    lines += [f"Requires-Dist: {line}" for line in PROJECT["dependencies"]]
    (record / "METADATA").write_text("\n".join(lines) + "\n", "utf-8")


def freeze(work: Path) -> Path:
    lay_out_source(work / "source")
    if WINDOWS:
        from icon import ico

        (work / "unhang.ico").write_bytes(ico(ICON))
    spec = Path(__file__).resolve().with_name("unhang.spec")
    if subprocess.call([sys.executable, "-m", "PyInstaller", "--log-level=ERROR", spec], cwd=work):
        sys.exit("PyInstaller failed.")
    bundle = work / "dist/unhang"
    qt = "_internal/PySide6" if WINDOWS else "_internal/PySide6/Qt"
    (bundle / "qt.conf").write_text(f"[Paths]\nPrefix = {qt}\n")
    linux = [ICON, *(ROOT / "packaging/linux").iterdir()]
    for file in (
        ROOT / "LICENSE",
        work / "NOTICES.txt",
        *([work / "unhang.ico"] if WINDOWS else linux),
    ):
        shutil.copy(file, bundle)
    return bundle


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "dist", help="by default, dist")
    parser.add_argument("--no-archive", action="store_true", help="leave only the folder")
    options = parser.parse_args()
    name = f"unhang-{PROJECT['version']}-{platform.system()}-{platform.machine()}".lower()
    folder = options.out.resolve() / name
    folder.parent.mkdir(parents=True, exist_ok=True)
    print(f"Building {folder}. This takes a few minutes.", flush=True)
    with tempfile.TemporaryDirectory(prefix="building-", dir=folder.parent) as work:
        bundle = freeze(Path(work))
        if folder.exists():
            shutil.rmtree(folder)
        bundle.rename(folder)
    if not options.no_archive:
        kind = "zip" if WINDOWS else "gztar"
        archive = shutil.make_archive(str(folder), kind, folder.parent, name)
        print(f"Built {archive} ({os.path.getsize(archive) / 1e6:.0f} MB).")


if __name__ == "__main__":
    main()
