"""A launcher's flags, as the variables that it gives to its ranks."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from ...agent.commands import launcher_at, program
from ...agent.engines import ENGINES, Serve
from ...agent.flags import value_of
from ...base.errors import BadInput
from ...model.machine import C10d
from ...model.variables import FROM_LAUNCHER, MAX_VALUE_LENGTH
from ...plan.as_is import DEFAULT_PORT
from .scope import UNKNOWN, Job, Scope, Values, integer, is_known, load

Settings = dict[str, str | None]

_TORCHRUN_DEFAULTS = {
    "nnodes": "1",
    "nproc_per_node": "1",
    "node_rank": "0",
    "master_addr": "127.0.0.1",
    "master_port": "",
    "rdzv_backend": "static",
    "rdzv_endpoint": "",
    "rdzv_conf": "",
    "local_addr": "",
    "standalone": "0",
}
_TORCHRUN_SWITCHES = (
    "standalone",
    "module",
    "no_python",
    "run_path",
    "use_env",
    "virtual_local_rank",
)
_SERVERS = {engine.package: engine.serve for engine in ENGINES if engine.serve}
_RENDEZVOUS_PORT = "29400"
_ACCELERATE = {
    "main_process_ip": "MASTER_ADDR",
    "main_process_port": "MASTER_PORT",
    "num_processes": "WORLD_SIZE",
    "machine_rank": "NODE_RANK",
}


def launcher_in(words: Sequence[str]) -> tuple[str, Sequence[str]] | None:
    """The launcher that this command is, if its flags can be read, and its arguments."""
    first = program(words[0])
    as_module = "-m" in words[:6] and (first.startswith("py") or not is_known(first))
    name, place = launcher_at(words, words.index("-m") if as_module else 0) or ("", 0)
    return (name, words[place:]) if name in ("torchrun", "accelerate", *_SERVERS) else None


def launcher_settings(scope: Scope, job: Job) -> Settings | None:
    """None for a command that is no launcher. A launcher replaces the variables that it finds."""
    match launcher_in(job.words):
        case "torchrun", arguments:
            found = _torchrun(scope, _torchrun_flags(scope, arguments, job.environment))
        case str(name), arguments if name in _SERVERS:
            found = _server(_SERVERS[name], arguments)
        case _, arguments:
            found = _accelerate(scope, arguments)
        case _:
            if any(re.match(r"--(nnodes|nproc.per)", word) for word in job.words):
                scope.require_known("the launcher", program(job.words[0]))
            return None
    return {**dict.fromkeys(FROM_LAUNCHER), **found}


def _server(serve: Serve, arguments: Sequence[str]) -> Settings:
    given = {value: value_of(arguments, *flag.split()) for flag, value in serve.layout.items()}
    address, _, port = (given.get("{master_with_port}") or "").rpartition(":")
    return {
        "MASTER_ADDR": given.get("{master}") or address.strip("[]") or None,
        "MASTER_PORT": given.get("{port}") or port or None,
        "NODE_RANK": given["{rank}"],
    }


def _flag(word: str) -> tuple[str, str | None]:
    name, equals, value = word.lstrip("-").partition("=")
    return name.replace("-", "_"), value if equals else None


def _may_hold_flags(word: str) -> bool:
    return not is_known(word.partition("=")[0]) and not word.endswith(".py")


def _torchrun_flags(scope: Scope, arguments: Sequence[str], environment: Values) -> Values:
    flags = {n: environment.get(f"PET_{n.upper()}", v) for n, v in _TORCHRUN_DEFAULTS.items()}
    words = filter(str.strip, arguments)
    for word in words:
        if _may_hold_flags(word) and (word.startswith("-") or UNKNOWN.match(word)):
            return dict.fromkeys(flags, word)
        if word == "--" or not word.startswith("-"):
            return flags
        name, value = _flag(word)
        if any(switch.startswith(name) for switch in _TORCHRUN_SWITCHES) and name != "r":
            value = "1"
        elif value is None:
            value = next(words, "")
        meant = [full for full in flags if full.startswith(name)]  # it accepts abbreviations
        if len(meant) == 1 and word.startswith("--"):
            flags[meant[0]] = value
    raise scope.refusal("torchrun gets no script. Look for a space at the end of a continued line")


def _torchrun(scope: Scope, flags: Values) -> Settings:
    for name in "standalone", "rdzv_backend", "rdzv_endpoint":
        scope.require_known("MASTER_ADDR", flags[name])
    scope.require_known("WORLD_SIZE", flags["nnodes"] + flags["nproc_per_node"])
    fewest, _, most = flags["nnodes"].partition(":")
    nodes = integer(fewest) if most in ("", fewest) else None
    each = integer(flags["nproc_per_node"])  # None for "gpu" and "auto"
    sizes: Settings = {
        "LOCAL_WORLD_SIZE": str(each) if each else None,
        "WORLD_SIZE": str(nodes * each) if nodes and each else None,
    }
    static = flags["rdzv_backend"] == "static"
    any_port = static and nodes == 1 and not (flags["master_port"] or flags["rdzv_endpoint"])
    if flags["standalone"] != "0" or any_port:
        return {**sizes, "MASTER_ADDR": "localhost"}
    address, port = flags["master_addr"], flags["master_port"] or str(DEFAULT_PORT)
    if (endpoint := flags["rdzv_endpoint"].strip()) or not static:
        split = re.fullmatch(r"(.*):(\d+)", endpoint)
        address, port = split.groups() if split else (endpoint or "localhost", _RENDEZVOUS_PORT)
    return {
        **sizes,
        "MASTER_ADDR": address.strip("[]"),
        "MASTER_PORT": None if port == "0" else port,
        "NODE_RANK": flags["node_rank"] if static else None,  # else the rendezvous gives them out
        **(_c10d_flags(flags) if flags["rdzv_backend"] == "c10d" else {}),
    }


def _c10d_flags(flags: Values) -> Settings:
    is_host = re.search(r"is_host *= *([^,;]*)", flags["rdzv_conf"])
    return {"--local-addr": flags["local_addr"], "is_host": is_host and is_host[1].strip()}


def c10d_in(settings: Settings) -> C10d | None:
    if (address := settings.get("--local-addr")) is None:
        return None
    is_host = settings["is_host"]
    is_true = None if is_host is None else is_host.lower() in ("1", "true", "t", "yes", "y")
    return C10d(address[:MAX_VALUE_LENGTH], is_true)


def _accelerate(scope: Scope, arguments: Sequence[str]) -> Settings:
    flags: Values = {}
    for before, word, after in zip(["", *arguments], arguments, [*arguments[1:], ""], strict=False):
        if _may_hold_flags(word) and ("=" in before or not before.startswith("-")):
            return {"MASTER_ADDR": word}
        if word.endswith(".py"):
            break
        if word.startswith("--"):
            name, value = _flag(word)
            flags[name] = after if value is None else value
    if not flags.keys() >= _ACCELERATE.keys():
        flags = _accelerate_defaults(scope, flags.get("config_file")) | flags
    found: Settings = {name: flags.get(flag) for flag, name in _ACCELERATE.items()}
    total, machines = (integer(flags.get(n, "")) for n in ("num_processes", "num_machines"))
    return {**found, "LOCAL_WORLD_SIZE": str(total // machines) if total and machines else None}


def _accelerate_defaults(scope: Scope, named: str | None) -> Values:
    """Its configuration is YAML or JSON, in which these few keys have plain values."""
    cache = Path(scope.values.get("XDG_CACHE_HOME", "~/.cache"), "huggingface")
    default = Path(scope.values.get("HF_HOME", cache), "accelerate", "default_config.yaml")
    scope.require_known("accelerate's configuration file", named or str(default))
    path = scope.path.parent / os.path.expanduser(named or default)
    if not named and not os.path.isfile(path):
        return {}
    try:
        text = load(path)
    except BadInput:
        raise scope.refusal(f"accelerate loads {str(path)[-80:]}, which cannot be read") from None
    found = re.findall(r"""(?m)(?:^|[{,])[ \t]*"?(\w+)"?: *["']?([^\s"',}]+)""", text)
    return {name: value for name, value in found if value != "null"}
