"""Says why a connection failed, where the addresses and the layout in the logs show it."""

import re
from collections.abc import Iterator

from ..model import codes
from ..signatures import Role
from .clues import Clue
from .records import Hit, Line
from .run import Run

_CHECKUP = "`unhang host` and `unhang join`"
_NAME_ADAPTER = (
    "On every machine, set NCCL_SOCKET_IFNAME to the adapter that connects to the other "
    f"machines. {_CHECKUP} find it."
)
_VIRTUAL = re.compile(
    r"(?:^|\])(lo|(?:docker|virbr|vboxnet|vmnet|veth|br-|cni|flannel|cali)[\w.-]*):"
)
_LAST_OF_SET_UP = re.compile(r"NCCL INFO .*(?:Init COMPLETE|Connected all| via |Launch mode)")
_UNANSWERED = re.compile(r"timed out|No route to host|connection abort", re.IGNORECASE)


def from_connections(run: Run) -> Iterator[Clue]:
    yield from _store(run)
    yield from filter(None, (_peer(run, hit) for hit in run.hits("nccl-connect", "gloo-connect")))
    if (failed := run.hits("mesh-failed")) and not run.hits("nccl-connect", "gloo-connect"):
        yield from filter(
            None, [_wrong_adapter(run, "unreached", "A connection failed", failed[0])]
        )
    ends = [line for log in run.logs for line in list(log.tail.lines())[-1:]]
    ends_in_set_up = ends and all(_LAST_OF_SET_UP.search(line.quote) for line in ends)
    what = "The log ends when NCCL has connected the ranks. If the job hangs there, no data moves"
    connected = run.hits("nccl-p2p", "nccl-network")
    if (
        ends_in_set_up
        and connected
        and (clue := silent_link(run, "suspect", what, ends[0], everyone=False))
    ):
        yield clue


def silent_link(run: Run, role: Role, what: str, line: Line, everyone: bool) -> Clue | None:
    """Why no data has ever moved. `everyone` says that each rank of the job has reported that."""
    together = everyone and len(run.logs) == 1 and not run.hits("slurm")
    shared_memory_only = run.hits("nccl-shm") and not run.hits("nccl-p2p")
    if (run.one_machine or together) and not (run.several_machines or shared_memory_only):
        return Clue(
            role,
            codes.NCCL_P2P_BROKEN,
            f"{what}. The ranks seem to be on one machine, where NCCL connects GPUs peer-to-peer. "
            "On many workstations, the IOMMU or PCIe access control silently drops that traffic.",
            "Set NCCL_P2P_DISABLE=1. If the job then works, keep that, or turn off ACS and the "
            "IOMMU in the firmware settings.",
            (line, *run.hits("nccl-p2p")[:1]),
            last_resort=role == "suspect",
        )
    if rdma := [hit for hit in run.hits("nccl-network") if hit.fields["rest"].startswith("IB")]:
        summary = f"{what}. NCCL's TCP connections worked, and it sends data by InfiniBand or RoCE."
        fix = "Set NCCL_IB_DISABLE=1 on every machine. If that helps, check NCCL_IB_GID_INDEX."
        return Clue(
            role, codes.NCCL_IB_BROKEN, summary, fix, (line, rdma[0]), last_resort=role == "suspect"
        )
    return _wrong_adapter(run, role, what, line) if run.several_machines else None


def _wrong_adapter(run: Run, role: Role, what: str, line: Line) -> Clue | None:
    for hit in run.hits("nccl-adapters"):
        adapter = _VIRTUAL.search(hit.fields["rest"])
        if adapter and (adapter[1] != "lo" or run.several_machines):
            summary = f"{what}. NCCL uses {adapter[1]}, which other machines usually cannot reach."
            code = codes.INTERFACE_UNREACHABLE
            return Clue(
                role, code, summary, _NAME_ADAPTER, (line, hit), last_resort=role == "suspect"
            )
    return None


def _store(run: Run) -> Iterator[Clue]:
    remote = run.hits("store-timeout", "store-no-route")
    if remote and (stated := run.hits("machine-count")) and run.one_machine:
        yield Clue(
            "unreached",
            codes.MASTER_ADDR_WRONG,
            "The job has one machine, and it could not reach its own store. So the master's "
            "address is probably not an address of this machine.",
            "On one machine, use 127.0.0.1 as MASTER_ADDR or --master-addr.",
            (remote[0], stated[0]),
        )
    if (names := run.hits("master-name")) and run.hits("standalone") and run.one_machine:
        yield Clue(
            "hint",
            codes.HOSTNAME_UNRESOLVED,
            f"The machine's own host name, {names[0].fields['name']}, does not resolve, and "
            "torchrun --standalone uses it as the master's address.",
            "Add that name to the hosts file, or pass --local-addr=127.0.0.1 to torchrun.",
            (names[0],),
            confirms=(codes.MASTER_ADDR_WRONG,),
        )
    later = [hit for hit in run.hits("machine-rank") if hit.number]
    for hit in run.hits("store-timeout-loopback"):
        if stated := [other for other in later if other.log == hit.log]:
            yield Clue(
                "unreached",
                codes.MASTER_ADDR_LOOPBACK,
                f"Machine {stated[0].number} looked for rank 0 on itself, at "
                f"{hit.fields['address']}.",
                "Set MASTER_ADDR to the address of rank 0's machine. `unhang lint` finds a script "
                "that overwrites it.",
                (hit, stated[0]),
            )


def _subnet(address: str) -> str:
    """A log has no netmask. This is the usual one of a local network."""
    return address.rpartition(".")[0]


def _range(address: str) -> str:
    """Addresses that share this may be on one routed network."""
    return _subnet(address) if address.startswith("192.168.") else address.partition(".")[0]


def _peer(run: Run, hit: Hit) -> Clue | None:
    peer, own, masters = hit.fields["address"], run.nccl_addresses(hit.log), run.addresses("master")
    if "." not in peer or peer in own:
        return None
    reached = {address for address in masters or own if not address.startswith("127.")}
    if own and reached and _range(peer) not in map(_range, reached):
        summary = (
            f"NCCL tried to connect to a rank at {peer}, which is not in the network of "
            f"{min(reached)}. So a machine probably chose the wrong adapter."
        )
        return Clue("unreached", codes.INTERFACE_UNREACHABLE, summary, _NAME_ADAPTER, (hit,))
    beside = len(own) == 1 and _subnet(peer) in map(_subnet, own)
    # A refusal also comes from a rank that has ended, so it needs that rank's log too.
    others = (log for log in run.logs if peer in run.nccl_addresses(log.name))
    alive = any(log.name != hit.log and not log.first_traceback for log in others)
    if (beside or peer in masters) and (alive or _UNANSWERED.search(hit.fields["rest"])):
        return Clue(
            "unreached",
            codes.DATA_PORTS_BLOCKED,
            f"The ranks reached the store, but a connection to another port at {peer} failed, "
            "although that address is in the same network. Usually a firewall blocks the random "
            "ports that the backend opens.",
            f"Run {_CHECKUP}, which test the ports in both directions and write the firewall "
            "rule. Opening the master port alone is not enough.",
            (hit,),
        )
    return None
