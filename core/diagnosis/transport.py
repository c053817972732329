"""What a test's data really went over, and how fast, beside the speed of that link."""

from collections.abc import Iterator

from ..backends import BACKENDS
from ..backends.rdma import active_ports
from ..base.text import listed, rate
from ..model.plan import NetworkPath
from ..model.trial import Trial
from ..plan.speeds import adapters_at, rating
from .situation import Situation

RDMA, TCP = "IB", "Socket"
"""NCCL's names for them."""


def devices_used(s: Situation, trial: Trial, index: int) -> list[str]:
    adapter_of = s.machines[index].adapter_of
    used = (device for lane in trial.lanes if lane.machine == index for device in lane.devices)
    return list(dict.fromkeys(a.name if (a := adapter_of(name)) else name for name in used))


def path_used(s: Situation, trial: Trial) -> NetworkPath | None:
    used = [devices_used(s, trial, index) for index in range(len(s.machines))]
    through = (
        path
        for path in s.paths
        if all(e.interface in names for e, names in zip(path.endpoints, used, strict=True))
    )
    return max(through, key=lambda path: path.mbps or 0, default=None)


def rdma_rating(s: Situation) -> int:
    """Ports are not added up, since two can be the halves of one socket. 0 if it is not known."""
    ports = (s.rdma.connected(n) or active_ports(m) for n, m in enumerate(s.machines))
    return min(max((port.speed_mbps or 0 for port in own), default=0) for own in ports)


def link_rating(s: Situation, trial: Trial) -> int | None:
    if RDMA in trial.networks:
        return rdma_rating(s)
    path = path_used(s, trial)
    return rating(adapters_at(s.machines, path.endpoints)) if path else None


def description(s: Situation, trial: Trial | None) -> str:
    """Empty unless the trial passed between machines, and its ranks told what they used."""
    if s.alone or not trial or trial.state != "passed":
        return ""
    names = [name for n in range(len(s.machines)) for name in devices_used(s, trial, n)]
    if not names:
        return ""
    kinds = listed({RDMA: "RDMA", TCP: "TCP"}.get(n, n) for n in sorted(trial.networks)) or "TCP"
    text = f"{BACKENDS[trial.backend].title} used {kinds} over {listed(names[:8])}"
    text += f", and an all-reduce carried {rate(trial.mbps)}." if trial.mbps else "."
    rated, path = link_rating(s, trial), path_used(s, trial)
    link = [f"is rated {rate(rated)}"] if rated else []
    if written := [test.mbps for test in s.evidence.rdma_tests if test.mbps and not path]:
        link.append(f"carried {rate(max(written))} on one port in perftest")
    elif path and path.mbps:
        link.append(f"carried {rate(path.mbps)} in one TCP stream")
    return f"{text} The link {listed(link)}." if link else text


def perftest_results(s: Situation) -> Iterator[str]:
    for test in s.evidence.rdma_tests:
        result = f"failed. {test.error}" if test.mbps is None else f"carried {rate(test.mbps)}."
        yield (
            f"From {test.port} on {s.label(test.source)} to {test.peer} on "
            f"{s.label(test.target)}, perftest {result}"
        )
