"""How often `unhang explain` names a staged fault, in real logs that are cut as users cut them.

python -m tests.benchmarks.real_logs FIRST-LAST [--kept-out | --others] [--list]

Each seed cuts each recording once. Only the first error or warning counts.
"""

import random
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from tests.real_logs.cuts import cut, fault_of, lines_of, recordings, shows
from tests.real_logs.faults import KEPT_OUT
from unhang.core.base.errors import BadInput
from unhang.core.job.explain import explain_files


def first_finding(files):
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).write_bytes(text.encode())
        try:
            findings = explain_files([Path(folder)]).findings
        except BadInput:
            return None
    return next((finding for finding in findings if finding.severity != "info"), None)


def outcome(fault, finding):
    true = fault.codes.split()
    if not true:
        return "none" if not finding else "wrong" if finding.severity == "error" else "warning"
    if finding and finding.code in true:
        return "first"
    if finding and any(one.code in true for one in finding.candidates):
        return "listed"
    return (
        "wrong"
        if finding and finding.code not in ("unexplained-failure", fault.symptom)
        else "none"
    )


def trials(recording, seeds):
    """For each seed: the row of the table, the outcome, and the finding."""
    fault, lines = fault_of(recording), lines_of(recording)
    for seed in seeds:
        files, left = cut(lines, random.Random(f"{seed} {recording.name}"))
        row = "healthy" if not fault.codes else "shown" if shows(fault, left) else "not shown"
        finding = first_finding(files)
        yield seed, row, outcome(fault, finding), finding


def main(seeds, *flags):
    first, last = map(int, seeds.split("-"))
    counts = defaultdict(Counter)
    for recording in recordings():
        kept_out = recording.name.partition(".")[0] in KEPT_OUT
        if ("--others" if kept_out else "--kept-out") in flags:
            continue
        for seed, row, result, finding in trials(recording, range(first, last + 1)):
            counts[row][result] += 1
            is_best = result == {"shown": "first", "healthy": "none"}.get(row, result)
            if "--list" in flags and (result == "wrong" or not is_best):
                print(recording.stem, seed, row, result, finding and finding.code, sep=" | ")
    for row, count in sorted(counts.items()):
        shares = (f"{count[o]} {o} ({count[o] / count.total():.1%})" for o in sorted(count))
        print(f"{row:10}{count.total():5} cuts: {', '.join(shares)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
