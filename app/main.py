"""The two programs. They import little, so that the wizard's first page comes quickly."""

import contextlib
import gc
import os
import sys


def main() -> None:
    """`unhang`."""
    if len(sys.argv) == 1:
        from .window.desktop import open_wizard

        sys.exit(open_wizard())
    if len(sys.argv) == 2 and os.environ.get("UNHANG_ASKPASS"):  # started by ssh
        from .window.askpass import ask

        sys.exit(ask(sys.argv[1]))
    if sys.argv[1] in ("run", "host", "join", "check"):
        gc.set_threshold(50_000)  # torch waits for the imports, and this saves a tenth of them
    if sys.argv[1] == "lint":
        gc.set_threshold(150_000, 1, 1)  # or a fifth of the time goes to searching syntax trees
    if sys.argv[1:3] == ["run", "--for-host"]:
        return _for_host(dict(zip(sys.argv[2::2], sys.argv[3::2], strict=False)))
    from .cli import cli
    from .terminal.streams import guarded_streams

    # A user's job shares these streams, and must meet them as they are.
    runs_a_job = sys.argv[1] in ("watch", "run", "attach", "stop") or (
        sys.argv[1] in ("host", "join") and "--" in sys.argv
    )
    with contextlib.nullcontext() if runs_a_job else guarded_streams():
        cli(prog_name="unhang")


def _for_host(flags: dict[str, str]) -> None:
    """Started by another machine's `unhang run`, so it needs nothing of the terminal."""
    from pathlib import Path

    from ..core.job.run.for_host import run_for_host

    run_for_host(flags["--for-host"], Path(flags["--files"]))


def wizard() -> None:
    """`unhang-wizard`, to which Windows gives no console."""
    if sys.stderr is None:
        from .window.no_console import reported_in_a_box

        sys.exit(reported_in_a_box(_only_the_window))
    sys.exit(_only_the_window())


def _only_the_window() -> int:
    if len(sys.argv) > 1:
        print("unhang-wizard takes no arguments. For the commands: unhang --help", file=sys.stderr)
        return 2
    from .window.desktop import open_wizard

    return open_wizard()
