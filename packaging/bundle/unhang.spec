# PyInstaller runs this for build.py, which has laid out the source in the current folder.
import sys
from pathlib import Path

from PyInstaller.utils.hooks import copy_metadata

sys.path.insert(0, SPECPATH)
import contents
import notices

source = Path("source").resolve()
files = [path.relative_to(source) for path in source.glob("unhang*/**/*") if path.is_file()]
engine, unused = contents.modules()

found = Analysis(
    [str(source / "start.py")],
    pathex=[str(source)],
    # Commands, steps and charts are imported by name.
    hiddenimports=[
        ".".join(file.with_suffix("").parts).removesuffix(".__init__")
        for file in files
        if file.suffix == ".py" and not file.stem.endswith(("_worker", "__main__"))
    ],
    excludes=unused,
    # The workers run in another interpreter, and --ssh sends the engine, so both need source.
    datas=[
        *((str(source / file), str(file.parent)) for file in files),
        *(entry for name in contents.libraries() for entry in copy_metadata(name)),
    ],
    # zeroconf is under the LGPL, so it stays in files that a user can replace.
    module_collection_mode={**dict.fromkeys(engine, "pyz+py"), "unhang": "pyz", "zeroconf": "py"},
)
binaries = contents.needed_binaries(found.binaries)
Path("NOTICES.txt").write_text(notices.text([path for _, path, _ in binaries]), "utf-8")
# The libraries' start-up hooks set variables that children would inherit, and load Qt for every
# command. qt.conf tells Qt where its plug-ins are instead.
scripts = [entry for entry in found.scripts if entry[0] in ("pyi_rth_inspect", "start")]
archive = PYZ(found.pure)
icon = str(Path("unhang.ico").resolve()) if sys.platform == "win32" else None
programs = [
    EXE(archive, scripts, exclude_binaries=True, name=name, console=console, icon=icon, upx=False)
    for name, console in (("unhang", True), ("unhang-wizard", False))
]
COLLECT(*programs, binaries, contents.needed_data(found.datas, binaries), name="unhang", upx=False)
