"""The `unhang` program. It imports little, so that the wizard's first page comes quickly."""

import sys


def main() -> None:
    if len(sys.argv) == 1:
        from .desktop import open_wizard

        sys.exit(open_wizard())
    from .cli import cli

    cli(prog_name="unhang")
