"""The updates that a host sends, through all that a joiner makes of them."""

import msgspec
from msgspec.structs import replace

from tests.fuzz.absurd import mutate  # noqa: F401
from tests.fuzz.checkups import samples, show_everything
from tests.fuzz.wire import Wire
from unhang.core.board import Board
from unhang.core.follower import vetted
from unhang.core.pairing.channel import PeerLost
from unhang.core.remote import Update, believable


def seeds():
    for evidence in samples():
        update = Update(1, "as-is", "Trying", evidence.trials, replace(evidence, trials=()))
        yield msgspec.json.encode(update)


def check(data):
    board = Board(lambda _: None)
    try:
        update = believable(Wire().decode(data, Update), "alpha")
        # Whatever it says of this machine is taken for true, which lets the most through.
        said = update.evidence.machines if update.evidence else ()
        readings = set(update.evidence.readings if update.evidence else ())
        evidence = vetted(update, board.evidence, said, readings, "alpha")
    except PeerLost:
        return
    board.show(me=update.you)
    board.replace_evidence(evidence)
    board.begin(update.stage, update.activity)
    show_everything(board.state)
