"""How fast `unhang lint` reads installed packages, in how much memory, and what it says of them.

python -m tests.benchmarks.lint [PACKAGE...]

Times are processor times. The ratio is to parsing the same files with `ast.parse`. The memory is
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


def parse(folder):
    """Returns the number of lines."""
    lines = 0
    for file in folder.rglob("*.py"):
        ast.parse(source := file.read_bytes())
        lines += source.count(b"\n")
    return lines


def main(packages):
    for package in packages:
        folder = Path(importlib.util.find_spec(package).origin).parent
        start = time.process_time()
        report = lint_files([folder])
        middle = time.process_time()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        lines = parse(folder)
        linting, parsing = middle - start, time.process_time() - middle
        print(
            f"{package} {importlib.metadata.version(package)}: {lines:,} lines, "
            f"{lines / linting:,.0f} a second, {linting / parsing:.1f} × parsing, {peak:.0f} MB"
        )
        for finding in report.findings:
            text = f"{finding.location}: {finding.severity}: {finding.summary}"
            print("   ", text.replace(str(folder.parent), ""), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or PACKAGES)
