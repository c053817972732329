import mmap
import random
import shutil

import pytest

from unhang.core.agent.relay.mirror import CHUNK, Folder, Mirror


class Sides:
    def __init__(self, top, **how):
        self.here, self.there = top / "here", top / "there"
        self.here.mkdir()
        self.there.mkdir()
        self.mirrors = [Mirror([Folder(str(f), **how)]) for f in (self.here, self.there)]

    def exchange(self):
        """Returns how many bytes crossed."""
        sent = 0
        for source, target in self.mirrors, self.mirrors[::-1]:
            for change, data in source.changes():
                target.apply(change, data)
                sent += len(data)
        return sent


def contents(top):
    return {p.relative_to(top): p.is_file() and p.read_bytes() for p in top.rglob("*")}


@pytest.mark.parametrize("seed", range(10))
def test_both_sides_stay_the_same_also_after_a_lost_link(tmp_path, seed):
    sides, dice = Sides(tmp_path), random.Random(seed)
    for _ in range(60):
        top = dice.choice([sides.here, sides.there])
        folder = top / dice.choice([".", top.name])
        folder.mkdir(exist_ok=True)
        file, data = folder / f"{top.name}{dice.randrange(3)}", dice.randbytes(dice.randrange(9000))
        how = dice.choice(["ab", "ab", "wb", "replace", "remove", "remove all"])
        if how == "remove all":
            shutil.rmtree(top / top.name, ignore_errors=True)
        elif how in ("replace", "remove"):
            file.unlink(missing_ok=True)
        if not how.startswith("remove"):
            with file.open("wb" if how == "replace" else how) as opened:
                opened.write(data)
            if dice.random() < 0.2:
                for mirror in sides.mirrors:
                    list(mirror.changes())
                    mirror.doubt()
        sides.exchange()
        assert contents(sides.here) == contents(sides.there)
        assert sides.exchange() == 0


def test_a_log_is_sent_once_and_stays_private_and_open(tmp_path):
    sides = Sides(tmp_path)
    (sides.here / "log").write_bytes(bytes(2 * CHUNK + 5))
    (sides.here / "log").chmod(0o600)
    sides.exchange()
    with (sides.there / "log").open("rb") as reader, (sides.here / "log").open("ab", 0) as writer:
        assert len(reader.read()) == 2 * CHUNK + 5
        writer.write(b"more")
        assert (sides.exchange(), reader.read()) == (4, b"more")
    assert (sides.there / "log").stat().st_mode & 0o777 == 0o600


def test_a_mapped_file_changes_under_its_reader(tmp_path):
    sides = Sides(tmp_path, mapped="record")
    (sides.here / "record").write_bytes(bytes(500_000))
    sides.exchange()
    with (sides.here / "record").open("r+b") as one, (sides.there / "record").open("r+b") as other:
        writer, reader = mmap.mmap(one.fileno(), 0), mmap.mmap(other.fileno(), 0)
        for word in b"one", b"two":
            writer[300_000:300_003] = word
            assert sides.exchange() < 10_000 and reader[300_000:300_003] == word


@pytest.mark.parametrize("path", ["../escaped", "a/../../escaped", "", "."])
def test_nothing_is_written_or_removed_outside_the_folder(tmp_path, path):
    sides = Sides(tmp_path)
    for kind in "file", "gone":
        change = {"kind": kind, "folder": 0, "path": path, "at": None, "size": 1, "mode": 0o600}
        sides.mirrors[0].apply(change, b"x")
        assert sorted(p.name for p in tmp_path.rglob("*")) == ["here", "there"]


def test_a_folder_of_the_users_is_not_sent_and_loses_nothing(tmp_path):
    sides = Sides(tmp_path)
    sides.mirrors[0] = Mirror([Folder(str(sides.here), theirs_only=True, but="launch.sh")])
    for file in sides.here / "launch.sh", sides.here / "private", sides.there / "request":
        file.write_text("one")
    sides.exchange()
    (sides.here / "request").write_text("stop")
    sides.exchange()
    assert sorted(contents(sides.there).values()) == [b"one", b"stop"]
    shutil.rmtree(sides.there)
    sides.exchange()
    assert len(contents(sides.here)) == 3
