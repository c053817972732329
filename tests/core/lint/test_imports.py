"""Which files are read, and how they are named. projects.txt has what is found in them."""

from pathlib import Path

import pytest

from unhang.core.lint import check, lint_files
from unhang.core.lint.source import project

HELPER = "import torch.distributed as dist\ndef meet():\n    dist.barrier()\n"
SCRIPT = """\
import torch.distributed as dist
from {} import meet
if dist.get_rank() == 0:
    meet()
"""


def make(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_names_both_files_as_the_user_would(tmp_path, monkeypatch):
    make(tmp_path, {"jobs/train.py": SCRIPT.format("lib.comm"), "lib/comm.py": HELPER})
    monkeypatch.chdir(tmp_path)
    report = lint_files([Path("jobs/train.py")])
    [finding] = report.errors
    assert finding.location == f"{Path('jobs/train.py')}:4"
    assert finding.summary.endswith(f"The call is on line 3 of {Path('lib/comm.py')}.")
    assert finding.evidence[-1] == f"{Path('lib/comm.py')}:3: dist.barrier()"
    assert report.summary.endswith("in 1 file and 1 imported file.")


@pytest.mark.parametrize(
    ("script", "helper", "module", "followed"),
    [
        ("work/train.py", "comm.py", "comm", False),
        ("work/jobs/train.py", "work/comm.py", "comm", True),
        ("work/train.py", "work/logging.py", "logging", False),
        ("site-packages/one/train.py", "site-packages/other/comm.py", "other.comm", False),
        ("site-packages/one/train.py", "site-packages/one/comm.py", "one.comm", True),
    ],
)
def test_stays_within_the_project(script, helper, module, followed, tmp_path):
    make(tmp_path, {"work/setup.py": "", script: SCRIPT.format(module), helper: HELPER})
    assert bool(lint_files([tmp_path / script]).findings) == followed


def test_an_import_that_cannot_be_read_is_reported(tmp_path):
    make(tmp_path, {"train.py": SCRIPT.format("comm"), "comm.py": HELPER + "print 1"})
    [finding] = lint_files([tmp_path / "train.py"]).findings
    assert (finding.code, finding.location) == ("not-checked", f"{tmp_path / 'comm.py'}:1")


def test_a_script_whose_imports_are_too_much_is_still_checked(tmp_path, monkeypatch):
    monkeypatch.setattr(check, "MAX_STEPS", 2000)
    script = SCRIPT.format("comm") + "    dist.all_reduce(x)\n"
    make(tmp_path, {"train.py": script, "comm.py": HELPER + "    step(1, 2)\n" * 500})
    mistake, note = lint_files([tmp_path / "train.py"]).findings
    assert (mistake.code, note.code, note.severity) == (
        "collective-mismatch",
        "not-checked",
        "info",
    )


def test_the_answer_does_not_depend_on_what_is_kept_in_memory(tmp_path, monkeypatch):
    make(
        tmp_path, {"a.py": SCRIPT.format("comm"), "b.py": SCRIPT.format("comm"), "comm.py": HELPER}
    )
    findings = lint_files([tmp_path]).findings
    for limit in "_KEPT_CHARACTERS", "_KEPT_OUTLINES", "_KEPT_ANSWERS":
        monkeypatch.setattr(project, limit, 0)
    assert lint_files([tmp_path]).findings == findings
    assert len(findings) == 2


@pytest.mark.parametrize(
    ("folder", "severity"), [("one", "warning"), ("scripts", "warning"), ("two", "info")]
)
def test_the_configuration_of_another_example_is_no_sign(folder, severity, tmp_path):
    saves = "import accelerate\nif accelerator.is_main_process:\n    accelerator.save_state()"
    files = {"setup.py": "", "one/train.py": saves, f"{folder}/other.py": ""}
    make(tmp_path, files | {f"{folder}/run.sh": "deepspeed train.py"})
    assert [f.severity for f in lint_files([tmp_path / "one"]).findings] == [severity]


def test_in_large_files_it_passes_over_only_what_does_not_lead_to_the_ranks(tmp_path, monkeypatch):
    monkeypatch.setattr(check, "MAX_STEPS", 10_000)
    base = (
        "import torch.distributed as dist\nclass Base:\n"
        "    def save(self): self.prepare(); self.write()\n"
        "    def write(self): dist.barrier()\n"
        "    def prepare(self):\n" + "        step(1, 2, 3, 4, 5, 6, 7, 8)\n" * 1000
    )
    job = (
        "import time\nfrom base import Base\njob = Base()\n"
        "while True:\n    if time.time() > 9:\n        break\n    job.save()\n"
    )
    make(tmp_path, {"train.py": job + "print()", "base.py": base})
    findings = lint_files([tmp_path / "train.py"]).findings
    [finding] = [one for one in findings if "train.py" in one.location]
    assert (finding.code, finding.location) == ("barrier-skipped", f"{tmp_path / 'train.py'}:5")
