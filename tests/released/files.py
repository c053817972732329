"""What releases wrote, each in the folder of its commit. Never edit these files.

Only the folders in their paths were replaced. `surface.json` is what `surface.py` printed.
"""

import json
from pathlib import Path

FOLDER = Path(__file__).with_name("2876425")
LATEST = Path(__file__).with_name("54de2ac")
REPORTS = ("fixed", "blocked", "unpaired", "watched", "sweep")

_RENAMED = {
    "dials": "probes",
    "dialling": "connecting",
    "stations": "snapshots",
    "wishes": "preferences",
}


def as_today(file):
    """Its JSON, with the names that the fields have now."""

    def renamed(pairs):
        return {_RENAMED.get(name, name): value for name, value in pairs}

    return json.loads(file.read_bytes(), object_pairs_hook=renamed)
