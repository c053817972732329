"""Runs the real libnccl to the end of its bootstrap, on x86-64 with no GPU.

The CUDA runtime is linked into the library. Its functions are redirected in this process's memory,
and the step after the bootstrap, which reads the hardware, is made to end the call. NCCL's code for
adapters, sockets and the comparison of the ranks is not changed.
"""

import ctypes
import json
import mmap
import os
import socket
import struct
import threading
from ctypes import CFUNCTYPE, c_int, c_size_t, c_void_p
from pathlib import Path

_BOOTSTRAPPED = 1
"""ncclUnhandledCudaError, which nothing else can return once CUDA has been replaced."""
_REPLACED = ("cuda", "ncclNvml", "ncclCuMemEnable", "ncclCuMemHostEnable", "ncclCudaLibraryInit")
_REPLACED += ("ncclInitKernelsForDevice", "ncclCudaContextTrack")

_libc = ctypes.CDLL(None)
_libc.calloc.restype = c_void_p


class _Id(ctypes.Structure):
    _fields_ = [("data", ctypes.c_uint64 * 16)]


def _storing(number):
    return lambda place, _: ctypes.memmove(place, struct.pack("i", number), 4)


class Library:
    def __init__(self, path, serves_ras=False):
        """RAS would read the communicator that failed, so with it the bootstrap never returns."""
        os.environ["NCCL_RAS_ENABLE"] = str(int(serves_ras))
        self._serves_ras, self.bootstrapped = serves_ras, threading.Event()
        self._path, self._nccl = Path(path), ctypes.CDLL(path)
        self._nccl.ncclGetLastError.restype = ctypes.c_char_p
        self._kept = []

    def unique_id(self):
        unique = _Id()
        return None if self._nccl.ncclGetUniqueId(ctypes.byref(unique)) else bytes(unique)

    def own_address(self):
        """Where it listens. The id holds a number of 8 bytes, and then a socket address."""
        if not (unique := self.unique_id()) or "NCCL_COMM_ID" in os.environ:
            return None
        (family,) = struct.unpack_from("H", unique, 8)
        return socket.inet_ntop(
            family, unique[12:16] if family == socket.AF_INET else unique[16:32]
        )

    def last_error(self):
        return self._nccl.ncclGetLastError(None).decode()

    def bootstrap(self, unique, rank, size, card):
        self._replace_cuda(card)
        unique = _Id.from_buffer_copy(unique)
        status = self._nccl.ncclCommInitRank(ctypes.byref(c_void_p()), size, unique, rank)
        return status == _BOOTSTRAPPED

    def _replace_cuda(self, card):
        def allocate(place, size):
            ctypes.memmove(place, struct.pack("P", _libc.calloc(1, c_size_t(size))), 8)

        bus = b"0000:%02x:00.0\0" % (card + 1)
        effects = {
            "cudaGetDevice": _storing(0),
            "cudaDriverGetVersion": _storing(12080),
            "cudaDeviceGetAttribute": _storing(8),
            "cudaDeviceGetPCIBusId": lambda place, _: ctypes.memmove(place, bus, len(bus)),
            "cudaHostAlloc": allocate,
        }
        if self._serves_ras:
            effects["ncclTopoGetSystem"] = lambda *_: (self.bootstrapped.set(), _libc.pause())
        offsets = json.loads(self._path.with_name("functions.json").read_text())
        start = ctypes.cast(self._nccl.ncclGetVersion, c_void_p).value - offsets["ncclGetVersion"]
        for name, offset in offsets.items():
            if name in effects:
                self._write(start + offset, self._jump_to(effects[name]))
            elif name == "pfn_cuDeviceGetAttribute":  # a pointer into the driver
                self._write(start + offset, struct.pack("P", start + offsets["cudaFree"]))
            elif name == "ncclTopoGetSystem":
                self._write(start + offset, self._returning(_BOOTSTRAPPED))
            elif name.startswith(_REPLACED):
                self._write(start + offset, self._returning(0))

    def _jump_to(self, effect):
        def succeed(first, second):
            effect(first, second)
            return 0

        self._kept.append(CFUNCTYPE(c_int, c_void_p, c_void_p)(succeed))
        target = ctypes.cast(self._kept[-1], c_void_p).value
        return struct.pack("<2sQ3s", b"\x49\xbb", target, b"\x41\xff\xe3")  # mov r11; jmp r11

    def _returning(self, status):
        return struct.pack("<cIc", b"\xb8", status, b"\xc3")  # mov eax; ret

    def _write(self, address, code):
        page = address - address % mmap.PAGESIZE
        access = mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC
        _libc.mprotect(c_void_p(page), c_size_t(address + len(code) - page), access)
        ctypes.memmove(address, code, len(code))
