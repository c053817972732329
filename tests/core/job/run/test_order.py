import pytest

from tests.core.launch import examples
from tests.released.files import LATEST
from unhang.core.base.errors import BadInput
from unhang.core.job.run import machines, order
from unhang.core.launch.scripts import render
from unhang.core.model.report import Report
from unhang.core.model.state import SshTarget
from unhang.core.reports.export import export


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["torchrun", "--node_rank=0", "train.py"], "Leave out --node_rank"),
        (["torchrun", "--standalone", "train.py"], "Leave out --standalone"),
        (["python train.py"], "Leave out the quotes"),
        (["python", "nowhere.py"], "no script nowhere.py"),
        (["--master", "192.168.77.99", "train.py"], "Put --master before the --"),
    ],
)
def test_mistakes_are_named_before_any_login(command, message):
    with pytest.raises(BadInput, match=message):
        order.refuse_mistakes(command)


def test_a_script_counts_only_with_the_report_of_its_own_checkup(tmp_path):
    plan = examples.pair()
    export(tmp_path, Report(command="host", plan=plan), render(plan))
    assert order.read_script(tmp_path / "launch.sh").plan == plan
    export(tmp_path, Report(command="host", plan=examples.pair((2, 2))), {})
    assert order.validated_script([tmp_path]) is None
    (tmp_path / "launch.sh").write_text("torchrun train.py\n")
    assert order.read_script(tmp_path / "launch.sh") is None


def test_only_the_plans_machines_are_taken_from_memory(monkeypatch):
    plan = examples.pair()
    known = [SshTarget("me@g", "gamma"), SshTarget("me@b", "beta")]
    monkeypatch.setattr(machines, "own_node", lambda plan: plan.nodes[0])
    monkeypatch.setattr(machines, "remembered_targets", lambda: known)
    assert machines.choose_remotes([], [], plan) == [machines.Remote("me@b")]
    known.pop()
    with pytest.raises(BadInput, match=r"this machine and beta\. Give --ssh"):
        machines.choose_remotes([], [], plan)


def test_the_script_of_the_last_release_still_goes_with_its_report():
    assert order.validated_script([LATEST / "exported"])
