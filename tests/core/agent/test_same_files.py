import contextlib

import pytest

from tests.core.project.machines import write
from unhang.core.agent.same_files import describe, difference

PROJECT = {
    "src/train.py": "import os, model\nfrom lib import data as d\nload('out/last.pt')\n",
    "src/model.py": "1\n",
    "src/lib/data.py": "1",
    "src/unused.py": "1",
    "a.yaml": "1",
    "run.log": "1",
    "out/last.pt": "1",
}


@pytest.mark.parametrize(
    ("on_beta", "said", "stops"),
    [
        ({"src/model.py": b"1\r\n", "src/unused.py": "2", "run.log": "2"}, "", False),
        ({"src/model.py": "2"}, "src/model.py differs, and is newer on beta.", True),
        ({"src/lib/data.py": "2"}, "--backup -- src/lib/data.py beta:/there/", True),
        ({"a.yaml": "2"}, "a.yaml differs", True),
        ({"out/last.pt": "2"}, "out/last.pt differs", False),
        ({"out/last.pt": None}, "out/last.pt is only on alpha.", False),
    ],
)
def test_what_the_script_alone_finds(tmp_path, on_beta, said, stops):
    found = []
    for name, changes, age in (("alpha", {}, 10), ("beta", on_beta, 0)):
        write(tmp_path / name, PROJECT)
        write(tmp_path / name, changes)
        with contextlib.chdir(tmp_path / name):
            files = describe(["src/train.py", "--config=a.yaml", "--to", "run.log"])
        found.append({path: [digest, age, sure] for path, (digest, _, sure) in files.items()})
    text, does_stop = difference(["alpha", "beta"], *found, "/there")
    assert said in text and (bool(text), does_stop) == (bool(said), stops)
