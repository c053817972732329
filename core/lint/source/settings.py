"""Looks for the signs of a setting, such as sharding, in a project's configuration."""

import contextlib
import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path

from ...base.errors import BadInput
from ...base.files import open_to_read
from ..knowledge import Setting
from .folders import PACKAGES

_SUFFIXES = (".yaml", ".yml", ".json", ".sh", ".slurm", ".sbatch", ".ps1", ".bat", ".cmd")
_MAX_FOLDERS = 2000
_MAX_FILES = 2000
_FIRST_BYTES = 2**16


def is_configured(top: Path, home: Path, setting: Setting) -> bool:
    """A configuration file or a launch script under `top` shows it for the scripts in `home`."""
    for file in itertools.islice(_files(top, home, setting), _MAX_FILES):
        with contextlib.suppress(BadInput, OSError), open_to_read(file) as opened:
            text = opened.read(_FIRST_BYTES).replace(b"\0", b"").decode("latin-1").lower()
            if re.search(setting.seen, text):
                return True
    return False


def _files(top: Path, home: Path, setting: Setting) -> Iterator[Path]:
    suffixes = (*_SUFFIXES, ".py") if setting.in_any_module else _SUFFIXES
    for folder, folders, names in itertools.islice(os.walk(top), _MAX_FOLDERS):
        related = home.is_relative_to(folder) or Path(folder).is_relative_to(home)
        related |= Path(folder).name.startswith(("conf", "scripts"))
        if not related and any(n.endswith(".py") for n in names):
            folders.clear()  # the files there belong to other scripts
            continue
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in PACKAGES)
        yield from (Path(folder, n) for n in sorted(names) if n.lower().endswith(suffixes))
