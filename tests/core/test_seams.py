import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("seam", "test"),
    [
        ("systems", r'sys\.platform|os\.name\b|psutil\.(WINDOWS|LINUX)|[=!]= "(windows|linux)"'),
        ("backends", r'[=!]= "(gloo|nccl)"'),
    ],
)
def test_only_its_folder_asks_which_one_it_is(seam, test):
    """Workers, the agent and the recorder run without the engine, so they have to ask too."""
    files = [f for top in ("core", "app", "wizard_steps") for f in (ROOT / top).rglob("*.py")]
    may_ask = (seam, "agent", "recorder")
    outside = [f for f in files if f.parent.name not in may_ask and not f.stem.endswith("_worker")]
    assert [str(f) for f in outside if re.search(test, f.read_text("utf-8"))] == []
