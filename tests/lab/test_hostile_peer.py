"""A paired peer whose every word is a trap. tests/core/test_poisoned_evidence.py has more kinds."""

import json
import re
import sys
from pathlib import Path

import pytest

from tests.lab import firewalls, links
from tests.lab.hostile import FORGED, POISON
from tests.lab.hosts import PYTHON, TRAIN
from tests.lab.rows import CODE
from unhang.core.base.text import printable
from unhang.core.reports.loading import load_report
from unhang.core.reports.sharing import markdown

MOCK = Path(__file__).with_name("hostile.py")
ADAPTER = "$(>pwned)\x1b'\"`"
ROLES = {"host": ["host", "--code", CODE], "join": ["join", CODE]}
LONG = pytest.mark.long


@pytest.mark.parametrize(
    ("role", "torch"),
    [("host", ""), ("join", ""), *(pytest.param(role, "real", marks=LONG) for role in ROLES)],
)
def test_nothing_of_its_own_is_run_or_rendered(lab, role, torch):
    honest, mock = lab.pair()
    assert mock.run("ip", "link", "set", "eth0", "down").returncode == 0
    assert mock.run("ip", "link", "set", "eth0", "name", ADAPTER, "up").returncode == 0
    bare = links.without_torch(lab.folder)
    trap = mock.home / POISON.replace("/", "")
    trap.symlink_to(sys.prefix if torch else bare.parents[1])
    mock.env.update(GLOO_SOCKET_IFNAME=POISON, NCCL_NET=POISON, TORCH_DISTRIBUTED_DEBUG=POISON)
    pretend, other = "" if torch else "pretend", "join" if role == "host" else "host"
    mock.start(PYTHON, MOCK, f"poison,{pretend}", *ROLES[role], "--python", trap / "bin/python")
    flags = [*ROLES[other], "--python", PYTHON if torch else bare]
    terminal = {"FORCE_COLOR": "1", "TERM": "xterm"} if role == "host" else {}
    output = honest.start(PYTHON, MOCK, pretend, *flags, env=terminal).wait().output

    report = load_report(honest.home / "unhang-out/report.json")
    assert (report.verdict, POISON in (m.name for m in report.machines)) == ("fixed", True), output
    # Only unhang's own colours, and its spinner's moves, may reach the terminal.
    text = re.sub(
        r"\x1b\[(0|1|2|(1;)?3\d)m|\r?(\x1b\[1A)?\x1b\[2K|\x1b\[\?25[hl]|\r(?=\x1b)", "", output
    )
    assert printable(text) == text and "[red]a[/red]:smile:" in text
    assert not re.search(rf"^ *({FORGED}|>pwned)", text, re.MULTILINE)
    fence = (shared := markdown(report)).split("\n")[2].removesuffix("text")
    assert (
        printable(shared) == shared and shared.count(fence) == 2 and shared.endswith(f"{fence}\n")
    )

    commands = [c for f in report.findings for c in (*f.fix.commands, *f.fix.undo)]
    assert any("pwned" in command for command in commands)
    exported = [path for path in (honest.home / "unhang-out").rglob("*") if path.is_file()]
    for path in exported:
        assert path.suffix == ".json" or printable(path.read_text()) == path.read_text()
    sourced = [f". {p}" for p in exported if p.suffix in (".sh", ".env") and p.stem != "launch"]
    assert len(sourced) == 10
    for shell in "sh", "bash":
        honest.run(shell, "-c", "\n".join([*commands, *sourced]), env={"PIP_NO_INDEX": "1"})
    jobs = [host.start("unhang-out/launch.sh", TRAIN) for host in (honest, mock)]
    assert ("trained in a world of 2" if torch else "no longer has torch") in jobs[0].wait().output
    assert printable(jobs[0].output) == jobs[0].output
    assert list(lab.folder.rglob("pwned")) == []


ASKER = """
import asyncio, json, sys
from unhang.core.pairing.channel import PeerLost
from unhang.core.pairing.code import parse_code
from unhang.core.pairing.loop import Pairing

async def ask(code, *batches):
    async with Pairing("host", parse_code(code), {}, str) as pairing:
        channel = await pairing.next_machine()
    try:
        for batch in map(json.loads, batches):
            for operation in batch:
                channel.send({"type": "Call", "number": 0, "operation": operation})
            for _ in batch:
                while (reply := await channel.receive(dict))["type"] != "Reply":
                    pass
                print(json.dumps(reply))
    except PeerLost as lost:
        print(json.dumps({"error": str(lost)}))

asyncio.run(ask(*sys.argv[1:]))
"""
TOKEN = "0" * 32
SHUT = {"address": "192.168.77.10", "port": 1, "token": TOKEN}
NEED = {"direction": "in", "peer": "192.168.77.10", "interface": POISON, "ports": [[22, 22]]}
ODD = [
    {"type": "Listen", "ports": [29500] * 32, "token": TOKEN},
    {"type": "Connect", "targets": []},
    {"type": "Connect", "targets": [SHUT] * 3},
    {"type": "Measure", "target": SHUT, "round_trips": 1000},
    {"type": "MeasureThroughput", "target": SHUT, "outward": True},
    {"type": "ReadFirewall", "needs": [NEED]},
    {"type": "ReadFirewall", "needs": [{**NEED, "direction": "out"}]},
    {"type": "OfferFix"},
    {"type": "RunRanks", "backend": "nccl", "ranks": [], "world_size": 0},
    {"type": "RunRanks", "backend": "gloo", "ranks": [{"RANK": POISON}], "world_size": 2**40},
    {"type": "RunScript", "plan_digest": POISON},
    {"type": "RunSweep", "plan_digest": ""},
    *({"type": name} for name in ("ReadSweep", "StopSweep", "StopTrial", "StopListening")),
]
IMPOSSIBLE = [{"type": "Connect", "targets": [{**SHUT, "address": "1.2.3"}]}]


def test_odd_requests_are_answered_or_refused(lab):
    alpha, beta = lab.pair()
    beta.firewall()
    rules = beta.sh("nft list ruleset")
    asker = alpha.start(PYTHON, "-c", ASKER, CODE, json.dumps(ODD), json.dumps(IMPOSSIBLE))
    joiner = beta.unhang("join", CODE, "--fix", "--python", links.without_torch(lab.folder)).wait()
    assert joiner.returncode == 1 and "its address cannot be right" in joiner.stdout, joiner.output
    replies = [json.loads(line) for line in asker.wait().stdout.splitlines()][: len(ODD)]
    errors = sorted(reply["error"] for reply in replies if reply["error"])
    assert (len(replies), len(errors)) == (len(ODD), 5), errors
    assert "port 22 is not one that unhang would open." in errors
    assert beta.sh("nft list ruleset") == rules and list(lab.folder.rglob("pwned")) == []
    beta.assert_nothing_left()


@pytest.mark.parametrize("role", ["join", pytest.param("host", marks=LONG)])
def test_fix_does_not_open_for_an_address_that_it_only_claims(lab, role):
    honest, mock, stranger = lab.lan("alpha", "beta", "stranger")
    if role == "host":
        lab.configure(mock, honest, stranger)
    for host in honest, mock:
        host.env.update(WORLD_SIZE="2", MASTER_ADDR=(mock if role == "host" else honest).address)
    honest.firewall()
    bare, other = links.without_torch(lab.folder), "join" if role == "host" else "host"
    claim = {"CLAIM": stranger.address}
    mock.start(PYTHON, MOCK, "claim,pretend", *ROLES[role], "--python", bare, env=claim)
    command = PYTHON, MOCK, "pretend", *ROLES[other], "--fix", "--python", bare
    output = " ".join(honest.start(*command).wait().output.split())
    assert f"--fix did not open the firewall for {stranger.address}" in output, output
    assert f"--peer {stranger.address}, or run: " in output
    assert stranger.address not in firewalls.snapshot(honest)
