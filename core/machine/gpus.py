"""What a job on GPUs depends on, as far as it can be read without torch."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import psutil

from ..base.files import read_or_nothing
from ..base.text import printable
from ..base.values import MAX_PROCS
from ..model.machine import Gpu
from ..model.variables import MAX_VALUE_LENGTH, OF_NCCL
from ..systems.processes import capture

_DRIVER_PATIENCE = 10.0
"""Without persistence mode, nvidia-smi first has to wake every GPU."""
_QUERY = "--query-gpu=uuid,driver_version,memory.total,memory.used,name"
_ALSO_WITHOUT_A_GPU = (6, 9, 12)
"""The exit statuses of nvidia-smi for no device, no driver and no library."""
_SYSFS = Path("/sys")


@dataclass(frozen=True)
class Driver:
    gpus: tuple[Gpu, ...] = ()
    version: str = ""
    error: str = ""


def read_driver() -> Driver:
    answer = capture(["nvidia-smi", _QUERY, "--format=csv,noheader,nounits"], _DRIVER_PATIENCE)
    if answer is None:
        return Driver()
    if answer.returncode:
        if answer.returncode in _ALSO_WITHOUT_A_GPU and not _has_nvidia_card():
            return Driver()
        said = " ".join((answer.stdout + answer.stderr).split())
        return Driver(error=printable(said[:600]) or f"exit status {answer.returncode}")
    lines = answer.stdout.splitlines()
    rows = [row for line in lines if len(row := line.split(", ", 4)) == 5][:MAX_PROCS]
    gpus = (Gpu(name, uuid, "", _number(size), _number(used)) for uuid, _, size, used, name in rows)
    return Driver(tuple(gpus), rows[0][1] if rows else "")


def nccl_file_settings(release: tuple[int, ...] = (2, 29)) -> dict[str, str]:
    """For where the library cannot be asked. The user's file wins over the system's."""
    named = os.environ.get("NCCL_CONF_FILE") if release >= (2, 23) else None
    # Before 2.30, NCCL ignores HOME, and takes the CR of a Windows line as part of the value.
    user, ending = ("", "\r") if release >= (2, 30) else (psutil.Process().username(), "")
    settings = {}
    for path in ("/etc/nccl.conf", named or os.path.expanduser(f"~{user}/.nccl.conf")):
        # Within one file, the first line for a name wins.
        for line in reversed(read_or_nothing(path).split("\n")):
            name, is_setting, value = line.removesuffix(ending).partition("=")
            if is_setting and name in OF_NCCL:
                settings[name] = value.partition("\0")[0][:MAX_VALUE_LENGTH]
    return settings


def shared_memory_mb() -> int | None:
    try:
        return shutil.disk_usage("/dev/shm").free // 2**20
    except OSError:
        return None


def _has_nvidia_card() -> bool:
    return any(
        read_or_nothing(device / "vendor").startswith("0x10de")
        and read_or_nothing(device / "class").startswith("0x03")
        for device in _SYSFS.glob("bus/pci/devices/*")
    )


def _number(text: str) -> int | None:
    return int(text) if text.isdecimal() else None
