import io
import subprocess
import sys

import pytest
import yaml
from dotenv import dotenv_values

from tests.core.launch import examples
from tests.core.launch.awkward import PIECES
from tests.lab.shells import powershell
from unhang.core.launch.launchers import render_launchers
from unhang.core.model.plan import Setting


def test_every_file_starts_with_how_to_use_it():
    files = render_launchers(examples.pair())
    assert len(files) == 12
    for name, content in files.items():
        assert name in content.decode().split("\n\n")[0]


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        (("../Alpha", "lab.beta"), {"alpha.env", "lab-beta.env"}),
        (("PC", "pc"), {"node0.env", "node1.env"}),
        (("nul", "b"), {"node0.env", "node1.env"}),
        (("漢", "b"), {"node0.env", "node1.env"}),
    ],
)
def test_file_names_are_safe_and_distinct(labels, names):
    plan = examples.plan(examples.node(labels[0], "10.0.0.1"), examples.node(labels[1], "10.0.0.2"))
    assert {name for name in render_launchers(plan) if name.endswith(".env")} == names


def test_hostile_names_and_reasons_stay_comments():
    text = "".join(PIECES) + "\nINJECTED=1\ninjected: 1\n"
    nodes = [
        examples.node(text, address, procs=procs, settings=[Setting("NCCL_NET", None, text)])
        for address, procs in [("fd00::1", 2), ("fd00::2", 1)]
    ]
    files = render_launchers(examples.plan(*nodes, backend="nccl"))
    config = yaml.safe_load(files["node1-accelerate.yaml"])
    assert "injected" not in config
    assert (config["main_process_ip"], config["machine_rank"]) == ("fd00::1", 1)
    assert b"ACCELERATE_USE_CPU" not in files["node1-accelerate.sh"]
    variables = dotenv_values(stream=io.StringIO(files["node1.env"].decode()))
    assert not variables.keys() & {"INJECTED", "NCCL_NET"}
    assert (variables["RANK"], variables["WORLD_SIZE"]) == ("2", "3")
    if sys.platform != "win32":
        source = files["node1-spawn.sh"] + b"echo $FIRST_RANK$INJECTED"
        done = subprocess.run(["sh"], input=source, capture_output=True)
        assert (done.stdout, done.stderr) == (b"2\n", b"")


def test_the_windows_variables_load_in_powershell(tmp_path):
    files = render_launchers(examples.pair(system="windows", interface="Bob's LAN"))
    (tmp_path / "a.ps1").write_bytes(files["beta-lightning.ps1"])
    line = "$env:RANK = 7; . ./a.ps1; $env:NODE_RANK + $env:RANK + $env:GLOO_SOCKET_IFNAME"
    run = [powershell(), "-NoProfile", "-ExecutionPolicy", "Bypass", "-c", line]
    assert subprocess.check_output(run, cwd=tmp_path, text=True) == "1Bob's LAN\n"
