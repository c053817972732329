"""`victim.py STAGE BLOW ARGUMENT...` is unhang, dealt a blow at the very moment of that stage."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from unhang.app.main import main
from unhang.core import export, operations
from unhang.core.board import Board
from unhang.core.firewall.root_shell import RootShell
from unhang.core.pairing.keys import Exchange
from unhang.core.station import Station

CUT = "ip link set dev eth0 address 02:00:00:00:00:01 arp off && ip neigh flush dev eth0 nud all"
"""Every frame is then for somebody else, in both directions, and nothing tells either end."""


def strike(blow):
    if (moment := Path("struck-at")).exists():
        return
    if blow == "cut":
        subprocess.run(CUT, shell=True, check=True)
    Path("draft").write_text(str(time.monotonic()))
    Path("draft").rename(moment)
    if blow != "cut":
        os.kill(os.getpid(), signal.Signals[blow])


def ranks_at_work(board, kind):
    trial = board.evidence.trial(kind)
    lanes = trial.lanes if trial and trial.state == "running" else ()
    return any(lane.machine == board.state.me and lane.stage != "start" for lane in lanes)


MOMENTS = {
    "handshake": (Exchange, "finish", lambda *_: True),
    "facts": (Station, "perform", lambda _, order: isinstance(order, operations.DescribeTorch)),
    "probes": (Station, "perform", lambda _, order: isinstance(order, operations.Knock)),
    "measuring": (Board, "show", lambda board: board.evidence.qualities),
    "firewall": (RootShell, "execute", lambda *_: True),
    "as-is": (Board, "show", lambda board: ranks_at_work(board, "as-is")),
    "script": (Board, "show", lambda board: ranks_at_work(board, "planned")),
    "sweep": (Board, "show", lambda board: board.evidence.sweep and board.evidence.sweep.points),
    "saving": (export, "ensure_writable", lambda *_: True),
}
"""The blow falls when this function has been called, if the condition holds."""


def arm(stage, blow):
    owner, name, condition = MOMENTS[stage]
    original = getattr(owner, name)

    def armed(*arguments, **options):
        result = original(*arguments, **options)
        if condition(*arguments):
            strike(blow)
        return result

    setattr(owner, name, armed)


if __name__ == "__main__":
    arm(sys.argv.pop(1), sys.argv.pop(1))
    main()
