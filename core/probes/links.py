"""Measures the links that the paths use, so that no two measurements share a machine."""

import itertools
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from ..base.addresses import version
from ..base.tasks import together
from ..model.machine import Machine
from ..model.operations import MachineHandle, MeasureRdma, OperationFailed, ServeRdma
from ..model.plan import NetworkPath
from ..model.probes import Probe, Quality, RdmaTest
from ..plan.network import Network
from ..plan.rdma import RdmaLink
from ..plan.speeds import PROBE_FILLS_MBPS
from .survey import NetworkSurvey

_MAX_PATHS = 4
_FAR_SLOWER = 0.5
_REPEATS = 3
_MAX_RDMA_TESTS = 8


async def measure_links(
    survey: NetworkSurvey,
    network: Network,
    paths: Sequence[NetworkPath],
    record: Callable[[tuple[Quality, ...]], None],
) -> None:
    count = len(network.machines)
    alive = [path for path in paths if path.state != "dead"][:_MAX_PATHS]
    links = [
        {
            (one, other): probe
            for one, other in itertools.combinations(range(count), 2)
            if (probe := network.open_probe(one, other, path.endpoints))
        }
        for path in alive
    ]
    probes = list(dict.fromkeys(probe for path in links for probe in path.values()))
    results = dict(zip(probes, await together(map(survey.measure, probes)), strict=True))
    record(tuple(results.values()))

    async def add_throughput(probe: Probe) -> None:
        quality = results[probe]
        if quality.latency_ms and not quality.mtu_limit:
            out = quality.mbps_out or await survey.throughput(probe, outward=True)
            back = quality.mbps_back or await survey.throughput(probe, outward=False)
            results[probe] = replace(quality, mbps_out=out, mbps_back=back)

    for path in links:
        for number, pairs in enumerate(_rounds(count)):
            await together(add_throughput(path[pair]) for pair in pairs if pair in path)
            record(tuple(results.values()))
            speeds = [speed for probe in path.values() if (speed := results[probe].mbps)]
            # One round has tried every machine. A second tells which end of a slow pair is slow.
            all_tried = number > 0 or count % 2 == 0
            if all_tried and speeds and min(speeds) > _FAR_SLOWER * max(speeds):
                break

    # A busy processor can only lower a measurement, and can make fast paths look alike. So where
    # they compete, the best of several counts.
    def speed_of(path: dict[tuple[int, int], Probe]) -> float:
        return min(filter(None, (results[probe].mbps for probe in path.values())), default=0)

    fast = [path for path in links if speed_of(path) > PROBE_FILLS_MBPS]
    for _ in range(_REPEATS if len(fast) > 1 else 0):
        for path in fast:
            for probe in (probe for probe in path.values() if results[probe].mbps):
                old = results[probe]
                out = max(old.mbps_out, await survey.throughput(probe, outward=True), key=_mean)
                back = max(old.mbps_back, await survey.throughput(probe, outward=False), key=_mean)
                results[probe] = replace(old, mbps_out=out, mbps_back=back)
        record(tuple(results.values()))


def _mean(samples: Sequence[float]) -> float:
    return sum(samples) / max(len(samples), 1)


async def measure_rdma(
    handles: Sequence[MachineHandle],
    machines: Sequence[Machine],
    links: Sequence[RdmaLink],
    addresses: Sequence[str],
) -> tuple[RdmaTest, ...]:
    """Perftest's two ends meet over TCP and IPv4, at `addresses`."""
    tests = []
    testable = {
        (source, port.name, target): peer.name
        for source, port, target, peer, _ in reversed(links)
        if source < target and machines[source].has_perftest and machines[target].has_perftest
        if port.can_open and peer.can_open and version(addresses[target]) == 4
    }
    for (source, port, target), peer in sorted(testable.items())[:_MAX_RDMA_TESTS]:
        test = RdmaTest(source, port, target, peer)
        try:
            number = await handles[target].perform(ServeRdma(peer))
            mbps = await handles[source].perform(MeasureRdma(port, addresses[target], number))
            tests.append(replace(test, mbps=mbps))
        except OperationFailed as error:
            tests.append(replace(test, error=str(error)[:1000]))
    return tuple(tests)


def _rounds(count: int) -> list[list[tuple[int, int]]]:
    """The pairs of neighbours on a ring, in rounds."""
    rounds = [[(n, n + 1) for n in range(first, count - 1, 2)] for first in (0, 1)]
    if count > 2 and count % 2 == 0:
        rounds[1].append((0, count - 1))
    elif count > 2:
        rounds.append([(0, count - 1)])
    return rounds
