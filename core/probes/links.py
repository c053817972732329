"""Measures the links that the paths use, so that no two measurements share a machine."""

import itertools
from collections.abc import Callable, Sequence

import msgspec

from ..launch.model import Path
from ..tasks import together
from .model import Dial, Quality
from .summary import Network
from .survey import Survey

_MAX_PATHS = 4
_FAR_SLOWER = 0.5


async def measure_links(
    survey: Survey,
    network: Network,
    paths: Sequence[Path],
    record: Callable[[tuple[Quality, ...]], None],
) -> None:
    count = len(network.machines)
    alive = [path for path in paths if path.state != "dead"][:_MAX_PATHS]
    links = [
        {
            (one, other): dial
            for one, other in itertools.combinations(range(count), 2)
            if (dial := network.open_dial(one, other, path.endpoints))
        }
        for path in alive
    ]
    dials = list(dict.fromkeys(dial for path in links for dial in path.values()))
    results = dict(zip(dials, await together(map(survey.measure, dials)), strict=True))
    record(tuple(results.values()))

    async def flood(dial: Dial, field: str, outward: bool) -> None:
        quality = results[dial]
        if quality.latency_ms and not (quality.mtu_limit or getattr(quality, field)):
            samples = await survey.flood(dial, outward=outward)
            results[dial] = msgspec.structs.replace(quality, **{field: samples})

    for path in links:
        for number, pairs in enumerate(_rounds(count)):
            for way in ("mbps_out", True), ("mbps_back", False):
                await together(flood(path[pair], *way) for pair in pairs if pair in path)
                record(tuple(results.values()))
            speeds = [speed for dial in path.values() if (speed := results[dial].mbps)]
            # One round has tried every machine. A second tells which end of a slow pair is slow.
            all_tried = number > 0 or count % 2 == 0
            if all_tried and speeds and min(speeds) > _FAR_SLOWER * max(speeds):
                break


def _rounds(count: int) -> list[list[tuple[int, int]]]:
    """The pairs of neighbours on a ring, in rounds."""
    rounds = [[(n, n + 1) for n in range(first, count - 1, 2)] for first in (0, 1)]
    if count > 2 and count % 2 == 0:
        rounds[1].append((0, count - 1))
    elif count > 2:
        rounds.append([(0, count - 1)])
    return rounds
