"""Calls the firewall code from inside a lab host: `firewall_driver.py ACTION JSON`."""

import os
import sys

import msgspec

from unhang.core.base.errors import UnhangError
from unhang.core.firewall import change, journal, reading
from unhang.core.firewall.linux.root_shell import RootShell
from unhang.core.model.firewall import Need, Reading


def die_after(owner, name):
    step = getattr(owner, name)
    setattr(owner, name, lambda *arguments: (step(*arguments), os._exit(9)))


def main(action, argument):
    if action == "read":
        return reading.read(msgspec.json.decode(argument, type=list[Need]), 0, sys.executable)
    if crash := os.environ.get("DIE_AFTER"):
        die_after(journal if crash == "record" else RootShell, crash)
    graphical = "GRAPHICAL" in os.environ
    if action == "undo":
        return change.undo(graphical=graphical)
    readings = msgspec.json.decode(argument, type=list[Reading])
    return change.apply(readings, graphical=graphical)


if __name__ == "__main__":
    try:
        print(msgspec.json.encode(main(*sys.argv[1:])).decode())
    except UnhangError as error:
        sys.exit(str(error))
