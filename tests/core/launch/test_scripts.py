import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import example, given
from msgspec.structs import replace

from tests.conftest import cannot_run
from tests.core.launch import examples
from tests.core.launch.awkward import PIECES, runs, texts
from unhang.core.agent import as_is
from unhang.core.base.errors import BadInput
from unhang.core.launch import scripts
from unhang.core.launch.templates import MARK
from unhang.core.model.machine import Adapter, Address, Lookup, Machine
from unhang.core.model.plan import Setting

posix = pytest.mark.skipif(sys.platform == "win32", reason="there is no sh")


def run_sh(folder, plan, *arguments):
    (folder / "launch.sh").write_bytes(scripts.render(plan)["launch.sh"])
    return subprocess.run(scripts.command(folder / "launch.sh", arguments), capture_output=True)


def fake_python(path, source):
    path.write_text(f"#!/bin/sh\n{source}\n")
    path.chmod(0o755)
    return str(path)


def test_each_system_gets_its_files():
    assert list(scripts.render(examples.pair())) == [scripts.script_to_validate("linux")]
    cmd, ps1 = scripts.render(examples.pair(system="windows")).items()
    assert (cmd[0], ps1[0]) == (scripts.script_to_validate("windows"), "launch.ps1")
    assert cmd[1].startswith(b"@echo off ")
    assert ps1[1].startswith(b"\xef\xbb\xbf$")


@pytest.mark.parametrize("system", ["linux", "windows"])
def test_the_order_of_the_machines_changes_no_byte(system):
    plan = examples.pair(system=system)
    assert scripts.render(plan) == scripts.render(replace(plan, nodes=plan.nodes[::-1]))


@pytest.mark.parametrize("system", ["linux", "windows"])
def test_scripts_give_reasons_and_suit_python_38(system):
    for content in scripts.render(examples.pair(system=system)).values():
        text = content.decode().replace("\r\n", "\n")
        first_screen, helper = text.split(MARK)
        assert len(first_screen.splitlines()) <= 32
        assert "# Keeps gloo on the tested path." in first_screen
        assert "# MASTER_ADDR: The address that every machine reaches." in first_screen
        assert "torchrun --nnodes=2 --node_rank=1 --nproc_per_node=1 " in first_screen
        python = helper.replace("<<'PYTHON'", "\n#---").split("\n#---\n")[1]
        assert ast.parse(python.removesuffix("PYTHON\n"), feature_version=(3, 8)).body
        assert python.split("'''")[1::2] == list(as_is.sources().values())
        assert "\n'@" not in python and "\nPYTHON\n" not in python[:-8]


@pytest.mark.parametrize("address", ["192.168.77.10", "fd00::1", "127.0.0.1"])
def test_shellcheck_finds_nothing(address):
    if not shutil.which("shellcheck"):
        cannot_run("shellcheck is not installed")
    script = scripts.render(examples.plan(examples.node("alpha", address)))["launch.sh"]
    assert subprocess.run(["shellcheck", "-"], input=script, capture_output=True).stdout == b""


@posix
def test_no_arguments_prints_usage(tmp_path):
    done = run_sh(tmp_path, examples.pair())
    assert done.returncode == 2
    assert b"Usage:" in done.stderr
    assert run_sh(tmp_path, examples.pair(), "--help").returncode == 0


@posix
@runs(40)
@given(texts)
@example("".join(PIECES))
def test_hostile_text_stays_text_in_launch_sh(tmp_path, text):
    python = fake_python(tmp_path / "$(py) 'é'", 'printf "%s\\0" "$NCCL_NET" "$GLOO_SOCKET_IFNAME"')
    hostile = {"interface": text, "settings": [Setting("NCCL_NET", text, text)]}
    peer = fake_python(tmp_path / "peer", "echo the interpreter of the peer ran")
    plan = examples.plan(
        examples.node(text, "192.0.2.1", python=peer, **hostile),
        examples.node(text, "127.0.0.1", python=python, **hostile),
        reason=text,
    )
    done = run_sh(tmp_path, plan, "train.py")
    assert (done.stdout, done.stderr) == (os.fsencode(f"{text}\0{text}\0"), b"")


@pytest.mark.parametrize(
    ("node", "reason"),
    [
        (examples.node("a", "10.0.0.1", settings=[Setting("LD_PRELOAD", "x", "")]), "LD_PRELOAD"),
        (examples.node("a", "..."), "not an IP address"),
        (examples.node("a", "::ffff:127.0.0.1"), "not an IP address"),
        (examples.node("a", "10.0.0.1", system="windows", python='x" & calc'), "double quote"),
    ],
)
def test_a_plan_that_cannot_be_written_safely_is_refused(node, reason):
    with pytest.raises(BadInput, match=reason):
        scripts.render(examples.plan(node))


def test_a_plan_that_repeats_a_machine_number_is_refused():
    plan = examples.pair()
    with pytest.raises(BadInput, match="once each"):
        scripts.render(replace(plan, nodes=(plan.nodes[0],) * 2))


@pytest.mark.parametrize(
    ("address", "claimed"),
    [("10.0.0.1", True), ("fd00:0:0::01", True), ("127.0.0.9", True), ("10.0.0.11", False)],
)
def test_a_node_claims_the_machine_that_has_its_address(address, claimed):
    adapter = Adapter(
        "eth1", "wired", False, (Address("10.0.0.1", 8), Address("fd00::1", 64)), 1500
    )
    machine = Machine("a", "a", "linux", (adapter,), Lookup("a", ()), (1, 2), "python")
    assert scripts.claims(examples.plan(examples.node("a", address)).master, machine) == claimed


@pytest.mark.parametrize(
    ("folder", "argument", "reason"), [("%A%", "a", "variable"), ("a", "a" * 9000, "characters")]
)
def test_a_command_that_cmd_would_change_is_refused(folder, argument, reason):
    with pytest.raises(BadInput, match=reason):
        scripts.command(Path(folder, "launch.cmd"), [argument])
