import pytest

from unhang.core.agent.commands import script_arguments, server_in
from unhang.core.agent.plan import Node, Plan
from unhang.core.agent.server_line import server_line


def line(text, me, master="10.0.0.1", machines=2):
    nodes = [Node(name, f"10.0.0.{n}", "eth0", 2) for n, name in enumerate("ab"[:machines], 1)]
    plan, words = (
        Plan("key", "nccl", False, nodes, "launch.sh", me, "python", master, 29500),
        text.split(),
    )
    engine, start = server_in(words)
    return server_line(engine, words, start, plan)


def added(text, me, **options):
    return " ".join(line(text, me, **options).words).removeprefix(text).strip()


def test_each_machine_gets_its_own_flags():
    where = "--master-addr 10.0.0.1 --master-port 29500"
    assert added("vllm serve m -tp 4", 0) == f"--nnodes 2 --node-rank 0 {where}"
    assert added("uv run vllm serve m -pp=4", 1) == f"--nnodes 2 --node-rank 1 {where} --headless"


@pytest.mark.parametrize("command", ["sglang serve", "python3 -m sglang.launch_server"])
def test_sglang_has_no_headless_flag(command):
    assert added(f"{command} --model-path m", 1, master="fd00::1") == (
        "--nnodes 2 --node-rank 1 --dist-init-addr [fd00::1]:29500 --tp-size 4"
    )
    assert script_arguments(command.split()) == ["--once", *command.split()]


def test_one_machine_needs_nothing():
    assert added("vllm serve m", 0, machines=1) == ""


def test_the_users_flags_win_and_a_conflict_is_named():
    made = line("vllm serve m --master_port=1234 --nnodes 2 --tensor_parallel_size 4", 0)
    assert made.words[-4:] == ["--node-rank", "0", "--master-addr", "10.0.0.1"]
    (conflict,) = made.conflicts
    assert "--master-port 1234" in conflict and "29500" in conflict
    assert "--headless" in line("vllm serve m --headless", 0).conflicts[0]


def test_a_file_of_options_counts_as_the_users_flags(tmp_path):
    (file := tmp_path / "serve.yaml").write_text("port: 9000\r\npipeline-parallel-size: '4'\r\n")
    made = line(f"vllm serve m --config {file}", 0)
    assert made.given("--port") == "9000" and "--tensor-parallel-size" not in made.words


@pytest.mark.parametrize(
    "text", ["vllm bench serve", "python train.py vllm serve", "torchrun a.py"]
)
def test_other_commands_are_no_servers(text):
    assert server_in(text.split()) is None
