"""How fast `unhang lint` reads installed packages, in how much memory, and what it says of them.

python -m tests.benchmarks.lint [PACKAGE...]

Times are processor times. The ratio is to `ast.parse`, on every tenth file. The memory is
the peak so far, so name the packages from small to large.
"""

import ast
import importlib.metadata
import importlib.util
import resource
import sys
import time
from pathlib import Path

from unhang.core.lint import lint_files

PACKAGES = ["accelerate", "lightning", "torchmetrics", "transformers"]


def main(packages):
    for package in packages:
        folder = Path(importlib.util.find_spec(package).origin).parent
        files = sorted(folder.rglob("*.py"))
        lines = sum(file.read_bytes().count(b"\n") for file in files)
        start = time.process_time()
        report = lint_files([folder])
        speed = lines / (time.process_time() - start)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(
            f"{package} {importlib.metadata.version(package)}: {lines:,} lines, {speed:,.0f} a "
            f"second, {parsing_speed(files[::10]) / speed:.1f} × parsing, {peak:.0f} MB"
        )
        for finding in report.findings:
            text = f"{finding.location}: {finding.severity}: {finding.summary}"
            print("   ", text.replace(f"{folder.parent}/", ""))


def parsing_speed(files):
    sources = [file.read_bytes() for file in files]
    start = time.process_time()
    for source in sources:
        ast.parse(source)
    return sum(source.count(b"\n") for source in sources) / (time.process_time() - start)


if __name__ == "__main__":
    main(sys.argv[1:] or PACKAGES)
