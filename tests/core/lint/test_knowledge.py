"""resources/frameworks.toml, against the installed libraries."""

import inspect
import json
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest

from unhang.core.lint.knowledge import known

KINDS = known().kinds


def test_every_reference_leads_somewhere():
    for kind in KINDS.values():
        for member in (*kind.calls.values(), *kind.attributes.values()):
            assert member.gives in ("", *KINDS)
            assert member.when in ("", *known().settings)
            assert not member.only_if_seen or known().settings[member.when].seen


def has(owner, name):
    """Attributes that `__init__` sets are not on the class."""
    if hasattr(owner, name) or name in getattr(owner, "__annotations__", ()):
        return True
    source = inspect.getsource(inspect.getmodule(owner)) if inspect.isclass(owner) else ""
    return re.search(rf"self\.{name}\b[^=\n(]*= ", source)


@pytest.mark.long
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("title", [title for title, kind in KINDS.items() if kind.source])
def test_the_installed_library_has_each_name(title):
    kind = KINDS[title]
    owners = [pkgutil.resolve_name(path) for path in kind.source]
    names = [name for name in (*kind.calls, *kind.attributes, *kind.hooks) if "*" not in name]
    assert [name for name in names if not any(has(owner, name) for owner in owners)] == []


@pytest.mark.long
def test_real_calls_wait_and_mean_what_the_data_says(tmp_path):
    job = Path(__file__).with_name("frameworks_job.py")
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    subprocess.run([*launcher, "--master-port=29871", job], cwd=tmp_path, check=True, timeout=280)
    for rank in range(2):
        waited, values = json.loads((tmp_path / f"{rank}.json").read_text())
        members = {
            f"{title}.{name}": member
            for title, kind in KINDS.items()
            for name, member in (kind.calls | kind.attributes).items()
        }
        assert len(waited) > 30
        assert waited == {name: bool(members[name].waits) for name in waited}
        right = {"rank": rank, "local_rank": rank, "first": rank == 0, "local_first": rank == 0}
        right |= {"last": rank == 1, "world": 2}
        assert values == {name: right[members[name].means] for name in values}
