"""The built-in DDP job. It needs only the standard library and torch, on Python 3.8 and later.

`serve` imports torch, describes it, and then starts ranks on request: by forking where it
can, so that the import is paid for once. `rank JOB` is one rank, as a launcher starts it.
A rank appends its progress to `<folder>/<local rank>.events`, a JSON object a line.
"""

from __future__ import annotations

import contextlib
import faulthandler
import gc
import importlib
import json
import os
import re
import signal
import socket
import sys
import threading
import time
import traceback
import types
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any

MARK = "unhang:"
SHARE_GPU = "UNHANG_SHARE_GPU"
"""With this variable, the ranks share one GPU, and NCCL takes each for another machine."""
RELAYED = "UNHANG_RELAYED" in os.environ
"""In a container. The supervisor sees no process there, and its relay ends all of them."""
LIFETIME = 900
"""A last resort. The supervisor ends a rank long before this."""
_WATCH_INTERVAL = 0.05
_IMPORTING_TICKS = 100
"""Stacks are taken less often in the stages that import, which they would slow down."""
_SHAPE_RULES = "torch._meta_registrations"
"""A third of torch's import. A rank has no use for it until it has connected, and then loads it."""
_ELEMENTS = {"gloo": 2**16, "nccl": 2**22}
"""Many full packets; and for NCCL, which connects lazily, enough to use every channel."""
_TIMED_ELEMENTS = {"gloo": (2**16, 2**20, 2**20), "nccl": (2**22, 2**22, 2**24, 2**24, 2**24)}
"""At most 64 MB: where the GPU shares the main memory, a large test can freeze the machine."""
_TIMING_SECONDS = {"gloo": 0.01, "nccl": 0.3}


def describe(error: BaseException) -> str:
    if isinstance(error, UnicodeDecodeError):  # torch's own message, in a Windows code page
        error = RuntimeError(error.object.decode(errors="replace"))
    return f"{type(error).__name__}: {error}".split("\nException raised from")[0].strip()[:1500]


def tell(**message: Any) -> None:
    print("\n" + MARK + json.dumps(message), flush=True)


def listening_addresses() -> set[tuple[str, int]]:
    found = set()
    for handle in range(4, 2**14, 4) if os.name == "nt" else range(3, 256):
        with contextlib.suppress(OSError, ValueError):
            borrowed = socket.socket(fileno=handle)
            try:
                is_ip = borrowed.family in (socket.AF_INET, socket.AF_INET6)
                if is_ip and borrowed.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
                    found.add(borrowed.getsockname()[:2])
            finally:
                borrowed.detach()
    return found


def gloo_pick(dist: Any, interface: str, number: int) -> dict[str, Any]:
    """Gloo advertises the address that it listens on, which reads the same in every version."""
    os.environ["GLOO_SOCKET_IFNAME"] = interface
    if not interface:
        del os.environ["GLOO_SOCKET_IFNAME"]
    before = listening_addresses()
    try:
        store = dist.FileStore(f"store-{number}", 1)
        group = dist.ProcessGroupGloo(store, 0, 1, timedelta(seconds=30))
    except Exception as error:
        return {"interface": interface, "error": describe(error)}
    addresses = [address.split("%")[0] for address, _ in listening_addresses() - before]
    del group
    return {"interface": interface, "address": addresses[0] if addresses else None}


def has_libuv(dist: Any) -> bool | None:
    if "use_libuv" not in (dist.TCPStore.__init__.__doc__ or ""):
        return None
    if os.name != "nt":
        return True
    try:
        dist.TCPStore("127.0.0.1", 0, 1, True, timedelta(seconds=10))
    except Exception as error:
        return "libuv" not in str(error)
    return True


def gloo_pins(dist: Any) -> bool:
    """Whether the private options that the Windows scripts use do what they should."""
    before = listening_addresses()
    try:
        options = dist.ProcessGroupGloo._Options()
        options._devices = [dist.ProcessGroupGloo.create_device(hostname="127.0.0.1")]
        options._timeout = timedelta(seconds=30)
        dist.ProcessGroupGloo(dist.FileStore("store-pinned", 1), 0, 1, options)
    except Exception:
        return False
    return any(address == "127.0.0.1" for address, _ in listening_addresses() - before)


def asks_for_libuv(dist: Any) -> bool:
    """For a build that lacks it. Later Windows releases no longer ask unless told to."""
    os.environ.pop("USE_LIBUV", None)
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT="0")
    try:
        next(dist.rendezvous("env://", 0, 1, timeout=timedelta(seconds=10)))
    except Exception as error:
        return "libuv" in str(error)
    return False


def tell_details(torch: Any, interfaces: list[str]) -> None:
    """Each part is told as it is learnt, in case the next one crashes."""
    dist = torch.distributed
    if dist.is_available():
        libuv = has_libuv(dist)
        tell(libuv=libuv, libuv_by_default=libuv is not False or asks_for_libuv(dist))
    if dist.is_available() and dist.is_gloo_available():
        os.environ.pop("GLOO_DEVICE_TRANSPORT", None)
        tell(gloo_picks=[gloo_pick(dist, name, n) for n, name in enumerate(["", *interfaces])])
        tell(gloo_pins=os.name == "nt" and gloo_pins(dist))
    tell_gpus(torch)


def tell_gpus(torch: Any, key: str = "gpus") -> None:
    def described(card: Any) -> dict[str, str]:
        kind = card.gcnArchName.split(":")[0] if hip else f"sm_{card.major}{card.minor}"
        return {"name": card.name, "uuid": str(getattr(card, "uuid", "")), "architecture": kind}

    hip = getattr(torch.version, "hip", None)
    try:
        if torch.version.cuda or hip:
            torch.cuda.init()
            cards = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
            tell(**{key: list(map(described, cards))}, architectures=torch.cuda.get_arch_list())
    except Exception as error:
        tell(cuda_error=describe(error))


def tell_hidden_gpus(torch: Any) -> None:
    hiding = [name for name in os.environ if name.endswith("_VISIBLE_DEVICES")]
    for name in hiding:
        del os.environ[name]
    if hiding:
        tell_gpus(torch, "all_gpus")


def tell_nccl(torch: Any) -> None:
    """Torch knows only the version that it was compiled against, and may have loaded another."""
    with contextlib.suppress(Exception):
        number = __import__("torch.cuda.nccl").cuda.nccl.version()
        built = ".".join(map(str, number[:3])) if isinstance(number, tuple) else str(number)
        tell(nccl=built, nccl_built=built)
        with open("/proc/self/maps") as maps:
            tell(nccl_library=re.findall(r" (/.*/lib[nr]ccl\.so[.\d]*)\n", maps.read())[0])


def in_child(work: Callable[[], None]) -> None:
    """CUDA cannot be used after a fork once it has started, so it is only started in a child."""
    if os.fork() == 0:
        try:
            work()
        finally:
            os._exit(0)
    os.wait()


class Later(types.ModuleType):
    """Stands for a module until it is used."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.load(), name)

    def load(self) -> Any:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return importlib.import_module(self.__name__)


def serve(interfaces: list[str]) -> None:
    processor = os.uname().machine if hasattr(os, "uname") else "x86_64"
    tell(python="{}.{}".format(*sys.version_info), processor=processor)
    sys.modules[_SHAPE_RULES] = Later(_SHAPE_RULES)
    try:
        import torch
        import torch.distributed as dist
    except BaseException as error:
        tell(error=describe(error), ready=True)
        return
    built = ("gloo", "nccl") if dist.is_available() else ()
    backends = [name for name in built if getattr(dist, f"is_{name}_available")()]
    tell(version=str(torch.__version__), backends=backends, cuda=torch.version.cuda or "")
    tell(hip=getattr(torch.version, "hip", None) or "", shares_gpu=SHARE_GPU in os.environ)
    if "nccl" in backends:
        tell_nccl(torch)

    forks = sys.platform == "linux" and not RELAYED
    if sys.platform == "linux":
        in_child(lambda: tell_hidden_gpus(torch))
        in_child(lambda: tell_details(torch, interfaces))
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    else:
        tell_details(torch, interfaces)
    tell(ready=True, forks=forks)

    for line in sys.stdin:
        request = json.loads(line)
        child = os.fork() if forks else 0
        if child or not forks:
            tell(pid=child or os.getpid())
        if not child:
            for name in request["clear"]:
                os.environ.pop(name, None)
            os.environ.update(request["variables"])
            Rank(*request["job"]).run()


class Rank:
    def __init__(
        self, folder: str, backend: str, device: str, world_size: str, until: str, boss: str
    ) -> None:
        self.backend, self.device, self.until, self.boss = backend, device, until, int(boss)
        self.world_size = int(world_size)
        self.stage = "start"
        self.results: dict[str, Any] = {}
        self.local_rank = int(os.environ.get("LOCAL_RANK", "0"))
        self.files = os.path.join(folder, str(self.local_rank))

    def run(self) -> None:
        log = os.open(self.files + ".log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        os.dup2(log, 1)
        os.dup2(log, 2)
        faulthandler.enable(log)
        if self.backend == "nccl":
            os.environ.update(NCCL_DEBUG="INFO", NCCL_DEBUG_FILE=self.files + ".nccl")
            os.environ["NCCL_DEBUG_SUBSYS"] = "INIT,BOOTSTRAP,ENV,NET"
        threading.Thread(target=self.watch, daemon=True).start()
        try:
            self.note(stage="start")
            for finished in self.stages():
                if finished == self.until:
                    break
            self.note(passed=True, **self.results)
        except BaseException as error:
            self.note(
                error=describe(error), stack="".join(traceback.format_tb(error.__traceback__))
            )
            os._exit(1)
        # Leaving first would look like a crash to ranks that are still at work.
        with contextlib.suppress(Exception):
            self.barrier()
            if self.backend == "nccl":  # whose threads may still be sending this rank's part
                sys.modules["torch.distributed"].destroy_process_group()
        os._exit(0)

    def barrier(self) -> None:
        torch = sys.modules["torch"]
        on_gpu = self.backend == "nccl"
        torch.distributed.barrier(**{"device_ids": [torch.cuda.current_device()]} if on_gpu else {})

    def take_gpu(self, torch: Any) -> Any:
        torch.cuda.init()
        number = self.local_rank
        if SHARE_GPU in os.environ:
            os.environ["NCCL_HOSTID"], number = f"unhang-{number}", 0
        elif self.backend == "gloo":  # whose ranks can share
            number %= torch.cuda.device_count()
        device = torch.device("cuda", number)
        torch.cuda.set_device(device)
        torch.ones(8, device=device).sum().item()
        return device

    def note(self, **event: Any) -> None:
        self.stage = event.get("stage", self.stage)
        with open(self.files + ".events", "a") as events:
            events.write(json.dumps({"at": time.time(), **event}) + "\n")

    def watch(self) -> None:
        """Keeps the supervisor told of where this rank is, and ends it if that is gone."""
        last = told = ""
        for tick in range(1, int(LIFETIME / _WATCH_INTERVAL)):
            time.sleep(_WATCH_INTERVAL)
            if os.name != "nt" and not RELAYED and not os.path.exists(f"/proc/{self.boss}/cwd"):
                break
            if self.stage in ("start", "ddp-step") and tick % _IMPORTING_TICKS:
                continue
            frame = sys._current_frames()[threading.main_thread().ident or 0]
            stack = "".join(traceback.format_stack(frame, limit=8))
            if stack == last != told:
                with contextlib.suppress(OSError):
                    self.note(stack=stack)
                told = stack
            last = stack
        os._exit(1)

    def stages(self) -> Iterator[str]:
        import torch
        import torch.distributed as dist

        getattr(dist, "set_debug_level_from_env", lambda: None)()
        device = self.take_gpu(torch) if self.device == "cuda" else torch.device("cpu")
        yield "start"

        self.note(stage="store")
        store, rank, world = next(dist.rendezvous("env://", timeout=timedelta(seconds=LIFETIME)))
        self.note(stage="init", rank=rank)
        dist.init_process_group(self.backend, store=store, rank=rank, world_size=world)
        self.note(stage="barrier")
        self.barrier()

        self.note(stage="all-reduce")
        total = self.world_size * (self.world_size + 1) / 2
        values = torch.full((_ELEMENTS[self.backend],), rank + 1.0, device=device)
        dist.all_reduce(values)
        self.check(values, total, f"the all-reduce, in a world of {world},")
        yield "all-reduce"

        self.note(stage="ddp-step")
        if isinstance(later := sys.modules.get(_SHAPE_RULES), Later):
            with contextlib.suppress(ModuleNotFoundError):  # in an old torch
                later.load()
        layer = torch.nn.Linear(16, 1, bias=False).to(device)
        model = torch.nn.parallel.DistributedDataParallel(layer)
        model(torch.full((1, 16), rank + 1.0, device=device)).sum().backward()
        torch.optim.SGD(model.parameters(), lr=0.1).step()
        self.check(layer.weight.grad, total / self.world_size, "the averaged gradient")
        if world > 1:
            self.results["mbps"] = self.measure(torch, device)
        if self.backend == "gloo":  # The store listens on all addresses.
            own = {address.split("%")[0] for address, _ in listening_addresses()}
            self.results["addresses"] = sorted(own - {"0.0.0.0", "::"})
        yield "ddp-step"

    def measure(self, torch: Any, device: Any) -> float:
        """The best Mbit/s on a link of the ring. All ranks stop together once it takes too long."""
        best = spent = 0.0
        for number, elements in enumerate(_TIMED_ELEMENTS[self.backend]):
            values = torch.zeros(elements, device=device)
            values[-1].item()  # waits for the GPU
            began = time.perf_counter()
            torch.distributed.all_reduce(values)
            values[-1].item()
            slowest = torch.tensor([time.perf_counter() - began], device=device)
            torch.distributed.all_reduce(slowest, torch.distributed.ReduceOp.MAX)
            seconds = slowest.item()
            best = max(best, elements * 32 * 2 * (1 - 1 / self.world_size) / seconds / 1e6)
            spent += seconds
            if spent > _TIMING_SECONDS[self.backend] * (1 if number else 10):
                break
        return round(best, 1)

    def check(self, values: Any, expected: float, what: str) -> None:
        wrong = values[~((values - expected).abs() < 0.01)]
        if wrong.numel():
            raise RuntimeError(
                f"{what} gave {wrong[0].item():g}, where {self.world_size} ranks "
                f"should give {expected:g}"
            )


if __name__ == "__main__":
    gc.disable()  # A quarter of the time to import torch is collection, and this is short-lived.
    if sys.argv[1] == "serve":
        serve(json.loads(sys.stdin.readline()))
    else:
        Rank(*sys.argv[2:]).run()
    os._exit(0)
