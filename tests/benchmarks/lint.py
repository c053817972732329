"""How fast `unhang lint` reads installed packages, in how much memory, and what it says of them.

python -m tests.benchmarks.lint [PACKAGE...]

Times are the command's processor times, with its start. The ratio is to `ast.parse`, on every
tenth file. The memory is the peak so far, so name the packages from small to large.
"""

import ast
import importlib.metadata
import importlib.util
import json
import resource
import subprocess
import sys
import time
from pathlib import Path

PACKAGES = ["accelerate", "lightning", "torchmetrics", "transformers"]


def main(packages):
    for package in packages:
        folder = Path(importlib.util.find_spec(package).origin).parent
        files = sorted(folder.rglob("*.py"))
        lines = sum(file.read_bytes().count(b"\n") for file in files)
        command = [Path(sys.executable).with_name("unhang"), "lint", "--json", package]
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        done = subprocess.run(command, cwd=folder.parent, stdout=subprocess.PIPE, check=False)
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        speed = lines / (used.ru_utime + used.ru_stime - before.ru_utime - before.ru_stime)
        print(
            f"{package} {importlib.metadata.version(package)}: {lines:,} lines, {speed:,.0f} a "
            f"second, {parsing_speed(files[::10]) / speed:.1f} × parsing, "
            f"{used.ru_maxrss / 1024:.0f} MB"
        )
        for finding in json.loads(done.stdout)["findings"]:
            print("    {location}: {severity}: {summary}".format_map(finding))


def parsing_speed(files):
    sources = [file.read_bytes() for file in files]
    start = time.process_time()
    for source in sources:
        ast.parse(source)
    return sum(source.count(b"\n") for source in sources) / (time.process_time() - start)


if __name__ == "__main__":
    main(sys.argv[1:] or PACKAGES)
