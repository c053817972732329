"""What a host asks for. tests/lab/test_hostile_peer.py has a real joiner carry out odd requests."""

import msgspec

from tests.fuzz.absurd import mutate  # noqa: F401
from tests.fuzz.wire import Wire
from unhang.core import operations as op
from unhang.core.addresses import parse_ip
from unhang.core.firewall.model import Need
from unhang.core.machine.variables import KNOWN
from unhang.core.pairing.channel import PeerLost
from unhang.core.remote import Call, believable
from unhang.core.values import MAX_PROCS

TARGET = op.Target("192.168.77.10", 29500, "0" * 32)


def seeds():
    for operation in (
        op.Describe(),
        op.Listen((29500, 29501), TARGET.token),
        op.Knock((TARGET, TARGET)),
        op.Measure(TARGET, 400),
        op.Flood(TARGET, outward=True),
        op.ReadFirewall((Need("in", TARGET.address, ((1024, 2048),), "eth0", "fd00::1"),)),
        op.RunRanks("gloo", ({"RANK": "0", "MASTER_ADDR": "alpha"},), 2, "init"),
        op.RunScript("digest"),
        op.RunSweep("digest"),
    ):
        yield msgspec.json.encode(Call(1, operation))


def check(data):
    try:
        call = believable(Wire().decode(data, Call), "alpha")
    except PeerLost:
        return
    assert Wire().decode(msgspec.json.encode(call), Call) == call
    match call.operation:
        case op.RunRanks(ranks=ranks):
            assert len(ranks) <= MAX_PROCS and all(set(rank) <= set(KNOWN) for rank in ranks)
        case op.Knock(targets):
            assert all(parse_ip(t.address) is not None and 0 < t.port < 65536 for t in targets)
        case op.Measure(target) | op.Flood(target):
            assert parse_ip(target.address) is not None
        case op.ReadFirewall(needs):
            assert all(parse_ip(need.peer) is not None for need in needs)
            assert all(low <= high for need in needs for low, high in need.ports)
