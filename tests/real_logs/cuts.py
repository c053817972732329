"""Cuts a recording as users do: one machine only, the last lines, or merged."""

import re
from pathlib import Path

from .faults import ENGINES, FAULTS, HEALTHY

RECORDED = Path(__file__).with_name("recorded")
OF_ENGINES = Path(__file__).parents[1] / "core/job/explain/engines"
ADDRESSES = {"alpha": "192.168.77.10", "beta": "192.168.77.20"}
PREFIXES = (lambda name: "", lambda name: f"{ADDRESSES[name]}: ", lambda name: f"{name}-1  | ")
"""Those of a terminal that shows both, of pdsh, and of Docker Compose."""


def recordings():
    return [*sorted(RECORDED.glob("*.log")), *(OF_ENGINES / name for name in ENGINES)]


def fault_of(recording):
    return (FAULTS | HEALTHY | ENGINES)[recording.name.partition(".")[0]]


def lines_of(recording):
    """Each with its machine."""
    if recording.is_dir():
        logs = sorted(recording.iterdir())
        return [(log.stem, line) for log in logs for line in log.read_text().splitlines()]
    text = recording.read_bytes().decode()
    return [tuple(line.split("|", 1)) for line in text.split("\n")[:-1]]


def cut(lines, random):
    """The files that a user gives, by name, and the text that is left of each machine."""
    form = random.choice(["both", "one", "merged", "appended"])
    last = random.choice([None, None, 50, random.randint(15, 100)])
    machines = sorted({machine for machine, _ in lines})
    random.shuffle(machines)
    apart = [[line for line in lines if line[0] == machine] for machine in machines]
    if form == "merged":
        parts = [lines]
    elif form == "appended":
        parts = [[line for part in apart for line in part]]
    else:
        parts = apart[: 1 if form == "one" else None]
    parts = [part[-last:] if last else part for part in parts]
    prefix = random.choice(PREFIXES) if form == "merged" else PREFIXES[0]
    files = {
        f"{number}.log": "".join(f"{prefix(machine)}{text}\n" for machine, text in part)
        for number, part in enumerate(parts)
    }
    return files, [line for part in parts for line in part]


def shows(fault, left):
    whole = not fault.needs_both or len({machine for machine, _ in left}) > 1
    return whole and any(re.search(fault.sign, text) for _, text in left)
