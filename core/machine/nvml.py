"""The load, memory and temperature of the GPUs, from the NVML library of NVIDIA's driver."""

import contextlib
import ctypes
from collections.abc import Container
from ctypes import byref, c_uint, c_ulonglong, c_void_p

from ..base.values import MAX_PROCS
from ..model.measurements import GpuUsage

LIBRARIES = ("libnvidia-ml.so.1", "nvml.dll")
_THERMAL_SLOWDOWN = 0x20 | 0x40
"""By the driver, and by the hardware."""
_MAX_PROCESSES = 128


class _Process(ctypes.Structure):
    _fields_ = (("pid", c_uint), ("memory", c_ulonglong), ("instances", c_uint * 2))


class Nvml:
    """It makes no CUDA context, and so takes no memory from the job."""

    def __init__(self) -> None:
        self._library: ctypes.CDLL | None = None
        for name in LIBRARIES:
            with contextlib.suppress(OSError):
                self._library = ctypes.CDLL(name)
        count, self._devices = c_uint(), {}
        if self._ask("nvmlInit_v2") and self._ask("nvmlDeviceGetCount_v2", byref(count)):
            for index in range(min(count.value, MAX_PROCS)):
                if self._ask("nvmlDeviceGetHandleByIndex_v2", index, byref(device := c_void_p())):
                    self._devices[index] = device

    def _ask(self, name: str, *arguments: object) -> bool:
        function = getattr(self._library, name, None)
        return function is not None and function(*arguments) == 0

    def read(self, job: Container[int]) -> tuple[GpuUsage, ...]:
        """Those that the job's processes use, or all if NVML names none of them."""
        users = {index: self._users(device) for index, device in self._devices.items()}
        used = [index for index, pids in users.items() if any(pid in job for pid in pids)]
        # In a container, NVML gives the host's process ids, so nobody is known to be a stranger.
        return tuple(
            self._usage(index, sum(pid not in job for pid in users[index]) if used else 0)
            for index in used or users
        )

    def _users(self, device: c_void_p) -> list[int]:
        count, found = c_uint(_MAX_PROCESSES), (_Process * _MAX_PROCESSES)()
        told = self._ask("nvmlDeviceGetComputeRunningProcesses_v3", device, byref(count), found)
        return [process.pid for process in found[: count.value]] if told else []

    def _usage(self, index: int, strangers: int) -> GpuUsage:
        device, degrees, reasons = self._devices[index], c_uint(), c_ulonglong()
        rates, memory = (c_uint * 2)(), (c_ulonglong * 3)()
        has_load = self._ask("nvmlDeviceGetUtilizationRates", device, rates)
        has_degrees = self._ask("nvmlDeviceGetTemperature", device, 0, byref(degrees))
        self._ask("nvmlDeviceGetMemoryInfo", device, memory)
        self._ask("nvmlDeviceGetCurrentClocksThrottleReasons", device, byref(reasons))
        total, _, taken = memory
        return GpuUsage(
            index,
            rates[0] if has_load else None,
            round(100 * taken / total, 1) if total else None,
            degrees.value if has_degrees else None,
            bool(reasons.value & _THERMAL_SLOWDOWN),
            strangers,
        )
