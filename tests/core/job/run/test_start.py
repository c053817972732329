"""The job waits for what `unhang run` imports first, on both sides."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("modules", "not_needed"),
    [
        ("app.commands.run", {"cryptography", "spake2", "jinja2", "unhang.core.job.rules"}),
        (
            "core.job.run.for_host",
            {
                "click",
                "rich",
                "jinja2",
                "unhang.core.job.rules",
                "unhang.core.pairing.private_copy",
            },
        ),
    ],
    ids=["before ssh starts", "on the other machine"],
)
def test_the_start_imports_only_what_it_needs(modules, not_needed):
    code = "".join(f"import unhang.{name};" for name in modules.split())
    command = [sys.executable, "-c", code + "import sys; print(*sys.modules)"]
    assert not not_needed & {*subprocess.check_output(command, text=True).split()}
