"""The terminal commands, as one group."""

import importlib

import click

from ..core.base.errors import BadInput, UnhangError
from .terminal.output import complain

COMMANDS = {
    **dict.fromkeys(("check", "host", "join"), "checkup"),
    **{n: n for n in ("run", "watch", "inspect", "explain", "lint", "estimate", "undo", "schema")},
    **dict.fromkeys(("status", "attach", "stop", "runs"), "runs"),
    "gpu-test": "gpu_test",
}
"""Each command's module in `commands`, imported only when it is used."""


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = importlib.import_module(f".commands.{COMMANDS[cmd_name]}", __package__)
        command: click.Command = getattr(module, cmd_name.replace("-", "_"))
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except UnhangError as error:
            complain(str(error))
            ctx.exit(2 if isinstance(error, BadInput) else 1)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="unhang")
def cli() -> None:
    """Find out why a PyTorch job hangs across machines. Without a command, open the wizard."""
