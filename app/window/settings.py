"""Where the wizard keeps what it remembers. A missing or damaged file means the defaults."""

import contextlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from PySide6.QtCore import QStandardPaths

from ...core.systems.desktop import SETTINGS_IN_DATA_FOLDER
from ...wizard_steps.parts.remembered import Remembered

VERSION = 1


def settings_file() -> Path:
    # Where platformdirs would put it, whose import would delay the first page.
    places = QStandardPaths.StandardLocation
    place = places.GenericDataLocation if SETTINGS_IN_DATA_FOLDER else places.GenericConfigLocation
    return Path(QStandardPaths.writableLocation(place), "unhang", "wizard.json")


def _read() -> dict[str, Any]:
    # Not msgspec, whose import would delay the first page.
    with contextlib.suppress(OSError, ValueError, RecursionError):
        saved = json.loads(settings_file().read_bytes())
        if isinstance(saved, dict) and isinstance(saved.get("version"), int):
            return saved
    return {"version": VERSION}


def load_settings() -> Remembered:
    saved, defaults = _read(), asdict(Remembered())
    usable = [name for name, value in defaults.items() if type(saved.get(name)) is type(value)]
    found = Remembered(**{name: saved[name] for name in usable if saved["version"] == VERSION})
    if found != found.masked():  # Releases before 0.4 saved secrets.
        save_settings(found)
    return found.masked()


def save_settings(remembered: Remembered) -> None:
    """Leaves a newer unhang's file alone. A read-only home is no reason to stop."""
    path = settings_file()
    if _read()["version"] <= VERSION:
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            draft, content = path.with_suffix(".new"), asdict(remembered.masked())
            draft.touch()
            draft.chmod(0o600)
            draft.write_text(json.dumps({"version": VERSION, **content}, indent=2))
            draft.replace(path)
