"""Where the wizard keeps what it remembers. A missing or damaged file means the defaults."""

import contextlib
from pathlib import Path

import msgspec
import platformdirs

from ..wizard_steps.remembered import Remembered

VERSION = 1


class _Header(msgspec.Struct):
    version: int


class _Saved(_Header):
    wizard: Remembered


def settings_file() -> Path:
    return platformdirs.user_config_path("unhang", appauthor=False) / "wizard.json"


def load_settings() -> Remembered:
    with contextlib.suppress(OSError, ValueError, RecursionError, msgspec.DecodeError):
        saved = msgspec.json.decode(settings_file().read_bytes(), type=_Saved)
        if saved.version == VERSION:
            return saved.wizard
    return Remembered()


def save_settings(remembered: Remembered) -> None:
    """Leaves a newer unhang's file alone. A read-only home is no reason to stop."""
    path = settings_file()
    with contextlib.suppress(OSError, ValueError, RecursionError, msgspec.DecodeError):
        if msgspec.json.decode(path.read_bytes(), type=_Header).version > VERSION:
            return
    with contextlib.suppress(OSError, UnicodeError):
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".new")
        draft.write_bytes(msgspec.json.format(msgspec.json.encode(_Saved(VERSION, remembered))))
        draft.replace(path)
