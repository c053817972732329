"""Writing the scripts and the report."""

import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

import msgspec

from .files import ensure_writable, keep_copy, save
from .launch.launchers import render_launchers
from .report import Report

LAUNCHERS_FOLDER = "launchers"


def export(folder: Path, report: Report, scripts: Mapping[str, bytes]) -> Report:
    """Returns the report as saved, with the scripts' paths. Pass only scripts that passed."""
    folder = folder.absolute()
    ensure_writable(folder)
    for name, content in scripts.items():
        save(folder / name, content, executable=True)
    if scripts and report.plan and len(report.plan.nodes) > 1:
        ensure_writable(folder / LAUNCHERS_FOLDER)
        for name, content in render_launchers(report.plan).items():
            save(folder / LAUNCHERS_FOLDER / name, content, executable=name.endswith(".sh"))
    report = msgspec.structs.replace(report, scripts=tuple(str(folder / name) for name in scripts))
    save(folder / "report.json", report.to_json())
    return report


class StagedScripts:
    """Scripts are tried beside their final place, and moved there only once they have passed."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()
        self._stage: Path | None = None

    def stage(self, scripts: Mapping[str, bytes]) -> Path:
        self.discard()
        self._stage = Path(tempfile.mkdtemp(prefix=".untried-", dir=self._folder))
        for name, content in scripts.items():
            save(self._stage / name, content, executable=True)
        return self._stage

    def publish(self) -> None:
        for script in list(self._stage.iterdir()) if self._stage else ():
            keep_copy(self._folder / script.name, script.read_bytes())
            script.replace(self._folder / script.name)
        self.discard()

    def discard(self) -> None:
        if self._stage:
            shutil.rmtree(self._stage, ignore_errors=True)
        self._stage = None
