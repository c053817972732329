"""The options that created a container, from what its engine's `inspect` gives."""

import re
from collections.abc import Iterator
from typing import Any

Inspected = dict[str, Any]

_SWITCHES = {"Privileged": "privileged", "Init": "init", "ReadonlyRootfs": "read-only"}
_LISTS = {
    "CapAdd": "cap-add",
    "CapDrop": "cap-drop",
    "SecurityOpt": "security-opt",
    "GroupAdd": "group-add",
    "ExtraHosts": "add-host",
    "Dns": "dns",
    "DeviceCgroupRules": "device-cgroup-rule",
}
_VALUES = {
    "NetworkMode": "network",
    "IpcMode": "ipc",
    "PidMode": "pid",
    "UsernsMode": "userns",
    "Runtime": "runtime",
    "Memory": "memory",
    "CpusetCpus": "cpuset-cpus",
}
_DEFAULTS = (None, "", 0, "default", "private", "shareable", "runc", "oci", "no")
_DEFAULT_SHARED_MEMORY = (0, 65_536_000, 2**26)
_OF_THE_ENGINE = ("container", "HOME", "HOSTNAME", "PATH", "TERM")
_ONLY_AS_TYPED = re.compile(r"--(device[= ][\w.-]+/[\w.-]+=|gpus[= ]|userns[= ]).*")
"""Podman keeps these in no other form."""


def variables_of(inspected: Inspected) -> dict[str, str]:
    """Of a container or an image."""
    entries = (inspected.get("Config") or {}).get("Env") or ()
    return {name: value for name, _, value in (entry.partition("=") for entry in entries)}


def has_own_variables(container: Inspected, image: Inspected) -> bool:
    given = variables_of(image)
    own = (name for name, value in variables_of(container).items() if given.get(name) != value)
    return any(name in given or name not in _OF_THE_ENGINE for name in own)


def run_options(container: Inspected, image: Inspected) -> list[str]:
    """Without its name, its published ports and its variables."""
    config, host = container["Config"], container["HostConfig"]
    found = [*_of_the_process(config, image.get("Config") or {}), *_of_the_host(host)]
    found += _devices(container)
    for mount in sorted(container.get("Mounts") or (), key=lambda mount: mount["Destination"]):
        source, target = mount.get("Name") or mount.get("Source"), mount["Destination"]
        if mount["Type"] in ("bind", "volume"):
            found.append(":".join([f"--volume={source}", target, _how_mounted(mount)]).rstrip(":"))
    return list(dict.fromkeys(found))


def can_be_repeated(container: Inspected) -> bool:
    """Whether `run_options` and a list of variables, one on a line, give the same container."""
    typed = container["HostConfig"].get("Mounts") or ()
    parts = [(mount.get("VolumeOptions") or {}).get("Subpath") for mount in typed]
    parts += (mount.get("SubPath") for mount in container.get("Mounts") or ())
    kinds = {mount["Type"] for mount in (*typed, *(container.get("Mounts") or ()))}
    has_lines = any("\n" in value for value in variables_of(container).values())
    return not (any(parts) or has_lines or kinds - {"bind", "volume"})


def _how_mounted(mount: Inspected) -> str:
    """SELinux's private label, Z, would take the folder away from the old container."""
    labelled = "z" in (mount.get("Mode") or "").lower().split(",") and mount["Type"] == "bind"
    spreads = mount.get("Propagation") in ("shared", "rshared", "slave", "rslave")
    return ",".join(
        ["ro"] * (not mount["RW"]) + ["z"] * labelled + [str(mount.get("Propagation"))] * spreads
    )


def run_command(container: Inspected, image: Inspected) -> list[str]:
    """What follows the image's name."""
    config, given = container["Config"], image.get("Config") or {}
    command = list(config.get("Cmd") or ())
    if (entry := _own_entry_point(config, given)) is not None:
        return [*entry[1:], *command]
    return [] if command == given.get("Cmd") else command


def _own_entry_point(config: Inspected, given: Inspected) -> list[str] | None:
    """None if it is the image's. Podman 4 gives it as one text."""
    own = config.get("Entrypoint") or []
    words = own.split() if isinstance(own, str) else list(own)
    return None if " ".join(words) == " ".join(given.get("Entrypoint") or ()) else words


def _of_the_process(config: Inspected, given: Inspected) -> Iterator[str]:
    yield from ["--interactive"] * bool(config.get("OpenStdin"))
    yield from ["--tty"] * bool(config.get("Tty"))
    for key, flag in ("User", "user"), ("WorkingDir", "workdir"):
        if config.get(key) not in (None, "", given.get(key) or "/"):
            yield f"--{flag}={config[key]}"
    if (entry := _own_entry_point(config, given)) is not None:
        yield f"--entrypoint={''.join(entry[:1])}"


def _of_the_host(host: Inspected) -> Iterator[str]:
    yield from (f"--{flag}" for key, flag in _SWITCHES.items() if host.get(key))
    yield from (
        f"--{flag}={host[k]}" for k, flag in _VALUES.items() if host.get(k) not in _DEFAULTS
    )
    yield from (f"--{flag}={item}" for key, flag in _LISTS.items() for item in host.get(key) or ())
    if host.get("NanoCpus"):
        yield f"--cpus={host['NanoCpus'] / 1e9:g}"
    if (restart := (host.get("RestartPolicy") or {}).get("Name")) not in _DEFAULTS:
        yield f"--restart={restart}"
    if host.get("ShmSize", 0) not in _DEFAULT_SHARED_MEMORY and host.get("IpcMode") != "host":
        yield f"--shm-size={max(1, host['ShmSize'] // 2**20)}m"
    for limit in host.get("Ulimits") or ():
        soft, hard = (-1 if limit[end] >= 2**63 - 1 else limit[end] for end in ("Soft", "Hard"))
        yield f"--ulimit={limit['Name'].lower().removeprefix('rlimit_')}={soft}:{hard}"
    for folder, how in (host.get("Tmpfs") or {}).items():
        yield f"--tmpfs={folder}:{how}".rstrip(":")


def _devices(container: Inspected) -> Iterator[str]:
    host, typed = container["HostConfig"], container["Config"].get("CreateCommand") or []
    for device in host.get("Devices") or ():
        outside, inside = device["PathOnHost"], device["PathInContainer"]
        yield f"--device={outside}" + (f":{inside}" if inside != outside else "")
    for request in host.get("DeviceRequests") or ():
        names = request.get("DeviceIDs") or ()
        if request.get("Driver") == "cdi":
            yield from (f"--device={name}" for name in names)
        elif names:
            yield f'--gpus="device={",".join(names)}"'
        else:
            yield f"--gpus={'all' if request['Count'] < 0 else request['Count']}"
    for word, following in zip(typed, [*typed[1:], ""], strict=False):
        option = word if "=" in word else f"{word} {following}"
        if _ONLY_AS_TYPED.fullmatch(option):
            yield option.replace(" ", "=", 1)
