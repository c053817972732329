"""What the functions of the standard library do, as far as it matters to the ranks."""

from .functions import Functions, Named
from .operators import filled
from .values import ANY, NONE, UNKNOWN, Function, Scope, Tag, Val

_EXITS = ("sys.exit", "os._exit", "exit", "quit", "SystemExit")
_CHANCE = ("random.", "numpy.random.", "secrets.", "uuid.uuid", "os.getpid", "time.time")


class StandardLibrary(Functions):
    def _environ(self, method: str, args: list[Val], named: Named, line: int) -> Val:
        first = args[0] if args else ANY
        second = args[1] if len(args) > 1 else named.get("default", NONE)
        if method == "update":
            for name, value in (self.items(first) | named).items():
                self.set_variable(name, value, line)
        elif method == "setdefault" and not self.find(self.environ, first.text):
            self.set_variable(first.text, second.plus(Tag.MAYBE), line)
        return self.variable(first.text, second)

    def _standard(self, name: str, args: list[Val], named: Named, line: int) -> Val | None:
        first = self.plain(args[0]) if args else NONE
        match name:
            case "int":
                return Val(UNKNOWN if first.number is None else first.number, first.tags)
            case "str" | "bool":
                convert = str if name == "str" else bool
                return Val(convert(first.value) if first.constant else UNKNOWN, first.tags)
            case "len" if isinstance(first.value, tuple) and first.value:
                return Val(len(first.value), Tag.STORED)
            case "dict" if not args:
                return self.mapping(named)
            case "socketserver.TCPServer" | "http.server.HTTPServer":
                if isinstance(first.value, tuple) and first.value[-1:] == (Val(0),):
                    port = self.fresh()
                    server = {"server_address": port, "server_port": port}
                    return self.mapping(server)
            case "os.getenv":
                return self._environ("get", args, named, line)
            case "functools.partial" if isinstance(function := first.value, Function):
                bound, keywords = (*function.bound, *args[1:]), (*function.named, *named.items())
                return Val(Function(function.node, function.scope, bound, keywords))
        if name in _EXITS:
            raise self.leave("exit" if first.value in (None, 0) else "raise", line)
        if name.startswith(_CHANCE) and not (self.seeded and "random." in name):
            return self.fresh()
        return None

    def _builtin_method(self, owner: Val, name: str, args: list[Val], named: Named) -> Val | None:
        if name == "format" and owner.text:
            return filled(owner, [*args, *named.values()])
        if name == "get" and args and getattr(owner.value, "kind", "") == "dict":
            return self.item(owner, args[0])
        if name == "update" and isinstance(owner.value, Scope):
            for key in self.items(owner):
                self.store(owner.value, key, ANY)
        if name == "add_argument":
            self._add_option(args, named)
        if name in ("parse_args", "parse_known_args"):
            options = Val(self.options)
            return options if name == "parse_args" else Val((options, ANY))
        return None

    def _add_option(self, flags: list[Val], named: Named) -> None:
        flag = named.get("dest") or max(flags, key=lambda flag: len(flag.text), default=ANY)
        name = flag.text.lstrip("-").replace("-", "_")
        default = named.get("default", NONE)
        if default.has(Tag.RANK | Tag.LAUNCHER):
            self.store(self.options, name, default)
        elif not (self.guess(name).has(Tag.RANK) and default.value in (None, 0, -1, False)):
            self.store(
                self.options, name, ANY if default.value is None else default.plus(Tag.DEFAULT)
            )
