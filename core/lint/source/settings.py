"""Looks for the signs of a setting, such as sharding, in a project's configuration."""

import contextlib
import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path

from ...base.errors import BadInput
from ...base.files import open_to_read
from .. import knowledge
from .folders import PACKAGES

_SUFFIXES = (".yaml", ".yml", ".json", ".sh", ".slurm", ".sbatch", ".ps1", ".bat", ".cmd")
_MAX_FOLDERS = 2000
_MAX_FILES = 2000
_FIRST_BYTES = 2**15


def configured(top: Path) -> frozenset[str]:
    """The settings that the configuration files and launch scripts under this folder show."""
    unseen = {name: s.seen for name, s in knowledge.known().settings.items() if s.seen}
    shown: set[str] = set()
    for file in itertools.islice(_files(top), _MAX_FILES):
        with contextlib.suppress(BadInput, OSError), open_to_read(file) as opened:
            text = opened.read(_FIRST_BYTES).replace(b"\0", b"").decode("latin-1").lower()
            shown.update(name for name in unseen.keys() - shown if re.search(unseen[name], text))
    return frozenset(shown)


def _files(top: Path) -> Iterator[Path]:
    for folder, folders, names in itertools.islice(os.walk(top), _MAX_FOLDERS):
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in PACKAGES)
        yield from (Path(folder, n) for n in sorted(names) if n.lower().endswith(_SUFFIXES))
