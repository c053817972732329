"""What a host asks for. tests/lab/test_hostile_peer.py has a real joiner carry out odd requests."""

import msgspec

from tests.fuzz.absurd import mutate  # noqa: F401
from tests.fuzz.wire import Wire
from unhang.core.base.addresses import parse_ip
from unhang.core.base.values import MAX_PROCS
from unhang.core.checkup.remote_machine import Call, believable
from unhang.core.model import operations as op
from unhang.core.model.firewall import Need
from unhang.core.model.variables import KNOWN
from unhang.core.pairing.channel import PeerLost

TARGET = op.Target("192.168.77.10", 29500, "0" * 32)


def seeds():
    for operation in (
        op.Describe(),
        op.LookUp("alpha"),
        op.Listen((29500, 29501), TARGET.token),
        op.Connect((TARGET, TARGET)),
        op.Measure(TARGET, 400),
        op.MeasureThroughput(TARGET, outward=True),
        op.ReadFirewall((Need("in", TARGET.address, ((1024, 2048),), "eth0", "fd00::1"),)),
        op.RunRanks("gloo", ({"RANK": "0", "MASTER_ADDR": "alpha"},), 2, "init"),
        op.MeasureRdma("mlx5_0:1", TARGET.address, 18515),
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
        case op.Connect(targets):
            assert all(parse_ip(t.address) is not None and 0 < t.port < 65536 for t in targets)
        case op.Measure(target) | op.MeasureThroughput(target):
            assert parse_ip(target.address) is not None
        case op.ReadFirewall(needs):
            assert all(parse_ip(need.peer) is not None for need in needs)
            assert all(low <= high for need in needs for low, high in need.ports)
