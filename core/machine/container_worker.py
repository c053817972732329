"""What must be read inside a container. Standard library only, Python 3.8 and later."""

from __future__ import annotations

import contextlib
import glob
import json
import os
import shlex
import shutil
import socket
import sys
import threading
import time
from importlib.util import find_spec
from typing import Any

MARK = "unhang-container:"
_CAP_IPC_LOCK = 1 << 14


def surroundings() -> dict[str, Any]:
    """Also read on the machine, to compare."""
    with open("/proc/sys/kernel/random/boot_id") as file:
        kernel = file.read()
    nvidia = glob.glob("/dev/nvidia[0-9]*") + glob.glob("/dev/dxg")
    return {
        "kernel": kernel,
        "network": os.readlink("/proc/self/ns/net"),
        "gpus": "nvidia" if nvidia else "amd" if os.path.exists("/dev/kfd") else "",
    }


def look_up(names: list[str], patience: float) -> list[dict[str, Any]]:
    late = {"seconds": patience, "error": f"no answer within {patience:g} s", "finished": False}
    found = [{"name": name, "addresses": [], **late} for name in names]

    def resolve(place: int) -> None:
        began, addresses, error = time.monotonic(), [], ""
        try:
            answers = socket.getaddrinfo(names[place], None, type=socket.SOCK_STREAM)
            addresses = [answer[4][0] for answer in answers]
        except (OSError, UnicodeError) as failure:
            error = getattr(failure, "strerror", None) or "not a valid name"
        answer = {"addresses": addresses, "error": error}
        found[place] = {
            **answer,
            "name": names[place],
            "seconds": round(time.monotonic() - began, 3),
        }

    threads = [threading.Thread(target=resolve, args=[n], daemon=True) for n in range(len(names))]
    for thread in threads:
        thread.start()
    deadline = time.monotonic() + patience
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
    return list(found)


def has_cuda_driver() -> bool:
    """With --privileged alone, a container has the devices but not their library."""
    try:
        import ctypes

        ctypes.CDLL("libcuda.so.1")
    except (ImportError, OSError):
        return False
    return True


def memlock_kb() -> int | None:
    """None if any amount may be locked. In a rootless container, the capability does not count."""
    import resource

    limit = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
    with contextlib.suppress(OSError), open("/proc/self/status") as status:
        rights = next(int(line.split()[1], 16) for line in status if line.startswith("CapEff"))
        with open("/proc/self/uid_map") as users:
            if rights & _CAP_IPC_LOCK and users.read().split()[:2] == ["0", "0"]:
                return None
    return None if limit == resource.RLIM_INFINITY else limit // 2**10


def exported() -> dict[str, str]:
    """By the image's entry point, and by plain lines of .bashrc. `exec` alone gives neither."""
    found: dict[str, str] = {}
    with contextlib.suppress(OSError), open("/proc/1/environ", errors="replace") as file:
        found.update(entry.partition("=")[::2] for entry in file.read().split("\0"))
    with contextlib.suppress(OSError), open(
        os.path.expanduser("~/.bashrc"), errors="replace"
    ) as file:
        for line in file:
            with contextlib.suppress(ValueError):
                words = shlex.split(line, comments=True) if line.startswith("export ") else []
                plain = (word for word in words if "=" in word and not {"$", "`"} & set(word))
                found.update(word.partition("=")[::2] for word in plain)
    return found


def describe(patience: str, *names: str) -> dict[str, Any]:
    size = free = None
    with contextlib.suppress(OSError):
        size, _, free = (number // 2**20 for number in shutil.disk_usage("/dev/shm"))
    around = surroundings()
    if around["gpus"] == "nvidia" and not has_cuda_driver():
        around["gpus"] = ""
    return {
        **around,
        "exported": exported(),
        "python": sys.executable,
        "has_torch": find_spec("torch") is not None,
        "lookups": look_up([socket.gethostname(), *names], float(patience)),
        "shared_memory_mb": size,
        "free_shared_memory_mb": free,
        "memlock_kb": memlock_kb(),
        "rdma_devices": bool(glob.glob("/dev/infiniband/uverbs*")),
    }


if __name__ == "__main__" and sys.hexversion >= 0x03080000:
    print(MARK + json.dumps(describe(*sys.argv[1:])))
