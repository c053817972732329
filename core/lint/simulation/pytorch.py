"""What the functions of torch and multiprocessing mean for a job."""

import re

from ...recorder.call_names import COLLECTIVES, TABLE, usual_name
from ..source.folders import Imported
from . import guesses
from .calls import Calls
from .flow import Left
from .functions import Named
from .trace import UNSEEN, Init, Spawn, Transfer
from .values import ANY, GAP, NONE, SAMPLE, UNKNOWN, Function, Tag, Val

_TRANSFERS = {"send": "tensor dst group tag", "recv": "tensor src group tag"}
_SHARING = ("all_gather", "all_reduce", "broadcast")
WORTH_FOLLOWING = re.compile(
    rf"\b(?:init_process_group|new_group|fully_shard|distributed.{{1,12}}(?:checkpoint|fsdp)"
    rf"|\w+DataParallel|{'|'.join(COLLECTIVES)})\b"
)
_DISTRIBUTED = re.compile(r"(?:torch\.distributed(?:\.distributed_c10d)?|deepspeed\.comm)\.(\w+)")
_SPAWN = re.compile(r"torch\.multiprocessing\.(?:spawn\.)?(?:spawn|start_processes)")
_SELECT = re.compile(r"torch\.(?:cuda\.(?:set_)?device|accelerator\.set_device_i\w+)")
_URL = re.compile(r"tcp://(\[[^\]]*\]|[^:]*):?([^/?]*)")


def _by_name(parameters: str, args: list[Val], named: Named) -> Named:
    return dict(zip(parameters.split(), args, strict=False)) | named


def is_everyone(arguments: Named, name: str = "group") -> bool:
    group = arguments.get(name, ANY if "**" in arguments else NONE).value
    return group is None or (isinstance(group, Imported) and group.name.endswith(".WORLD"))


class TorchProcess(Calls):
    def library(self, name: str, args: list[Val], named: Named, line: int) -> Val | None:
        if match := _DISTRIBUTED.fullmatch(name):
            return self._distributed(match[1], args, named, line)
        if _SPAWN.fullmatch(name):
            given = _by_name("fn args nprocs join daemon start_method", args, named)
            count = given.get("nprocs", ANY if "**" in given else Val(1))
            reimports = given.get("start_method", Val("spawn")).text == "spawn"
            repeated = bool(self.loops) and given.get("join", Val(True)).truth is not True
            spawn = Spawn(self.at(line), ANY if repeated else count, reimports)
            self._start(given, "fn", spawn, Val(UNKNOWN, Tag.COUNTER))
        elif name.endswith("multiprocessing.Process"):
            self.method("Process", args, named, line)
        elif name in ("torch.cuda.device_count", "torch.accelerator.device_count"):
            return Val(self.world, Tag.GPUS)
        elif name == "torch.device" and args:
            return args[-1] if len(args) > 1 else named.get("index", args[0])
        elif _SELECT.fullmatch(name):
            self.place(line, [*args, *named.values(), ANY][0], selects=True)
        elif name.startswith("torch."):
            if "device" in named:
                self.method("to", [], named, line)
        else:
            return None
        return ANY

    def method(self, name: str, args: list[Val], named: Named, line: int) -> None:
        if name in ("to", "cuda"):
            default = Val("cuda") if name == "cuda" else ANY
            device = args[0] if args else named.get("device", default)
            self.place(line, device, selects=False)
        elif name == "set_device":  # of a module that the script chooses, as `torch.cuda`
            self.place(line, [*args, ANY][0], selects=True)
        elif name in ("eval", "train"):
            self.evaluating = name == "eval" or [*args, ANY][0].value is False
        elif name == "Process" and self.loops:
            self._start(named, "target", Spawn(self.at(line), self.loops[-1], reimports=False))
        elif name == "backward" and self.wrapped:
            self.evaluating = False
            self.collective(name, line)
        elif guesses.COMMUNICATES.search(name):
            self.sharings += bool(guesses.SHARES.search(name))
            self.collective(UNSEEN, line)

    def _distributed(self, name: str, args: list[Val], named: Named, line: int) -> Val:
        if name in COLLECTIVES:
            usual = usual_name(name)
            given = _by_name(TABLE[usual].parameters, args, named)
            self.sharings += usual.startswith(_SHARING)
            if is_everyone(given):
                equal = TABLE[usual].equal
                size = given.get(equal) or given.get("tensor") if equal else None
                root = given.get("src") or given.get("dst")
                self.collective(usual, line, root, label=name, size=size)
        elif name in _TRANSFERS:
            given = _by_name(_TRANSFERS[name], args, named)
            peer = given.get("dst") or given.get("src", NONE) if is_everyone(given) else ANY
            plain = not (self.doubts or self.maybe_left)
            self.trace.transfers.append(
                Transfer(name == "send", self.at(line), peer, given.get("tag", Val(0)), plain)
            )
        elif name == "init_process_group":
            parameters = "backend init_method timeout world_size rank store"
            self._init(_by_name(parameters, args, named), line)
        elif name == "new_group" and "use_local_synchronization" not in named:
            members = _by_name("ranks", args, named).get("ranks", ANY if "**" in named else NONE)
            self.collective(name, line, members=members)
            listed = members.value if isinstance(members.value, tuple) else ()
            complete = {rank.fixed for rank in listed} == set(range(self.world))
            if complete or members.value is None or members.has(Tag.EVERYONE):
                return Val(Imported("torch.distributed.group.WORLD"))
        elif name in ("get_rank", "get_world_size"):
            if not is_everyone(_by_name("group", args, named)):
                return Val(UNKNOWN, Tag.MAYBE)
            return self.meaning("rank" if name == "get_rank" else "world")
        elif name in ("get_global_rank", "get_group_rank"):
            return Val(UNKNOWN, Tag.MAYBE)
        elif name == "destroy_process_group" and not args:
            self.wrapped, self.ended = False, True
        elif name == "is_available":
            return Val(True)
        elif name == "is_initialized":
            return Val(True) if self.initialised else ANY
        return ANY

    def _init(self, given: Named, line: int) -> None:
        def setting(argument: str, variable: str) -> Val:
            value = given.get(argument, ANY if "**" in given else NONE)
            unset = value.value is None or value.number == -1
            return self.variable(variable) if unset and not value.has(SAMPLE) else self.plain(value)

        method = given.get("init_method", ANY if "**" in given or "store" in given else NONE)
        address = port = ANY
        if url := _URL.match(method.text):
            tags = method.tags & ~Tag.PARTIAL
            address = ANY if GAP in url[1] else Val(url[1], tags & SAMPLE, self.at(line))
            port = Val(UNKNOWN if GAP in url[2] else url[2], tags, self.at(line))
        elif method.value in (None, "env://"):
            address, port = self.variable("MASTER_ADDR"), self.variable("MASTER_PORT")
        elif method.text.startswith("file:"):
            address = Val("file", line=self.at(line))
        backend = given.get("backend", NONE)
        if isinstance(backend.value, Imported):
            backend = Val(backend.value.name.rpartition(".")[2].lower())
        if "device_id" in given:
            self.place(line, given["device_id"], selects=True)
        rank, world = setting("rank", "RANK"), setting("world_size", "WORLD_SIZE")
        conditional = bool(self.doubts or self.maybe_left)
        self.trace.inits.append(
            Init(
                self.at(line),
                backend,
                rank,
                world,
                address,
                port,
                bool(url),
                self.spawn,
                conditional,
                bool(self.tests),
                bool(self.loops),
                tuple(dict.fromkeys(frame.script for frame in self.frames)),
            )
        )
        self.initialised, self.ended = True, False
        self.collective("init_process_group", line)

    def _start(self, given: Named, target: str, spawn: Spawn, *first: Val) -> None:
        """Follow the child that this imagined process is."""
        function, passed = given.get(target, ANY).value, given.get("args", Val(())).value
        if not isinstance(function, Function) or self.spawn:
            return
        index = min(self.rank, max(0, (spawn.count.fixed or self.world) - 1))

        def inherited(value: Val) -> Val:
            if value.has(Tag.COUNTER):
                return Val(index, Tag.RANK | Tag.LOCAL | value.tags & Tag.OFFSET)
            return value.minus(Tag.ON_IMPORT)

        args = [*first, *passed] if isinstance(passed, tuple) else list(first)
        named = self.items(given.get("kwargs", ANY)) if isinstance(passed, tuple) else {"**": ANY}
        # The parent's loops and tests are the same for all its children.
        parent = (self.loops, self.doubts, self.maybe_left, self.importing)
        self.loops, self.doubts, self.maybe_left, self.importing = [], [], [], False
        self.spawn = spawn
        with self.memory.aside():
            try:
                named = {name: inherited(value) for name, value in named.items()}
                self.enter(function, list(map(inherited, args)), named, spawn.line.number)
            except Left as left:
                self.trace.failed |= left.how.is_own_failure
        self.loops, self.doubts, self.maybe_left, self.importing = parent
        self.spawn, self.initialised = None, False
