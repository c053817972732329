import io
import time

from rich.console import Console

from unhang.app.terminal.findings import print_findings
from unhang.core.job.inspect.excerpts import read_excerpts, with_code
from unhang.core.model.findings import Finding, Fix
from unhang.core.model.job import Job, MachineSnapshot, Member

SOURCE = """\
net = DDP(Net())  # token=hf_abcdefghijklmnopqrstuvwxyz01234567
if rank == 0:
    save()
    dist.barrier()
dist.all_reduce(loss)
"""


def shown(tmp_path, fix="Make every rank reach it.", started=60):
    """Each machine has the project in a folder of its own."""
    snapshots = []
    for rank, name in enumerate(("alpha", "beta")):
        (project := tmp_path / name).mkdir()
        (project / "train.py").write_text(SOURCE)
        place = f"{project / 'train.py'}:{4 + rank} (in torch's barrier)"
        members = (Member(pid=1, machine=rank, rank=rank, world_size=2, place=place),)
        excerpts = read_excerpts(members, str(project), time.time() + started)
        snapshots.append(MachineSnapshot(name=name, members=members, excerpts=excerpts))
    at = f"{tmp_path / 'alpha/train.py'}:4"
    found = Finding("barrier-skipped", "error", "alpha", f"See {at}.", (), Fix(fix), 0, at)
    out = Console(file=io.StringIO(), width=200)
    print_findings(out, [with_code(found, Job(tuple(snapshots), 30))])
    return out.file.getvalue()


def test_each_ranks_place_is_shown_side_by_side_with_relative_paths(tmp_path):
    text = shown(tmp_path)
    (headings,) = (line for line in text.splitlines() if "rank 0 on alpha: train.py:4" in line)
    assert "rank 1 on beta: train.py:5" in headings and "> 5  dist.all_reduce(loss)" in text
    assert str(tmp_path) not in text and "hf_abc" not in text
    assert "`dist.barrier()` at train.py:4 is under `if rank == 0:`" in text


def test_the_fix_calls_the_model_as_the_job_does(tmp_path):
    assert "with net.join():" in shown(tmp_path, "Use `with model.join():`.")


def test_a_file_that_was_edited_during_the_run_is_not_shown(tmp_path):
    assert "dist.barrier" not in shown(tmp_path, started=-60)
