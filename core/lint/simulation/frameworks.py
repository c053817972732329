"""Follows the calls, attributes and hooks that `knowledge` describes."""

import ast
import fnmatch
import re

from ...recorder.call_names import BARRIERS
from .. import knowledge
from ..knowledge import Hook, Member
from ..source.folders import Imported
from . import guesses, own_values
from .functions import Named
from .operators import dotted
from .pytorch import TorchProcess, is_everyone
from .trace import DECISION, FORWARD
from .values import ANY, METRIC, OWN, UNKNOWN, Function, Instance, Scope, Tag, Val

_BUFFERS = re.compile(r"BatchNorm|InstanceNorm|Buffer|Loss$")
_CONTAINERS = ("Sequential", "ModuleList", "ModuleDict")
_SAME_OBJECT = {"to", "cuda", "cpu", "eval", "train", "float", "half", "bfloat16", "clone"}
_RUNS_A_MODEL = re.compile(r"add_graph|summary|profile|trace|(?:run_|do_)?(?:eval|valid|test)\w*")
_TRAINS = re.compile(r"(?:run_|do_)?train(?:_one|_an)?(?:_epoch|_step)?")
_DATA = {"own": Tag.DATA, "shard": Tag.SHARD, "uneven": Tag.SHARD | Tag.UNEVEN, None: Tag.NONE}
_PLAIN, _BUFFERED = Instance("layers"), Instance("layers with buffers")
_SYNCHRONISED = Instance("sync_batch_norm")
_SHARDING = ("sharded", "sharded_weights", "fsdp", "zero3")
_NOTHING = knowledge.Kind()


def _kind(value: Val) -> knowledge.Kind:
    if (thing := value.value) is UNKNOWN:
        return _NOTHING
    kinds = knowledge.known().kinds
    if isinstance(thing, Instance):
        return kinds.get(thing.kind, _NOTHING)
    while isinstance(thing, Scope) and not thing.base:
        thing = thing.parent
    return kinds[thing.base] if isinstance(thing, Scope) else _NOTHING


def _turned_off(member: Member, args: list[Val], named: Named) -> bool:
    asked = named.get(member.needs, Val(False)).truth is not False
    if member.needs and not asked and not any(arg.value == METRIC for arg in args):
        return True
    if not all(is_everyone(named, name) for name in ("group", "process_group") if name in named):
        return True
    given = ((named[name], off) for name, off in member.unless.items() if name in named)
    return any(
        (value.value == off and not value.has(Tag.DEFAULT))
        or (isinstance(off, bool) and value.truth is None)
        for value, off in given
    )


class FrameworkProcess(TorchProcess):
    def framework_attribute(self, owner: Val, name: str, line: int) -> Val | None:
        if isinstance(owner.value, Scope) and self.find(owner.value, name):
            return None
        member = _kind(owner).attributes.get(name)
        if member is None or member.decides:
            return None
        return self._apply(member, name, owner, [], {}, line)

    def framework_assignment(self, owner: Val, target: ast.Attribute, value: Val) -> None:
        member = _kind(owner).attributes.get(target.attr)
        if not (member and member.decides):
            return
        if not (self.tests or self.own or value.has(OWN | Tag.RANK | Tag.BRANCH)):
            self._decided_together(target.attr)
        if value.truth is not False:
            with self.under(target, ANY.plus(value.tags & OWN) if value.has(OWN) else Val(True)):
                self.collective(DECISION, target.lineno, label=target.attr)

    def _decided_together(self, flag: str) -> None:
        """All ranks set a flag after they have communicated, so what one set before is shared."""
        communicated = False
        for call in reversed(self.trace.collectives):
            if call.name == DECISION:
                call.withdrawn |= communicated and call.label == flag
            else:
                communicated |= call.name not in BARRIERS

    def framework_call(
        self, owner: Val, callee: Val, node: ast.Call, args: list[Val], named: Named
    ) -> Val | None:
        name, line = getattr(node.func, "attr", getattr(node.func, "id", "")), node.lineno
        member = _kind(owner).calls.get(name)
        if member and name == "state_dict" and guesses.NO_MODEL.search(dotted(node.func).lower()):
            return ANY
        if isinstance(callee.value, Imported):
            path = callee.value.name
            name, member = path.rpartition(".")[2], knowledge.function(path)
            if member is None and path.startswith("torch.nn.") and name[:1].isupper():
                return self._layer(name, args, named)
            if path == "torch.compile" and args:
                return args[0]
        elif not member and name in _SAME_OBJECT and isinstance(owner.value, Instance | Scope):
            self.method(name, args, named, line)
            return owner
        elif name == "forward" and isinstance(owner.value, Instance):
            return self._forward(owner, node, args, named)
        elif not member and isinstance(callee.value, Instance) and not callee.has(Tag.GUESS):
            return self._forward(callee, node, args, named)
        else:
            member = member or knowledge.known().kinds["any"].calls.get(name)
        if member is None:
            self._passed_on(name, node, [*args, *named.values()])
            return None
        if member.decides:
            given = own_values.of([*args, *named.values()]) & OWN
            if given and self._shown(member):
                with self.under(node, ANY.plus(given)):
                    self.collective(DECISION, line, label=name)
            return ANY
        result = self._apply(member, name, owner, args, named, line)
        if member.wraps == "in_place" and node.args:
            self._assign(node.args[0], result)
        if member.loops:
            self.uneven_since(len(self.trace.collectives) - 1, node, own_values.of(args))
        return result

    def is_wrapped(self, value: Val) -> bool:
        return (
            isinstance(value.value, Instance) and not value.has(Tag.GUESS) and _kind(value).trains
        )

    def _passed_on(self, name: str, node: ast.Call, given: list[Val]) -> None:
        """A function of another module gets a model, and its name says what it does with it."""
        for model in given:
            if isinstance(model.value, Instance) and not model.has(Tag.GUESS):
                if _RUNS_A_MODEL.fullmatch(name):
                    self._forward(model.plus(Tag.MAYBE), node, [], {})
                elif _TRAINS.fullmatch(name) and _kind(model).trains:
                    self.collective("backward", node.lineno, label=name)

    def iterate(self, source: Val, line: int) -> None:
        if member := _kind(source).calls.get("__iter__"):
            self._apply(member, "iter() on a prepared loader", source, [], {}, line)

    def hooks_around(self, function: Function) -> dict[str, Hook]:
        """Those of the framework's class that its class extends."""
        return _kind(function.bound[0]).hooks if function.bound else {}

    def hook(self, function: Function) -> Hook:
        hooks, name = self.hooks_around(function), getattr(function.node, "name", "")
        return next((h for key, h in hooks.items() if fnmatch.fnmatchcase(name, key)), Hook())

    def _shown(self, member: Member, owner: Val = ANY) -> bool:
        """In the files on the way here. They say nothing of a guessed object in another file."""
        in_script = self.frames[-1].script is self.script
        frames = self.frames if in_script or not owner.has(Tag.GUESS) else []
        setting = knowledge.known().settings[member.when]
        if any(frame.script.shows(setting.seen) for frame in frames):
            return True
        objects = (frame.scope.names.get("self", ANY) for frame in self.frames)
        in_hook = setting.in_any_module and any(_kind(this).hooks for this in objects)
        return in_hook and self.simulation.project.shows(self.script, setting)

    def _apply(
        self, member: Member, name: str, owner: Val, args: list[Val], named: Named, line: int
    ) -> Val:
        given = [*args, *named.values()]
        if _turned_off(member, args, named):
            # The object is still not one to guess about by its name.
            return Val(Instance("other")) if member.gives else ANY.plus(Tag.SHARED)
        if member.waits and not (member.only_if_seen and not self._shown(member, owner)):
            self._wait(member, name, owner, given, line)
        if member.means:
            return self.meaning(member.means).plus(owner.tags & Tag.GUESS)
        if member.runs and isinstance(function := [*given, ANY][0].value, Function):
            passed = [*args, ANY, ANY][1] if "args" not in named else named["args"]
            rest = passed.value if isinstance(passed.value, tuple) else ()
            first = [owner] if isinstance(owner.value, Instance) else []
            return self.enter(function, [*first, *rest], {"**": ANY}, line)
        if member.unwraps:
            wrapper = (args[0] if args else owner).value
            inner = wrapper.inner if isinstance(wrapper, Instance) else ANY
            return (Val(Instance(member.gives, inner)) if member.gives else inner).plus(Tag.BARE)
        if member.wraps:
            return self._wrap(member, args, named)
        if member.gives:
            return Val(Instance(member.gives), owner.tags & Tag.GUESS)
        if member.data:
            return ANY.plus(_DATA[member.data] | own_values.of(args) & Tag.UNEVEN)
        return ANY.plus(Tag.SHARED)

    def _wait(self, member: Member, name: str, owner: Val, given: list[Val], line: int) -> None:
        only_if = member.when
        needs_sharding = _kind(owner).sharded or only_if in _SHARDING
        if needs_sharding and guesses.is_unsharded(self.facts):
            return
        if only_if and any(_kind(value).sharded for value in given) and self._shown(member):
            only_if = ""
        size = given[0] if given and member.same_size else None
        sure = not owner.has(Tag.GUESS | Tag.MAYBE)
        if member.first and self.rank == 0:
            self.at_exit = len(self.trace.collectives)
        self.collective(
            member.waits, line, label=name, only_if=only_if, size=size, sure=sure, once=member.once
        )
        self.initialised = True
        self.sharings += member.waits.startswith("broadcast")

    def _wrap(self, member: Member, args: list[Val], named: Named) -> Val:
        def wrapped(inner: Val) -> Val:
            if named.get("broadcast_buffers", ANY).truth is False:
                return Val(Instance("other", inner))
            tags = inner.tags & Tag.UNEVEN | _DATA[member.data]
            return Val(Instance(member.gives, inner), tags)

        self.wrapped |= knowledge.known().kinds[member.gives].trains
        if member.wraps == "each" and len(args) != 1:
            return Val(tuple(map(wrapped, args))) if args else ANY
        if member.wraps == "engine":
            return Val((wrapped(named.get("model", ANY)), ANY, ANY.plus(Tag.SHARD), ANY))
        return wrapped([*args, named.get("module", ANY)][0])

    def _forward(self, model: Val, node: ast.Call, args: list[Val], named: Named) -> Val:
        """A call of a model, through each of its wrappers."""
        tags = own_values.of([*args, *named.values()])
        result = ANY.plus(tags & OWN | (Tag.DATA if tags & Tag.SHARD else Tag.NONE))
        while isinstance(wrapper := model.value, Instance):
            kind = _kind(model)
            if (member := kind.calls.get("forward")) and (member := self._needed(member, wrapper)):
                self._apply(member, "the model's forward pass", model, [], {}, node.lineno)
            if kind.trains and not self.evaluating:
                result = result.plus(Tag.DATA)
            model = wrapper.inner
        if isinstance(model.value, Scope) and model.value.kind == "object":
            result = result.plus(self.construct(model.value, args, named, node.lineno).tags & OWN)
        return result

    def _needed(self, forward: Member, wrapper: Instance) -> Member | None:
        """The forward pass's collective, as far as the source shows its setting."""
        if self.ended or (forward.when == "training" and self.evaluating):
            return None
        if forward.when == "buffers":
            layers = self._layers(wrapper.inner)
            # After a forward pass without gradients, DDP does not broadcast.
            passes = [c.name for c in self.trace.collectives if c.name in (FORWARD, "backward")]
            if layers == _BUFFERED and passes[-1:] != [FORWARD]:
                return Member(waits=FORWARD, once=True)
            return None if layers == _PLAIN else forward
        return forward

    def _layer(self, name: str, args: list[Val], named: Named) -> Val:
        if name == "SyncBatchNorm":
            return Val(_SYNCHRONISED)
        if name in _CONTAINERS:
            if args and self.example(args[0]).value == METRIC:
                return Val(METRIC)
            return Val(self._together(args if args and not named else [ANY]))
        if _BUFFERS.search(name):
            buffered = "BatchNorm" in name and "track_running_stats" not in named
            return Val(_BUFFERED) if buffered else Val(Instance("other"))
        return Val(_PLAIN)

    def _layers(self, model: Val) -> Instance:
        if not isinstance(model.value, Scope):
            return model.value if isinstance(model.value, Instance) else Instance("other")
        parts = [part for part in self.items(model).values() if not part.constant]
        scripts = (self.script, *self.simulation.imported.values())
        registers = any(script.uses("register_buffer") for script in scripts)
        return self._together([ANY] if registers else parts)

    def _together(self, parts: list[Val]) -> Instance:
        kinds = {part.value if isinstance(part.value, Instance) else None for part in parts}
        for deciding in (_SYNCHRONISED, _BUFFERED):
            if deciding in kinds:
                return deciding
        return _PLAIN if kinds == {_PLAIN} else Instance("other")
