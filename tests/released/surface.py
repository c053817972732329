"""Prints what the user docs promise to programs, as JSON, for the installed unhang.

It uses only public names, so that it runs with any release. The argument is that release's docs.
"""

import dataclasses
import inspect
import json
import re
import sys
from pathlib import Path

import click
import msgspec.inspect as types

import unhang.core
from unhang.app.cli import cli


def public(thing, documented):
    if inspect.isclass(thing) and issubclass(thing, Exception):
        return {base.__name__: True for base in thing.__mro__}
    members = {name: True for name in dir(thing) if name in documented}
    if not dataclasses.is_dataclass(thing):
        return members
    defaults = {name: repr(p.default) for name, p in inspect.signature(thing).parameters.items()}
    return {name: default for name, default in defaults.items() if name in documented}


def parameters(command):
    found = {}
    arguments = [p for p in command.params if isinstance(p, click.Argument)]
    for place, argument in enumerate(arguments):
        found[f"argument {place}"] = {"count": argument.nargs, "required": argument.required}
    for option in (p for p in command.params if isinstance(p, click.Option) and not p.hidden):
        default = option.to_info_dict()["default"]
        for name in option.opts:
            found[name] = {
                "takes": "nothing" if option.is_flag else option.type.name,
                "choices": dict.fromkeys(getattr(option.type, "choices", ()), True),
                "repeats": option.multiple,
                "required": option.required,
                "default": default or None,
            }
    return found


def json_fields(kind, path=""):
    """Each path to a value, with each type or fixed value that it can have."""
    if path in (".plan", ".evidence", ".timeline"):  # Their layout may change.
        yield path, "any"
    elif isinstance(kind, types.Metadata):
        yield from json_fields(kind.type, path)
    elif isinstance(kind, types.StructType):
        for field in kind.fields:
            yield from json_fields(field.type, f"{path}.{field.encode_name}")
    elif isinstance(kind, types.UnionType):
        for member in kind.types:
            yield from json_fields(member, path)
    elif isinstance(kind, types.CollectionType):
        yield from json_fields(kind.item_type, f"{path}[]")
    elif isinstance(kind, types.LiteralType):
        yield from ((path, repr(value)) for value in kind.values)
    else:
        yield path, type(kind).__name__.removesuffix("Type").lower()


def surface(docs):
    report = {}
    for path, kind in json_fields(types.type_info(unhang.core.Report)):
        report.setdefault(path, {})[kind] = True
    commands = {name: cli.get_command(None, name) for name in cli.list_commands(None)}
    codes = re.findall(r"^### `(.+?)`$", Path(docs, "findings.md").read_text("utf-8"), re.M)
    words = re.findall(r"`(?:\w+\.)?(\w+)(?:\(\))?`", Path(docs, "api.md").read_text("utf-8"))
    return {
        "names": {name: public(getattr(unhang.core, name), words) for name in unhang.core.__all__},
        "commands": {name: parameters(command) for name, command in {"": cli, **commands}.items()},
        "codes": dict.fromkeys(sorted(codes), True),
        "report": report,
    }


if __name__ == "__main__":
    sections = (
        f" {json.dumps(section)}: {{\n"
        + ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
        + "\n }"
        for section, entries in surface(sys.argv[1]).items()
    )
    print("{\n" + ",\n".join(sections) + "\n}")
