"""Prints the versions of the named packages, and the named variables, from the training
interpreter. Nothing is imported from them, which would take many seconds."""

from __future__ import annotations

import contextlib
import json
import os
import sys
from importlib.util import find_spec


def main(packages: list[str], variables: list[str]) -> None:
    versions = {}
    for package in filter(find_spec, packages):
        from importlib import metadata  # slow to load, and most environments have no engine

        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)[:200]
    values = {name: os.environ[name][:200] for name in variables if name in os.environ}
    print("\n" + json.dumps({"versions": versions, "variables": values}))


if __name__ == "__main__":
    main(*(argument.split(",") for argument in sys.argv[1:]))
