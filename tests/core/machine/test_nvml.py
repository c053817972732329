"""Against a stand-in that fills the buffers as nvml.h lays them out."""

import ctypes
import struct

from unhang.core.machine import nvml
from unhang.core.model.measurements import GpuUsage


def put(address, form, *values):
    ctypes.memmove(address, data := struct.pack(form, *values), len(data))
    return 0


def c_function(function):
    return ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * function.__code__.co_argcount)(
        function
    )


class Library:
    def __init__(self, _):
        def processes(device, count, found):
            pids = (7, 99) if device == 2 else ()
            put(found, "I4xQII" * len(pids), *(n for pid in pids for n in (pid, 1, 0, 0)))
            return put(count, "I", len(pids))

        self.nvmlInit_v2 = lambda: 0
        self.nvmlDeviceGetCount_v2 = c_function(lambda count: put(count, "I", 2))
        self.nvmlDeviceGetHandleByIndex_v2 = lambda n, at: c_function(
            lambda at: put(at, "P", n + 1)
        )(at)
        self.nvmlDeviceGetComputeRunningProcesses_v3 = c_function(processes)
        self.nvmlDeviceGetUtilizationRates = c_function(lambda _, at: put(at, "II", 93, 10))
        self.nvmlDeviceGetMemoryInfo = c_function(lambda _, at: put(at, "QQQ", 80, 20, 60))
        self.nvmlDeviceGetTemperature = lambda *_: 3  # not supported
        self.nvmlDeviceGetCurrentClocksThrottleReasons = c_function(
            lambda _, at: put(at, "Q", 0x20)
        )


def test_reads_the_gpus_that_the_job_uses(monkeypatch):
    monkeypatch.setattr(ctypes, "CDLL", Library)
    assert nvml.Nvml().read({7}) == (GpuUsage(1, 93, 75, None, too_hot=True, strangers=1),)
    assert [(gpu.index, gpu.strangers) for gpu in nvml.Nvml().read({1})] == [(0, 0), (1, 0)]


def test_without_a_driver_there_are_no_gpus(monkeypatch):
    monkeypatch.setattr(nvml, "LIBRARIES", ("no-such-library",))
    assert nvml.Nvml().read({7}) == ()
