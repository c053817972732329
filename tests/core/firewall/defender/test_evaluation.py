"""Defender's logic on registry contents in the documented format. No real Defender is here."""

from ipaddress import ip_address

import pytest

from unhang.core.base.errors import UnhangError
from unhang.core.firewall import change
from unhang.core.firewall.by_system import BY_SYSTEM
from unhang.core.firewall.defender import store as defender_store
from unhang.core.firewall.defender import uac
from unhang.core.firewall.defender.evaluation import evaluate
from unhang.core.firewall.defender.store import LOCAL, POLICIES, WmiAnswer
from unhang.core.firewall.proposal import explain, propose
from unhang.core.firewall.route import Route
from unhang.core.model.firewall import Need, Reading
from unhang.core.systems.local import SYSTEM

PYTHON = r"C:\Users\Zoë\Python311\python.exe"
PROMPT = "TCP Query User{0A1B2C3D-0000-4000-8000-123456789ABC}" + PYTHON.lower()
GROUP_POLICY = POLICIES[-1]
NEED = Need("in", "192.168.1.20", ((29500, 29500), (49152, 65535)), "WLAN")
ROUTE = Route(ip_address(NEED.peer), ip_address("192.168.1.10"), "WLAN", ("WLAN",))
STOCK = {
    "RPCSS": r"v2.30|Action=Allow|Active=TRUE|Dir=In|Protocol=6|LPort=RPC|App=System|Name=@a,-1|",
    "CDP": r"v2.30|Action=Allow|Active=TRUE|Dir=In|Protocol=6|Svc=CDPSvc|Name=@a,-2|",
    "Store": "v2.30|Action=Allow|Active=TRUE|Dir=In|Name=Store|LUOwn=S-1-5-21|AppPkgId=S-1-15-2|",
    "Ping": "v2.30|Action=Allow|Active=TRUE|Dir=In|Protocol=1|ICMP4=8:*|Name=Ping|",
}


def rule(action, *fields):
    return f"v2.10|Action={action}|Active=TRUE|Dir=In|Protocol=6|{'|'.join(fields)}|Name=x|"


def registry_of(rules=(), keys=()):
    return {rf"{LOCAL}\FirewallRules": {**STOCK, **dict(rules)}, **dict(keys)}


def read(rules=(), keys=(), category=0, products=(), need=NEED):
    registry = registry_of(rules, keys)
    wmi = WmiAnswer({} if category is None else {"WLAN": category}, dict(products))
    store = defender_store.load(lambda key: registry.get(key, {}), lambda: wmi)
    return Reading(0, need, evaluate(need, ROUTE, PYTHON, store))


def test_a_fresh_windows_blocks_and_gets_one_narrow_rule():
    reading = read()
    assert "WLAN has the Public profile. No prompt has allowed" in explain(reading, "alpha")[0]
    fix = propose([reading], "windows")
    [command], [undo] = fix.commands, fix.undo
    narrow = f"-LocalPort 29500,49152-65535 -RemoteAddress '192.168.1.20' -Program '{PYTHON}'"
    assert narrow in command
    assert undo == f"Remove-NetFirewallRule -Name {command.split()[2]}"
    assert read(need=Need("out", NEED.peer, NEED.ports)).clear


@pytest.mark.parametrize(
    ("fields", "verdict"),
    [
        (f"App={PYTHON.upper()}", "allows"),
        (r"App=%LAB_HOME%\Python311\python.exe", "allows"),
        (r"App=C:\project\.venv\Scripts\python.exe", "blocks"),
        ("Profile=Private", "blocks"),
        ("Profile=Private|Profile=Public|Defer=User", "allows"),
        ("LPort=29500", "blocks"),
        ("LPort=29500|LPort2_10=49152-65535", "allows"),
        ("RA4=LocalSubnet|RA6=LocalSubnet", "allows"),
        ("RA4=192.168.1.0/255.255.255.0", "allows"),
        ("RA4=192.168.1.30-192.168.1.40", "blocks"),
        ("RA6=fe80::/64", "blocks"),
        ("LA4=192.168.1.11", "blocks"),
        ("RPort=80", "blocks"),
        ("RA42=IntrAnet", "unknown"),
        ("IFType=Wireless", "unknown"),
        ("Security=Authenticate", "unknown"),
    ],
)
def test_allow_rules(fields, verdict, monkeypatch):
    monkeypatch.setenv("LAB_HOME", r"C:\Users\Zoë")
    assert [result.verdict for result in read({"mine": rule("Allow", fields)}).walls] == [verdict]


def test_a_dismissed_prompt_beats_an_allow_rule():
    block = rule("Block", "Profile=Public", f"App={PYTHON.lower()}")
    reading = read({PROMPT: block, "mine": rule("Allow")})
    assert "was cancelled" in reading.blockers[0].detail
    fix = propose([reading], "windows")
    assert fix.commands[0].endswith(f"'{PROMPT}' | Disable-NetFirewallRule")
    assert fix.undo[-1].endswith(f"'{PROMPT}' | Enable-NetFirewallRule")
    assert read({PROMPT: block, "mine": rule("Allow")}, category=1).clear
    assert read({PROMPT: block.replace("TRUE", "FALSE"), "mine": rule("Allow")}).clear


def test_block_all_incoming():
    shield = {rf"{LOCAL}\StandardProfile": {"DoNotAllowExceptions": 1}}
    fix = propose([read({"mine": rule("Allow")}, shield, category=1)], "windows")
    assert fix.commands[0] == "Set-NetFirewallProfile -Name Private -AllowInboundRules True"
    assert read({"mine": rule("Allow")}, shield, category=0).clear


def test_an_outbound_default_and_a_profile_that_is_off():
    out = Need("out", NEED.peer, NEED.ports)
    strict = read(keys={rf"{LOCAL}\PublicProfile": {"DefaultOutboundAction": 1}}, need=out)
    assert (
        "Outbound -Action Allow -Protocol TCP -RemotePort"
        in propose([strict], "windows").commands[0]
    )
    assert read(keys={rf"{LOCAL}\PublicProfile": {"EnableFirewall": 0}}).walls == ()


@pytest.mark.parametrize(
    ("key", "values"),
    [
        ("FirewallRules", {"corp": rule("Block")}),
        ("PublicProfile", {"AllowLocalPolicyMerge": 0}),
        ("PublicProfile", {"DoNotAllowExceptions": 1}),
    ],
)
def test_a_policy_needs_its_administrator(key, values):
    reading = read({"mine": rule("Allow")}, {rf"{GROUP_POLICY}\{key}": values})
    assert reading.blockers
    fix = propose([reading], "windows")
    assert fix.commands == ()
    assert "Ask its administrator" in fix.summary


def test_an_unread_profile_matters_only_where_the_profiles_differ():
    assert read(category=None).blockers
    assert read({"mine": rule("Allow")}, category=None).clear
    [result] = read({"mine": rule("Allow", "Profile=Private")}, category=None).walls
    assert result.verdict == "unknown"


def test_another_product_is_named_only_while_it_is_on():
    reading = read(products={"Acme Security": 0x41000})
    assert not reading.blockers
    assert "In the settings of Acme Security, allow" in propose([reading], "windows").summary
    assert len(read(products={"Acme Security": 0x40000}).walls) == 1


def test_an_empty_registry_is_unknown_without_starting_powershell():
    store = defender_store.load(lambda key: {}, pytest.fail)
    reading = Reading(0, NEED, evaluate(NEED, ROUTE, PYTHON, store))
    assert [result.verdict for result in reading.walls] == ["unknown"]
    assert PYTHON in propose([reading], "windows").commands[0]


def test_apply_and_undo_prompt_once_each_and_check_the_registry(monkeypatch):
    rules = {**STOCK, PROMPT: rule("Block", f"App={PYTHON}")}
    before, prompts = dict(rules), []

    def execute(self, commands):
        prompts.append(commands)
        for command in commands:
            if command.startswith("New-"):
                rules[command.split()[2]] = rule("Allow")
            elif command.startswith("Remove-"):
                del rules[command.split()[2]]
            else:
                off = "Disable-" in command
                rules[PROMPT] = before[PROMPT].replace("TRUE", "FALSE" if off else "TRUE")

    monkeypatch.setattr(
        "unhang.core.systems.registry.machine_values",
        lambda key: rules if key == rf"{LOCAL}\FirewallRules" else {},
    )
    monkeypatch.setattr(defender_store, "_query", lambda period: WmiAnswer({"WLAN": 0}))
    monkeypatch.setattr(defender_store, "find_route", lambda need: ROUTE)
    monkeypatch.setitem(BY_SYSTEM, SYSTEM.name, BY_SYSTEM["windows"])
    readings = [read(rules)]
    monkeypatch.setattr(uac.Uac, "execute", lambda self, commands: None)
    with pytest.raises(UnhangError, match="had no effect"):
        change.apply(readings, graphical=True)
    assert not change.pending()

    monkeypatch.setattr(uac.Uac, "execute", execute)
    assert "disables the block rule" in change.apply(readings, graphical=True)
    assert "already has the rules" in change.apply(readings, graphical=True)
    assert len(change.undo(graphical=True)) == 2
    assert rules == before
    assert len(prompts) == 2
