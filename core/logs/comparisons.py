"""Causes that no single line shows, and that appear when lines are compared."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from ..base.grouping import grouped
from ..base.text import listed
from ..model import codes
from ..model.codes import FindingCode
from ..signatures import Role
from .clues import Clue
from .records import Hit
from .run import Run


def from_comparisons(run: Run) -> Iterator[Clue]:
    for rule in (_nccl_versions, _engine_versions, _no_adapter, _masters, _ports):
        yield from rule(run)


def _clue(role: Role, code: FindingCode, summary: str, fix: str, hits: Iterable[Hit]) -> Clue:
    return Clue(role, code, summary, fix, tuple(hits))


def _by(field: str, hits: Iterable[Hit]) -> dict[str, Hit]:
    """The first hit for each value of a field."""
    return {value: same[0] for value, same in grouped(hits, lambda h: h.fields[field]).items()}


def _nccl_versions(run: Run) -> Iterator[Clue]:
    """Torch's errors name the version that it was built for, and NCCL's own lines the real one."""
    stated = run.hits("nccl-version")
    real = [hit for hit in stated if "error" not in hit.quote.lower()]
    if len(versions := _by("version", real or stated)) > 1:
        clue = _clue(
            "suspect",
            codes.NCCL_VERSION_MISMATCH,
            f"The ranks use different versions of NCCL: {listed(versions)}.",
            "Install the same build of torch on every machine.",
            versions.values(),
        )
        yield replace(clue, confirms=(clue.code, codes.LINK_FAILED, codes.UNEXPLAINED_FAILURE))


def _engine_versions(run: Run) -> Iterator[Clue]:
    versions = _by("version", run.hits("engine-version"))
    if len({hit.log for hit in versions.values()}) > 1:
        summary = f"The machines run different releases of vLLM: {listed(versions)}."
        fix = "Install the same release, or use the same image, on every machine."
        clue = _clue("suspect", codes.ENGINE_VERSION_MISMATCH, summary, fix, versions.values())
        yield replace(clue, confirms=(codes.SCRIPT_ERROR, codes.UNEXPLAINED_FAILURE))


def _no_adapter(run: Run) -> Iterator[Clue]:
    """NCCL names its adapter as soon as it has found one.

    NVIDIA's builds stop if there is none. A build that goes on has an address that was never set.
    """
    if len(_by("version", run.hits("nccl-version"))) > 1:
        return
    found = {hit.log for hit in run.hits("nccl-adapters", "nccl-unfinished")}
    asked = {hit.log: hit for hit in run.hits("nccl-adapter-asked") if hit.log not in found}
    for hit in run.hits("nccl-garbled"):
        if "AF_INET" in hit.quote and (setting := asked.pop(hit.log, None)):
            clue = _clue(
                "cause",
                codes.INTERFACE_MISSING,
                f"NCCL_SOCKET_IFNAME is {setting.fields['rest']}, but NCCL named no adapter that "
                "it uses, and then had no valid address. Probably the machine has no such adapter.",
                "Set NCCL_SOCKET_IFNAME to this machine's own adapter. `unhang check` lists the "
                "names. If it is right, install the same build of torch on every machine.",
                (setting, hit),
            )
            yield replace(clue, machine=setting.host, confirms=(codes.NCCL_VERSION_MISMATCH,))


def _masters(run: Run) -> Iterator[Clue]:
    """Only rank 0 counts clients, so there should be one log that does."""
    masters = {hit.log: hit for hit in reversed(run.hits("clients-joined"))}
    if len(masters) > 1:
        yield _clue(
            "unreached",
            codes.RANK_DUPLICATE,
            f"{listed(sorted(masters))} each show a rank 0 waiting for the others. "
            "If they are logs of one run, more than one process is rank 0.",
            "Give each machine its own RANK or --node-rank. `unhang lint` finds a script that "
            "uses the local rank as the global one.",
            reversed(masters.values()),
        )


def _ports(run: Run) -> Iterator[Clue]:
    local = run.hits("store-timeout-loopback")
    if len(ports := _by("port", local + run.hits("store-timeout"))) > 1:
        yield _clue(
            "unreached",
            codes.MASTER_PORT_MISMATCH,
            f"Ranks looked for rank 0 on different ports: {listed(ports)}. "
            "In one run, they must all use the same one.",
            "Choose MASTER_PORT once, before the processes start. `unhang lint` finds a script "
            "in which each process picks its own.",
            ports.values(),
        )
    elif local and (elsewhere := [h for h in run.hits("clients-joined") if h.log != local[0].log]):
        yield _clue(
            "unreached",
            codes.MASTER_ADDR_LOOPBACK,
            f"A rank looked for rank 0 on its own machine, at {local[0].fields['address']}, "
            f"while rank 0 was waiting, as {elsewhere[0].log} shows.",
            "Set MASTER_ADDR to the address of rank 0's machine; `unhang lint` finds a script that "
            "overwrites it. If both logs are from one machine, compare their MASTER_PORT instead.",
            [local[0], elsewhere[0]],
        )
