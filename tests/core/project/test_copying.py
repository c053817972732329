import os
import shutil
import stat
import subprocess

import pytest

from tests.core.project.machines import Machines, contents, kept, write
from unhang.core.base.errors import UnhangError
from unhang.core.project import copying, files, receiving
from unhang.core.project.journal import Journal
from unhang.core.project.local import LocalProject

ODD_NAMES = [
    *("with space.txt", "-rf", "--delete", "#hash", ";semi", "données/模型.bin", "a[1]*?.txt"),
    *("it's", 'say "hi"', "back\\slash", "$(touch x)`y`", " edge ", "tab\there", "a:b", "{a,b}"),
    os.fsdecode(b"latin-\xe9.txt"),
]


def test_a_project_reaches_a_machine_that_has_none(machines, either_tool):
    project = {name: os.urandom(50) for name in ODD_NAMES} | {"train.py": b"", "d/empty": b""}
    write(machines.alpha, project | {"line\nbreak": b"x"})
    project |= {"line\nbreak": b"x"} if either_tool == "rsync" else {}
    (machines.alpha / "train.py").chmod(0o755)
    (machines.alpha / "checkpoints").mkdir(0o700)
    assert machines.align(copy=True).findings == ()
    assert contents(machines.beta) == project
    assert (machines.beta / "checkpoints").stat().st_mode == stat.S_IFDIR | 0o700
    ours, theirs = ((folder / "train.py").stat() for folder in machines.folders)
    assert (ours.st_mode, ours.st_mtime_ns) == (theirs.st_mode, theirs.st_mtime_ns)
    assert os.listdir(machines.beta / ".unhang") == [".gitignore"]


@pytest.mark.parametrize("greeting", [r"Welcome!\n\n", "no line end", r"\033[31m\0\377"])
def test_a_login_that_prints_something_stops_no_copy(machines, monkeypatch, greeting):
    monkeypatch.setenv("GREETING", greeting)
    write(machines.alpha, {"train.py": "1", "data.bin": os.urandom(3_000_000)})
    assert machines.align(copy=True).findings == ()
    assert contents(machines.beta) == contents(machines.alpha)


def test_environments_credentials_caches_and_logs_stay(machines):
    stay = [".env", "conf/.netrc", "id_ed25519", "server.pem", ".git/config", "wandb/run/x"]
    stay += ["myenv/pyvenv.cfg", "myenv/lib/x.py", "a/__pycache__/x.pyc", "train.log"]
    stay += ["results/runs/20260101-120000/alpha.request"]
    go = ["train.py", "secrets.py", "tokenizer.json", ".gitignore", "data/ignored.bin"]
    write(machines.alpha, dict.fromkeys([*stay, *go], b"x"))
    (machines.alpha / "harmless").symlink_to(machines.alpha / ".env")
    machines.align(copy=True)
    assert sorted(contents(machines.beta)) == sorted(go)


def test_it_asks_once_and_remembers_either_answer(machines):
    write(machines.alpha, {"train.py": "", "data/train.bin": bytes(3_000_000)})
    (refusal,) = machines.align().findings
    assert f"no folder {machines.beta} on beta. It needs 3 MB" in refusal.summary
    assert not machines.beta.exists()
    assert not machines.align(answer=False).may_start
    assert not machines.align(answer=True).may_start
    assert len(machines.questions) == 2
    assert "lacks 2 files, 3 MB, from alpha: data/train.bin (3 MB) and" in machines.questions[0]
    assert machines.align(copy=True).may_start
    write(machines.alpha, {"train.py": "1"})
    assert machines.align().may_start and len(machines.questions) == 2
    assert contents(machines.beta) == contents(machines.alpha)


def test_a_folder_outside_the_project_needs_its_own_yes(machines):
    write(machines.alpha, {"train.py": "", "../data/a.bin": "a"})
    machines.align(answer=True)
    machines.command += ["--data", "../data"]
    machines.align(answer=False)
    assert not (machines.beta / "../data").exists() and "/../data" in machines.questions[1]
    machines.align(copy=True)
    assert contents(machines.beta.parent / "data") == {"a.bin": b"a"}


def test_only_what_was_changed_there_is_kept_and_nothing_is_deleted(machines):
    write(machines.alpha, {"train.py": "1", "model.py": "1", "notes.txt": "1", "old.py": "1"})
    write(machines.beta, {"model.py": "theirs", "own.txt": "theirs"})
    machines.align(copy=True)
    write(machines.alpha, {"train.py": "2", "notes.txt": None, "old.py": None})
    machines.align()
    assert kept(machines.beta) == {"model.py": b"theirs", "old.py": b"1"}
    assert contents(machines.beta) == contents(machines.alpha) | {
        "notes.txt": b"1",
        "own.txt": b"theirs",
    }
    assert "own.txt" not in contents(machines.alpha)


def test_a_file_and_a_folder_can_change_places(machines):
    write(machines.alpha, {"train.py": "", "a": "file", "b/inside": "inside"})
    write(machines.beta, {"a/inside": "theirs", "b": "theirs"})
    machines.align(copy=True)
    assert contents(machines.beta) == contents(machines.alpha)
    assert kept(machines.beta) == {"a/inside": b"theirs", "b": b"theirs"}


def test_links(machines, tmp_path):
    alpha, beta = machines.folders
    write(alpha, {"train.py": "", "out/step-2/w": "2", "out/step-1/w": "1", "logs/a.txt": "a"})
    write(tmp_path / "disk", {"big/a.bin": "a"})
    links = {"out/latest": alpha / "out/step-2", "best": "out/step-1/w", "data": tmp_path / "disk"}
    for name, target in (links | {"loop": ".", "up": "..", "broken": "nowhere"}).items():
        (alpha / name).symlink_to(target)
    (tmp_path / "elsewhere").mkdir()
    beta.mkdir(parents=True)
    (beta / "logs").symlink_to(tmp_path / "elsewhere")
    assert machines.align(copy=True).findings == ()
    assert (os.readlink(beta / "out/latest"), os.readlink(beta / "best")) == (
        "step-2",
        links["best"],
    )
    assert not (beta / "data").is_symlink() and (beta / "data/big/a.bin").read_text() == "a"
    assert not os.listdir(tmp_path / "elsewhere") and not (beta / "up").exists()
    machines.told.clear()
    machines.align()
    assert machines.told == [
        "beta lacks the version here of logs/a.txt. "
        "That is reported if the job is seen to read it there."
    ]


def test_a_cut_copy_shows_nothing_and_goes_on(machines, either_tool, monkeypatch):
    content = os.urandom(300_000)
    write(machines.alpha, {"train.py": "new", "big.bin": content, "other.bin": content})
    write(machines.beta, {"train.py": "old"})
    real, batches = copying.transfer, []

    async def cut(route, batch, **how):
        batches.append(dict(batch.arrived))
        await real(route, batch, **how)
        if len(batches) == 1:
            os.truncate(f"{batch.there}/big.bin", 100_000)
            with open(f"{batch.there}/other.bin", "wb") as file:
                file.write(b"the start of an earlier version")
            raise UnhangError("Connection closed.")

    monkeypatch.setattr(copying, "transfer", cut)
    with pytest.raises(UnhangError, match=r"Copying to beta stopped.*Connection closed"):
        machines.align(copy=True)
    assert contents(machines.beta) == {"train.py": b"old"}
    machines.align()
    assert contents(machines.beta) == contents(machines.alpha)
    assert batches[1:] == [{"big.bin": 100_000, "other.bin": 31}, {"other.bin": 0}]


def test_a_file_that_keeps_changing_is_left_and_the_job_starts(machines, monkeypatch):
    write(machines.alpha, {"train.py": "1", "output.txt": "1"})
    real = copying.Copier._damaged

    async def grown(self, changes, source):
        (staged,) = machines.beta.glob(".unhang/*/output.txt")
        staged.write_text("12")
        return await real(self, changes, source)

    monkeypatch.setattr(copying.Copier, "_damaged", grown)
    assert machines.align(copy=True).may_start
    assert contents(machines.beta) == {"train.py": b"1"}
    assert machines.told[-2].startswith("output.txt could not be copied.")


@pytest.mark.parametrize(
    "word", ["/tmp", "/usr/bin/env", "/etc/hosts", "/var/log", "/", "~/", ".."]
)
def test_the_system_is_no_part_of_a_job_even_if_an_argument_names_it(machines, word):
    project = LocalProject(machines.alpha, ["train.py", word], None, {})
    assert project.description.needs.places == (".",)


def test_free_space_is_checked_first(machines, monkeypatch):
    write(machines.alpha, {"train.py": "", "big.bin": bytes(5_000_000)})
    usage = shutil.disk_usage(".")._replace(free=2_000_000)
    monkeypatch.setattr(receiving.shutil, "disk_usage", lambda _: usage)
    with pytest.raises(UnhangError, match=r"needs 6.05 MB in .* only 2 MB is free"):
        machines.align(copy=True)
    assert contents(machines.beta) == {}


def test_the_models_that_the_job_names_come_from_the_cache(machines):
    hubs = [folder.parent / "hf/hub" for folder in machines.folders]
    for model in ("models--org--used", "models--org--other", "datasets--corpus"):
        write(hubs[0] / model, {"blobs/abc": model, "refs/main": "1", "../../token": "hf_x"})
        (hubs[0] / model / "snapshots/1").mkdir(parents=True)
        (hubs[0] / model / "snapshots/1/weights").symlink_to("../../blobs/abc")
    write(machines.alpha, {"train.py": "load('org/used')", "c.yaml": "data: corpus"})
    machines.command.append("--config=c.yaml")
    machines.align(copy=True)
    assert sorted(os.listdir(hubs[1])) == ["datasets--corpus", "models--org--used"]
    assert os.listdir(hubs[1].parent) == ["hub"]
    weights = hubs[1] / "models--org--used/snapshots/1/weights"
    assert weights.is_symlink() and weights.read_text() == "models--org--used"


def test_the_printed_command_cures_it(machines):
    write(machines.alpha, {"train.py": "import lib.a", "lib/a.py": "1", "it's a.yaml": "1"})
    write(machines.beta, {"train.py": "import lib.b"})
    machines.command.append("it's a.yaml")
    (finding,) = machines.align(ssh=False, copy=True).findings
    assert "--copy" not in finding.fix.summary and len(finding.evidence) == 3
    subprocess.run(*finding.fix.commands, shell=True, check=True)
    assert machines.align(ssh=False).findings == ()


def test_the_printed_command_makes_the_folder_and_takes_no_credentials(machines):
    secrets = dict.fromkeys([".netrc", "id_rsa", "conf/secrets.yaml", "env/pyvenv.cfg"], "x")
    write(machines.alpha, {"train.py": "", "conf/a.yaml": "1", **secrets})
    shutil.rmtree(machines.beta.parent, ignore_errors=True)
    (finding,) = machines.align(copy=False).findings
    subprocess.run(*finding.fix.commands, shell=True, check=True)
    assert sorted(contents(machines.beta)) == ["conf/a.yaml", "train.py"]


def test_an_unchanged_file_is_not_read_again(machines, monkeypatch):
    machines.write({"train.py": "", "a.bin": "aaa", "b.bin": "bbb"})
    machines.align()
    before = (machines.beta / "b.bin").stat()
    write(machines.beta, {"b.bin": "BBB"})
    os.utime(machines.beta / "b.bin", ns=(before.st_atime_ns, before.st_mtime_ns))
    real, read = files.digest_of, []
    monkeypatch.setattr(files, "digest_of", lambda path: read.append(path) or real(path))
    machines.command.append("b.bin")
    assert not machines.align().may_start
    assert read == [str(machines.beta / "b.bin")]


def test_a_home_folder_is_no_project(machines, monkeypatch):
    monkeypatch.setenv("HOME", str(machines.alpha))
    write(machines.alpha, {"train.py": "import model", "model.py": "", "letters/a.txt": ""})
    machines.align(copy=True)
    assert sorted(contents(machines.beta)) == ["model.py", "train.py"]


def test_too_many_files_are_reported_and_the_code_still_counts(machines, monkeypatch):
    monkeypatch.setattr(files, "MAX_FILES", 5)
    machines.write({f"data/{n}": "" for n in range(9)})
    write(machines.alpha, {"train.py": ""})
    alignment = machines.align()
    assert "train.py is on alpha, and not on beta" in alignment.findings[0].summary
    assert "over" in alignment.checks[0].reason and alignment.checks[0].state == "not-checked"


def test_a_shard_goes_from_one_machine_to_all(tmp_path, either_tool):
    machines = Machines(tmp_path, 3)
    script = """
        import os
        step()
        os.makedirs("out", exist_ok=True)
        open(f"out/shard [{os.environ['RANK']}]", "w").write(os.environ["RANK"])
    """
    write(machines.alpha, {"train.py": script})
    assert machines.run(copy=True) == ()
    machines.align()
    shards = {f"shard [{n}]": str(n).encode() for n in range(3)}
    assert [contents(folder / "out") for folder in machines.folders] == [shards] * 3


def test_nothing_is_replaced_under_a_running_job(machines):
    write(machines.alpha, {"train.py": "1"})
    machines.align(copy=True)
    (journal,) = Journal.all_in(machines.projects[1].memory.folder)
    journal.mark(over=False)
    write(machines.alpha, {"new.py": ""})
    assert machines.align().may_start
    write(machines.alpha, {"train.py": "2"})
    with pytest.raises(UnhangError, match=r"still running .* on beta, .* change train.py under"):
        machines.align()
    assert contents(machines.beta) == {"train.py": b"1", "new.py": b""}
    journal.mark(over=True)
    assert machines.align().may_start and contents(machines.beta) == contents(machines.alpha)
