"""Each text of a machine's evidence is a trap in turn, for every kind of finding in the samples."""

import functools
import json
import subprocess
import sys

import msgspec
import pytest

from tests.fuzz.checkups import samples, show_everything
from tests.lab.hostile import POISON
from tests.lab.shells import powershell
from unhang.core.checkup.state_store import StateStore
from unhang.core.launch import scripts
from unhang.core.launch.launchers import render_launchers
from unhang.core.model.evidence import Evidence

COMMANDS_IN = """
$trees = foreach ($source in Get-Content -Raw -Encoding UTF8 sources.json | ConvertFrom-Json) {
    $errors = $null
    [Management.Automation.Language.Parser]::ParseInput($source, [ref]$null, [ref]$errors)
    if ($errors) { throw $source }
}
$trees.FindAll({ $args[0] -is [Management.Automation.Language.CommandAst] }, $true) |
    ForEach-Object { $_.GetCommandName() } | Sort-Object -Unique | ConvertTo-Json
"""


def poisoned(evidence):
    """A word is replaced wherever it stands, so that an adapter keeps one name throughout."""
    text = msgspec.json.encode(evidence).decode()
    for word in sorted(set(words_of(json.loads(text)))):
        try:
            yield msgspec.json.decode(
                text.replace(json.dumps(word), json.dumps(POISON)), type=Evidence
            )
        except msgspec.ValidationError:
            continue  # the word is not free text


def words_of(value):
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from words_of(item)
    elif isinstance(value, str) and value:
        yield value


@functools.cache
def written():
    """All that a user might run, by system."""
    sources = {"linux": set(), "windows": set()}
    for evidence in (variant for sample in samples() for variant in poisoned(sample)):
        store = StateStore(lambda _: None)
        store.replace_evidence(evidence)
        report, own = show_everything(store.state), sources[evidence.machines[0].system]
        own.update(c for f in report.findings for c in (*f.fix.commands, *f.fix.undo))
        if report.plan:
            files = render_launchers(report.plan)
            if POISON not in (node.python for node in report.plan.nodes):  # cmd cannot hold it
                files["launch.ps1"] = scripts.render(report.plan).get("launch.ps1", b"")
            suffixes = (".ps1",) if own is sources["windows"] else (".sh", ".env")
            own.update(c.decode("utf-8-sig") for n, c in files.items() if n.endswith(suffixes))
    return {system: sorted(s for s in own if "pwned" in s) for system, own in sources.items()}


@pytest.mark.skipif(sys.platform == "win32", reason="there is no sh")
def test_sh_runs_none_of_it(tmp_path):
    def run(shell, sources):
        """Without a PATH, so that no fix takes effect."""
        text = "PATH=/nowhere\n" + "".join(f"({source}\n)\n" for source in sources) + "echo end"
        done = subprocess.run([shell], input=text.encode(), cwd=tmp_path, capture_output=True)
        assert done.stdout.endswith(b"end\n"), done.stderr
        return (tmp_path / "pwned").exists()

    sources = written()["linux"]
    assert all(any(tool in source for source in sources) for tool in ("pip", "mtu", "export"))
    assert not run("sh", sources) and not run("bash", sources)
    assert run("sh", [f": {POISON[:9]}"])


def test_powershell_finds_no_command_in_it(tmp_path):
    (tmp_path / "sources.json").write_text(json.dumps(written()["windows"]))
    done = subprocess.check_output([powershell(), "-NoProfile", "-c", COMMANDS_IN], cwd=tmp_path)
    commands = json.loads(done)
    assert "Set-NetIPInterface" in commands and "Stop-Launch" in commands
    assert not [command for command in commands if "pwned" in (command or "")]
