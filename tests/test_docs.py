import re
from pathlib import Path

import pytest

import unhang.core
from unhang.app.cli import cli

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def page(name):
    return (ROOT / "docs" / name).read_text("utf-8")


def test_every_finding_code_is_explained():
    sources = [*(ROOT / "core").rglob("*.py"), ROOT / "resources/signatures.toml"]
    pattern = r'(?:[fF]inding\(\s*|code(?:, \w+)? = )"([a-z0-9-]+)"'
    codes = {code for file in sources for code in re.findall(pattern, file.read_text("utf-8"))}
    assert len(codes) > 30
    assert {code for code in codes if f"`{code}`" not in page("findings.md")} == set()


@pytest.mark.parametrize("command", ["check", "host", "join"])
def test_every_flag_is_explained(command):
    flags = [p.opts[0] for p in cli.get_command(None, command).params if getattr(p, "help", None)]
    text = page("commands.md") + page("watch-and-inspect.md")
    assert [flag for flag in flags if flag not in text] == []


def test_the_public_names_exist_and_are_explained():
    for name in unhang.core.__all__:
        assert getattr(unhang.core, name).__name__ == name
        assert f"`{name}" in page("api.md")


@pytest.mark.parametrize("file", PAGES, ids=lambda file: file.name)
def test_links_lead_somewhere(file):
    targets = re.findall(r"\]\((?!http)([^)#]+)", file.read_text("utf-8"))
    assert [target for target in targets if not (file.parent / target).exists()] == []
