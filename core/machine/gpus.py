"""What a job on GPUs depends on, as far as it can be read without torch."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from subprocess import CompletedProcess

import psutil

from ..base.files import read_or_nothing
from ..base.text import printable
from ..base.values import MAX_PROCS
from ..model.machine import Gpu
from ..model.variables import MAX_VALUE_LENGTH, OF_NCCL
from ..systems.processes import capture

_DRIVER_PATIENCE = 10.0
"""Without persistence mode, nvidia-smi first has to wake every GPU."""
_FIELDS = "uuid,driver_version,memory.total,memory.used,name"
_ALSO_WITHOUT_A_GPU = (6, 9, 12)
"""The exit statuses of nvidia-smi for no device, no driver and no library."""
_SYSFS = Path("/sys")
_NVIDIA, _INTEGRATED = "0x10de", {"0x8086", "0x1002"}


@dataclass(frozen=True)
class Driver:
    gpus: tuple[Gpu, ...] = ()
    version: str = ""
    error: str = ""
    may_be_off: bool = False


def read_driver() -> Driver:
    answer = _ask(_FIELDS)
    if answer is None:
        return Driver()
    if answer.returncode:
        makers = _makers_of_cards()
        if answer.returncode in _ALSO_WITHOUT_A_GPU and _NVIDIA not in makers:
            return Driver()
        said = " ".join((answer.stdout + answer.stderr).split())
        switchable = bool(makers & _INTEGRATED) or psutil.sensors_battery() is not None
        error = printable(said[:600]) or f"exit status {answer.returncode}"
        return Driver(error=error, may_be_off=switchable and "mismatch" not in said)
    lines = answer.stdout.splitlines()
    rows = [row for line in lines if len(row := line.split(", ", 4)) == 5][:MAX_PROCS]
    told = _ask("uuid,compute_cap") if rows else None  # Drivers before 510 refuse this field.
    kinds = {
        uuid: f"sm_{major}{minor}"
        for uuid, major, minor in re.findall(r"(\S+), (\d\d?)\.(\d)", told.stdout if told else "")
    }
    gpus = (
        Gpu(name, uuid, kinds.get(uuid, ""), _number(size), _number(used))
        for uuid, _, size, used, name in rows
    )
    return Driver(tuple(gpus), rows[0][1] if rows else "")


def _ask(fields: str) -> CompletedProcess[str] | None:
    query = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader,nounits"]
    return capture(query, _DRIVER_PATIENCE)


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


def _makers_of_cards() -> set[str]:
    return {
        read_or_nothing(device / "vendor").strip()
        for device in _SYSFS.glob("bus/pci/devices/*")
        if read_or_nothing(device / "class").startswith("0x03")
    }


def _number(text: str) -> int | None:
    return int(text) if text.isdecimal() else None
