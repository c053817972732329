"""How often `unhang explain` and `unhang lint` name the true cause of a public report.

python -m tests.benchmarks.reports [FOLDER...]

A folder holds cases, in the form that tests/reports/README.md describes. Only the first error or
warning counts. Each case that is not right is listed.
"""

import sys
import tomllib
from collections import Counter
from pathlib import Path

from unhang.core.base.errors import BadInput
from unhang.core.job.explain import explain_files
from unhang.core.lint import lint_files

CASES = Path(__file__).parents[1] / "reports"
OUTCOMES = ("right", "vague", "nothing", "wrong")


def cases_in(*folders):
    return [file.parent for folder in folders for file in sorted(folder.glob("*/case.toml"))]


def label_of(case):
    return tomllib.loads((case / "case.toml").read_text("utf-8"))


def first_finding(command, files):
    try:
        findings = command(files).findings
    except BadInput:
        return None
    return next((f for f in findings if f.severity != "info" and f.code != "not-checked"), None)


def judge(case):
    """The outcome, and what was found."""
    label, fixed = label_of(case), case / "fixed.py"
    files = sorted(set(case.iterdir()) - {case / "case.toml", fixed})
    is_lint = label["command"] == "lint"
    if is_lint and (alarm := first_finding(lint_files, [fixed])) and alarm.severity == "error":
        return "wrong", f"{alarm.code} in fixed.py"
    first = first_finding(lint_files if is_lint else explain_files, files)
    if not first:
        return "nothing", ""
    line = int((first.location or ":0").rpartition(":")[2])
    found = f"{first.code} ({first.severity}) at line {line}"
    if first.code in label["codes"] and (not is_lint or line in label["lines"]):
        return "right", found
    return "vague" if first.code in (
        *label.get("vague", ()),
        "unexplained-failure",
    ) else "wrong", found


def main(folders):
    counts = {"explain": Counter(), "lint": Counter()}
    for case in cases_in(*folders):
        label, (outcome, found) = label_of(case), judge(case)
        counts[label["command"]][outcome] += 1
        if outcome != "right":
            print(f"{outcome:8}{case.name}: {found or 'no finding'}, not {label['codes'][0]}")
    for command, count in {**counts, "both": sum(counts.values(), Counter())}.items():
        shares = (f"{count[o]} {o} ({count[o] / (count.total() or 1):.0%})" for o in OUTCOMES)
        print(f"{command:8}{count.total():4} cases: {', '.join(shares)}")


if __name__ == "__main__":
    main([Path(name) for name in sys.argv[1:]] or [CASES])
