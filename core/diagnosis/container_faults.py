"""What a container lacks for a job on several machines, and the command for a better one."""

from collections.abc import Iterator
from dataclasses import dataclass

from ..agent.masking import MASK
from ..backends.gpus import has_gpu
from ..backends.nccl import nccl_setting
from ..backends.rdma import active_ports
from ..base import quoting
from ..model import codes
from ..model.codes import FindingCode
from ..model.container import Container
from ..model.findings import Fix
from ..model.machine import Machine
from ..plan.remedies import SMALL_SHARED_MEMORY_MB

LITTLE_LOCKED_MEMORY_KB = 2**16
"""Docker and systemd allow 8 MB, and NCCL locks about that much for each of its channels."""
_REPLACED = ("--network=", "--shm-size=", "--ulimit=memlock=")
_GPU_OPTIONS = {
    ("nvidia", "docker"): ("--gpus=all",),
    ("nvidia", "podman"): ("--device=nvidia.com/gpu=all",),
    ("amd", "docker"): ("--device=/dev/kfd", "--device=/dev/dri"),
    ("amd", "podman"): ("--device=/dev/kfd", "--device=/dev/dri"),
}
_LIST_VARIABLES = "{{range .Config.Env}}{{println .}}{{end}}"


@dataclass(frozen=True)
class Lack:
    code: FindingCode
    summary: str
    """It follows the container's name."""
    evidence: str
    options: tuple[str, ...]
    """Those of `run` that cure it."""
    stops_job: bool = False


def lacks(
    machine: Machine, container: Container, *, uses_gpus: bool, alone: bool
) -> Iterator[Lack]:
    if container.own_network:
        yield Lack(
            codes.CONTAINER_NETWORK,
            "has a network of its own, so other machines cannot connect to its ranks.",
            f"Its network is {container.network}, and a program in it does not see the machine's "
            "adapters. Publishing ports is not enough: ranks listen on ports chosen at random.",
            ("--network=host",),
            stops_job=not alone,
        )
    size = container.shared_memory_mb
    if size is not None and size < SMALL_SHARED_MEMORY_MB:
        yield Lack(
            codes.CONTAINER_SHM_SMALL,
            "has little shared memory. Data loaders and NCCL crash when it is full.",
            f"Its /dev/shm holds {size} MB.",
            ("--shm-size=8g",),
        )
    if container.missing_gpus and (uses_gpus or has_gpu(machine)):
        yield Lack(
            codes.CONTAINER_NO_GPUS,
            "was created without the machine's GPUs.",
            "The machine has their device files. The container lacks those, or the driver.",
            _GPU_OPTIONS[container.missing_gpus, container.engine],
            stops_job=uses_gpus,
        )
    if uses_gpus and not alone:
        yield from _for_rdma(machine)


def _for_rdma(machine: Machine) -> Iterator[Lack]:
    ports = active_ports(machine)
    if not ports or nccl_setting(machine, "NCCL_IB_DISABLE") == "1":
        return
    port = f"{machine.label} has the active RDMA port {ports[0].name}"
    if not ports[0].can_open:
        yield Lack(
            codes.CONTAINER_NO_RDMA,
            "has no RDMA devices, so NCCL uses TCP, which is slower, and gives no warning.",
            f"{port}, and the container has nothing in /dev/infiniband.",
            ("--device=/dev/infiniband",),
        )
    if machine.memlock_kb is not None and machine.memlock_kb < LITTLE_LOCKED_MEMORY_KB:
        yield Lack(
            codes.CONTAINER_MEMLOCK_LOW,
            "may lock too little memory for RDMA.",
            f"{port}, and the container's limit is {machine.memlock_kb} kB.",
            ("--ulimit=memlock=-1:-1", "--cap-add=IPC_LOCK"),
        )


def cure(container: Container, options: list[str]) -> Fix:
    """A second container beside the first, with all the options that it lacks."""
    added = " ".join(options)
    if not container.options:
        return Fix(f"Create the container again, with {added}.")
    name = f"{container.name[:200]}-fixed"
    advice = (
        f"Create a container with the same settings and {added}, and run the checkup in that one, "
        f"{name}. The old one stays as it is. Files that you have changed in it, outside its "
        "mounts, are not in the new one."
    )
    if "--network=host" in options:
        advice += " Its servers listen on the machine's own addresses, whatever -p said."
    if any(MASK in word for word in container.command):
        advice += f" Type the secret in place of {MASK}."
    if container.compose_service:
        advice += f" Or set the same in your Compose file, for {container.compose_service}."
    replaced = tuple(start for start in _REPLACED if any(o.startswith(start) for o in options))
    kept = [option for option in container.options if not option.startswith(replaced)]
    run = [container.engine, "run", "--detach", f"--name={name}", *dict.fromkeys(options + kept)]
    before = ""
    if container.has_variables:  # Their values may be secret, so they are never shown or sent.
        before = _line(container.engine, "inspect", "-f", _LIST_VARIABLES, container.name) + " | "
        run.append("--env-file=/dev/stdin")
    return Fix(advice, (before + _line(*run, container.image, *container.command),))


def _line(*words: str) -> str:
    return " ".join(map(quoting.sh, words))
