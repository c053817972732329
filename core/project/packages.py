"""The packages of the training interpreter, by their folders, since importing takes seconds."""

import contextlib
import json
import os
import re
from collections.abc import Iterable
from pathlib import Path

from ..systems.processes import capture
from .messages import Package, Software

INDIRECT = (
    *("torch", "torchvision", "torchaudio", "numpy", "accelerate", "transformers", "tokenizers"),
    *("datasets", "peft", "deepspeed", "bitsandbytes", "flash_attn", "triton", "pytorch_lightning"),
)
"""These are compared even where the job's own code does not import them."""
_PATIENCE = 10.0
_DESCRIBE = """
import json, sys
from importlib.util import find_spec
def has(name):
    try:
        return find_spec(name) is not None
    except Exception:
        return False
del sys.path[0]
print()
print(json.dumps(["%d.%d" % sys.version_info[:2], sys.path, [n for n in sys.argv[1:] if has(n)]]))
"""
_RECORD = re.compile(r"([^-]+)-(\d[^-]{0,60})(?:-.*)?\.(?:dist|egg)-info")


def read_software(python: str, imports: Iterable[str]) -> Software | None:
    wanted = [name for name in dict.fromkeys([*imports, *INDIRECT, "pip"]) if name.isidentifier()]
    done = capture([python, "-c", _DESCRIBE, *wanted], _PATIENCE)
    try:
        version, path, modules = json.loads(done.stdout.splitlines()[-1] if done else "")
    except (ValueError, IndexError):
        return None
    records: dict[str, tuple[Package, Path]] = {}
    for folder in filter(None, path):
        with contextlib.suppress(OSError):
            for found in filter(None, map(_RECORD.fullmatch, sorted(os.listdir(folder)))):
                package = Package(found[1].lower().replace("_", "-"), found[2])
                records.setdefault(found[1].lower(), (package, Path(folder, found[0])))
    packages = {module: _package_of(module, records) for module in modules}
    has_pip = packages.pop("pip", None)
    return Software(python=python, version=version, uses_uv=not has_pip, packages=packages)


def _package_of(module: str, records: dict[str, tuple[Package, Path]]) -> Package:
    if found := records.get(module.lower()):
        return found[0]
    # PyYAML brings yaml, and scikit-learn brings sklearn. The likelier names are read first.
    for name in sorted(records, key=lambda name: module.lower()[-4:] not in name):
        package, folder = records[name]
        for listing in ("top_level.txt", "RECORD"):
            with contextlib.suppress(OSError):
                lines = "\n" + (folder / listing).read_text("utf-8", "replace") + "\n"
                if any(f"\n{module}{end}" in lines for end in ("\n", "/__init__.py,", ".py,")):
                    return package
                break
    return Package(module, "")
