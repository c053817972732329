"""The container that `--container` names: finding it, and what a rank would meet in it."""

import contextlib
import hashlib
import json
import os
import re
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from ..agent.masking import masked_words
from ..agent.relay import engine as engines
from ..agent.relay.engine import ContainerError
from ..base.addresses import canonical
from ..base.errors import BadInput
from ..base.text import listed
from ..model.container import MAX_WORDS, Container
from ..model.machine import Lookup, Machine
from ..systems.local import SYSTEM
from ..systems.program import is_bundle
from ..systems.traits import TRAITS
from ..systems.workers import Python
from . import container_options, names
from .container_options import Inspected
from .container_worker import MARK, surroundings
from .variables import Collected, collect_all

_PYTHONS = (
    "python",
    "python3",
    ".venv/bin/python",
    "/opt/venv/bin/python",
    "/opt/conda/bin/python",
)
_ON_THE_OTHERS_NETWORK = ("macvlan", "ipvlan", "overlay")
_STAND_IN = (
    "import sys; sys.path.append(sys.argv.pop(1)); "
    "from agent.relay.outside import stand_in_for_python; stand_in_for_python()"
)


@dataclass(frozen=True)
class Inside:
    container: Container
    python: Python
    settings: Collected
    """The container's, since none of this shell's get in."""
    facts: dict[str, Any]
    """The fields of `Machine` that differ from the machine's own."""
    has_rdma_devices: bool

    def seen_from(self, machine: Machine) -> Machine:
        rdma = tuple(replace(port, can_open=self.has_rdma_devices) for port in machine.rdma)
        return replace(machine, container=self.container, rdma=rdma, **self.facts)


def parse_name(text: str) -> str:
    name = text.strip().strip("\"'").removeprefix("/")
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,250}", name):
        raise BadInput(
            f"{text[:80]!r} is not the name of a container. Give that of a running one, and not "
            'its image. "docker ps" and "podman ps" list the names.'
        )
    return name


def running_containers() -> list[str]:
    """Raises BadInput, with the reason, if there is none."""
    found, reasons = [], []
    for engine in _engines():
        try:
            found += engines.running(engine)
        except ContainerError as error:
            reasons.append(str(error))
    if not found:
        raise BadInput(" ".join(reasons) or "No container is running on this machine.")
    return list(dict.fromkeys(found))


def look_inside(typed: str, python: str, env_file: Path | None) -> Inside:
    """`python` is a path in the container. Without one, the first that has torch is taken."""
    engine, inspected = _find(parse_name(typed))
    name = inspected["Name"].removeprefix("/")
    given = container_options.variables_of(inspected)
    settings = collect_all(env_file, given)
    master = settings.variables.get("MASTER_ADDR")
    try:
        seen = _ask_python(engine, name, inspected, python, master)
        exported = given | seen["exported"]
        if collect_all(None, exported) != collect_all(None, given):
            settings = collect_all(env_file, exported)
            if master != (master := settings.variables.get("MASTER_ADDR")):
                seen = _ask_python(engine, name, inspected, seen["python"], master)
        container = _described(engine, name, inspected, seen)
    except ContainerError as error:
        raise BadInput(str(error)) from None
    facts = {"memlock_kb": seen["memlock_kb"]}
    facts.update(shared_memory_mb=seen["free_shared_memory_mb"], nccl_files={})
    if not container.own_network:  # or they would not be those of the corrected container
        facts.update(zip(("own_name", "master_name"), map(_lookup, seen["lookups"]), strict=False))
    core = str(resources.files("unhang.core"))
    relay = (_own_python(), "-I", "-S", "-B", "-c", _STAND_IN, core, engine, name)
    return Inside(container, Python(seen["python"], relay), settings, facts, seen["rdma_devices"])


def _engines() -> list[str]:
    if not TRAITS[SYSTEM.name].has_containers:
        raise BadInput(
            "A container can be tested from outside only on Linux. On Windows, Docker Desktop "
            "keeps containers in a virtual machine, where other machines cannot connect to a rank."
        )
    if not (found := engines.installed_engines()):
        raise BadInput("Neither docker nor podman is on PATH, so no container can be found.")
    return found


def _find(name: str) -> tuple[str, Inspected]:
    reasons = []
    for engine in _engines():
        try:
            return engine, engines.inspect(engine, name)
        except ContainerError as error:
            reasons.append(str(error))
    about_it = [reason for reason in reasons if reason.startswith("The container")]
    raise BadInput("\n".join(about_it or reasons))


def _own_python() -> str:
    """The launch script needs python3 too."""
    if not (python3 := shutil.which("python3")):
        raise BadInput("To start a job in a container, this machine needs python3 on PATH too.")
    return python3 if is_bundle() else sys.executable


def _ask_python(
    engine: str, name: str, inspected: Inspected, typed: str, master: str | None
) -> dict[str, Any]:
    source = resources.files(__package__).joinpath("container_worker.py").read_text("utf-8")
    folder = engines.folder_inside(inspected, os.getcwd())
    typed = typed.strip().strip("\"'")
    candidates = (typed, f"{typed}/bin/python") if typed else _PYTHONS
    errors = []

    def answers() -> Iterator[dict[str, Any]]:
        for python in candidates:
            place = ["exec", "-i", *(["-w", folder] if folder else []), name]
            arguments = ["-B", "-", str(names.PATIENCE), *filter(None, [master])]
            answer = engines.ask(engine, *place, python, *arguments, text=source)
            errors.append(" ".join((answer.stderr or answer.stdout).split())[-300:])
            with contextlib.suppress(ValueError):
                yield json.loads(answer.stdout.partition(MARK)[2].partition("\n")[0])

    first = None
    for seen in answers():
        if seen["has_torch"] or typed:
            return seen
        first = first or seen
    if first:
        return first
    raise BadInput(
        f"The container {name} has no Python 3.8 or later as {listed(candidates, 'or')}. If it "
        "has one elsewhere, give its path in the container with --python. Otherwise use an image "
        f"with Python and PyTorch. For {candidates[0]}, {engine} said: {errors[0] or 'nothing'}"
    )


def _described(engine: str, name: str, inspected: Inspected, seen: dict[str, Any]) -> Container:
    def ask(*arguments: str) -> Inspected:
        with contextlib.suppress(ValueError, IndexError):
            return dict(json.loads(engines.ask(engine, *arguments).stdout)[0])
        return {}

    config, host, here = inspected["Config"], inspected["HostConfig"], surroundings()
    image, network = ask("image", "inspect", inspected["Image"]), host["NetworkMode"]
    layers = (image.get("RootFS") or {}).get("Layers") or ()
    elsewhere = seen["kernel"] != here["kernel"]
    own_network = elsewhere or seen["network"] != here["network"]
    if own_network:
        for joined in (inspected.get("NetworkSettings") or {}).get("Networks") or ():
            about = ask("network", "inspect", joined)
            if (driver := about.get("Driver") or about.get("driver")) in _ON_THE_OTHERS_NETWORK:
                raise BadInput(
                    f"The container {name} has an address of its own, on the {driver} network "
                    f"{joined}. That may work, but cannot be tested from outside. Run unhang in "
                    "the container, or create the container with --network host."
                )
        elsewhere |= network == "host" or "Docker Desktop" in engines.ask(engine, "info").stdout
    described = {
        "engine": engine,
        "name": name,
        "image": config["Image"][:256],
        "layers": hashlib.sha256(" ".join(layers).encode()).hexdigest()[:12] if layers else "",
        "network": network[:256],
        "own_network": own_network,
        "enclosed_engine": elsewhere,
        "shared_memory_mb": None if host.get("IpcMode") == "host" else seen["shared_memory_mb"],
        "missing_gpus": "" if seen["gpus"] == here["gpus"] else here["gpus"],
        "has_variables": container_options.has_own_variables(inspected, image),
        "compose_service": (config.get("Labels") or {}).get("com.docker.compose.service", "")[:256],
    }
    words = {
        "options": container_options.run_options(inspected, image),
        "command": masked_words(container_options.run_command(inspected, image)[: MAX_WORDS + 1]),
    }
    with contextlib.suppress(msgspec.ValidationError):  # Too long, they give no corrected command.
        if container_options.can_be_repeated(inspected):
            return msgspec.convert({**described, **words}, Container)
    return msgspec.convert(described, Container)


def _lookup(told: dict[str, Any]) -> Lookup:
    addresses = list(dict.fromkeys(map(canonical, told["addresses"])))[:32]
    return msgspec.convert({**told, "addresses": addresses}, Lookup)
