"""Finding a running container with the user's own `docker` or `podman`."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
from typing import Any

ENGINES = ("docker", "podman")
PATIENCE = 30.0
"""An engine answers at once, unless it is stuck."""


class ContainerError(Exception):
    """Its message is for the user."""


def installed_engines() -> list[str]:
    return [engine for engine in ENGINES if shutil.which(engine)]


def ask(engine: str, *arguments: str, text: str = "") -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            [engine, *arguments],
            input=text,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=PATIENCE,
        )
    except subprocess.TimeoutExpired:
        raise ContainerError(f"{engine} did not answer within {PATIENCE:g} s.") from None
    except OSError as error:
        raise ContainerError(f"{engine} cannot be started: {error.strerror}.") from None


def running(engine: str) -> list[str]:
    """The names of its running containers."""
    answer = ask(engine, "ps", "--format", "{{.Names}}")
    if answer.returncode:
        raise ContainerError(_unusable(engine, answer.stderr))
    return answer.stdout.split()


def inspect(engine: str, name: str) -> dict[str, Any]:
    """What the engine knows of a container, which must be running."""
    answer = ask(engine, "container", "inspect", name)
    if answer.returncode:
        others = ", ".join(running(engine)[:8]) or "none"
        raise ContainerError(f"{engine} has no container {name}. Running now: {others}.")
    found: dict[str, Any] = json.loads(answer.stdout)[0]
    state = found["State"]
    if state.get("Paused"):
        raise ContainerError(f"The container {name} is paused. Run: {engine} unpause {name}")
    if not state["Running"]:
        raise ContainerError(
            f"The container {name} is not running: its state is {state['Status']}. Start it with "
            f'"{engine} start {name}". If it ends at once, create it with a command that waits, '
            'such as "sleep infinity".'
        )
    return found


def folder_inside(container: dict[str, Any], folder: str) -> str | None:
    """Where the container has this machine's folder, if it is mounted."""
    folder, found = os.path.realpath(folder), []
    for mount in container.get("Mounts") or ():
        source = os.path.realpath(mount["Source"]) if mount.get("Source") else None
        if source and os.path.commonpath([source, folder]) == source:
            path = os.path.join(mount["Destination"], os.path.relpath(folder, source))
            found.append((mount["RW"], len(source), os.path.normpath(path)))
    return max(found)[2] if found else None


def _unusable(engine: str, error: str) -> str:
    said = " ".join(error.split())[:400]
    if "permission denied" in said.lower() and "sock" in said:
        return (
            f"You have no permission to use {engine}'s socket. Add yourself to the group that owns "
            f'it, usually with "sudo usermod -aG {engine} $USER", and log in again. That gives '
            f"your account the rights of root. {engine} said: {said}"
        )
    return f"{engine} does not work here. It said: {said}"
