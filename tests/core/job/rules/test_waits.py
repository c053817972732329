"""The graph of who waits for whom, on written evidence."""

import pytest
from msgspec.structs import replace

from tests.core.job.rules.test_rules import ready
from unhang.core.job.rules.judge import is_blocked, judge
from unhang.core.model.job import Entry, Job, Loader, MachineSnapshot, Member
from unhang.core.recorder.places import place_in


def job(*members, now=100.0, **fields):
    return Job((MachineSnapshot(name="alpha", now=now, members=members, **fields),), stall=30.0)


def only(*members, **fields):
    (finding,) = judge(job(*members, **fields))
    return finding


def recorded(rank, *calls, waits=False, backend="gloo", timeout=600.0, **fields):
    """A rank whose flight recorder holds these calls, each as "NAME LINE" or "NAME LINE BYTES"."""
    entries = []
    for turn, (name, line, *size) in enumerate(map(str.split, calls), 1):
        left = None if waits and turn == len(calls) else 2.0
        entry = Entry(turn, name, "async", f"{backend} world", turn, (), "", f"a.py:{line}", 2.0)
        entries.append(replace(entry, detail="".join(size), left=left, timeout=timeout))
    return ready(rank, collectives=tuple(entries), collectives_current=True, **fields)


def message(name, sender, receiver, tag=0):
    ranks = () if sender == "any" else (sender, receiver)
    stream = f"world {sender}>{receiver}"
    return Entry(0, name, "call", stream, 1, ranks, "", f"a.py:{len(name)}", 2.0, tag=tag)


BARRIER = Entry(0, "barrier", "call", "world", 1, (), "", "a.py:20", 2.0)
SPINS = {"backend": "nccl", "busy": True, "computes": True, "still_seconds": 90.0}


def test_different_tags_are_found_behind_a_third_rank():
    ranks = [message("send", 0, 1, tag=1), message("recv", 0, 1, tag=2), BARRIER]
    found = only(*(ready(rank, call, world_size=3) for rank, call in enumerate(ranks)))
    assert found.summary.startswith("The send has tag 1, and the receive has tag 2")


@pytest.mark.parametrize("odd", [0, 1])
def test_of_two_tags_the_one_that_never_worked_is_blamed(odd):
    calls = [message("isend", 0, 1, tag=1), message("recv", 0, 1, tag=2)]
    calls[1 - odd] = replace(calls[1 - odd], turn=5)
    assert only(ready(0, calls[0]), ready(1, calls[1])).location == calls[odd].location


def test_a_receive_from_anyone_needs_only_one_rank_that_can_send():
    receiver = ready(0, message("recv", "any", 0), world_size=3)
    waiter, third = ready(1, BARRIER, world_size=3), ready(2, world_size=3, busy=True)
    assert only(receiver, waiter, third).code == "rank-slow"
    assert only(receiver, waiter, replace(third, calls=(BARRIER,))).code == "collective-mismatch"
    assert only(receiver, replace(waiter, calls=(), ending="left"), third).code == "rank-slow"


def test_a_send_to_a_rank_that_receives_from_anyone_is_no_deadlock():
    ranks = ready(0, message("recv", "any", 0)), ready(1, message("send", 1, 0))
    assert only(*ranks, traffic=True).severity == "warning"


@pytest.mark.parametrize(
    ("ours", "theirs", "line"),
    [
        (["all_reduce 5", "all_gather 9"], ["all_reduce 5", "all_reduce 5"], 9),
        (["all_gather 3"], ["barrier 4"], 3),
        (["reduce 7", "gather 5", "reduce 7"], ["reduce 7", "gather 5", "barrier 9"], 7),
        (["barrier 3", "barrier 7", "all_reduce 8"], ["barrier 7", "all_reduce 8"], 3),
    ],
    ids=["in a loop", "in a row", "in the last step", "answered by the next"],
)
def test_the_line_that_not_every_rank_ran_is_blamed(ours, theirs, line):
    for first, second in (ours, theirs), (theirs, ours):
        found = only(recorded(0, *first, waits=True), recorded(1, *second, waits=True))
        assert (found.code, found.location) == ("collective-mismatch", f"a.py:{line}")


def test_a_gather_of_different_sizes():
    found = only(recorded(0, "all_gather 3 16"), recorded(1, "all_gather 3 20"))
    assert "gather tensors of different sizes" in found.summary and "Pad" in found.fix.summary


def test_different_numbers_of_batches_count_only_inside_their_loop():
    def ranks(last):
        yield recorded(0, "all_reduce 6", last, waits=True, loaders=(Loader("a.py:5", 1, 2),))
        yield recorded(
            1, "all_reduce 6", "barrier 9", waits=True, loaders=(Loader("a.py:5", 1, 1),)
        )

    found = only(*ranks("all_reduce 6"))
    assert (found.location, "2 for rank 0 and 1 for rank 1" in found.summary) == ("a.py:5", True)
    assert only(*ranks("all_gather 8")).location == "a.py:8"


def test_a_dead_link_under_nccl_is_an_error_although_the_ranks_spin():
    ranks = [recorded(rank, "all_reduce 6", waits=True, **SPINS) for rank in (0, 1)]
    assert (only(*ranks).severity, is_blocked(job(*ranks))) == ("error", True)
    assert judge(job(*(replace(m, still_seconds=0.0) for m in ranks))) == ()


def test_a_rank_that_works_is_warned_of_before_the_timeout_and_blamed_after_it():
    waiter = recorded(0, "barrier 9", waits=True, timeout=20.0)
    worker = recorded(1, busy=True, place="a.py:7 (in datasets's map)")
    assert judge(job(waiter, worker, now=11.0)) == ()
    warning = only(waiter, worker, now=13.0)
    assert (warning.code, "timeout of 20 s" in warning.summary) == ("rank-slow", True)
    aborted = replace(waiter, ending="vanished", ended=22.0)
    found = only(aborted, replace(worker, ending="vanished", ended=22.0), status=1)
    assert (found.code, found.location) == ("timeout-too-short", "a.py:7")
    assert "(in datasets's map), 21 s after its last call" in found.summary
    died_before = replace(worker, ending="vanished", ended=3.0)
    assert only(aborted, died_before, status=1).code != "timeout-too-short"


def test_ranks_that_leave_through_os_exit_after_a_wait_have_not_failed():
    gone = {"ending": "vanished", "ended": 50.0}
    ranks = recorded(0, "barrier 9", waits=True, **gone), recorded(1, **gone)
    assert judge(job(*ranks, status=0)) == ()


def test_ranks_that_all_stand_still_are_shown_with_their_places():
    ranks = [ready(rank, place=f"a.py:{rank + 3}", still_seconds=40.0) for rank in (0, 1)]
    found = only(*ranks)
    assert (found.severity, found.evidence[1]) == ("warning", "Rank 1 is at a.py:4.")
    assert judge(job(ranks[0], replace(ranks[1], computes=True))) == ()


def test_training_outside_the_planned_world():
    alone = Member(pid=7, stage="before", launched={"WORLD_SIZE": "2"}, trains_alone="a.py:4")
    assert judge(job(alone, now=5.0)) == ()
    assert only(alone).severity == "warning"
    found = only(replace(alone, ending="vanished", ended=4.0), now=5.0, status=0)
    assert (found.code, found.severity, found.location) == ("separate-worlds", "error", "a.py:4")
    assert judge(job(alone, ready(0), ready(1))) == ()


SITE = "/env/lib/python3.11/site-packages"


@pytest.mark.parametrize(
    ("files", "place"),
    [
        (
            [f"{SITE}/torch/a.py:barrier", f"{SITE}/accelerate/a.py:wait", "/home/torch/a.py:main"],
            ("/home/torch/a.py:1", "accelerate's wait"),
        ),
        (
            [r"C:\Py\Lib\site-packages\torch\a.py:f", r"C:\Py\Lib\contextlib.py:g", r"C:\a.py:h"],
            (r"C:\a.py:1", "torch's f"),
        ),
        (
            [f"{SITE}/torch/a.py:barrier", f"{SITE}/mine/a.py:main", "/env/bin/mine:<module>"],
            (f"{SITE}/mine/a.py:1", "torch's barrier"),
        ),
    ],
)
def test_the_users_line_in_a_stack(files, place):
    frames = [(file, 1, name) for file, _, name in (text.rpartition(":") for text in files)]
    assert place_in(frames) == place


def test_a_final_barrier_that_answers_the_loops_is_traced_back():
    stayed = recorded(0, "barrier 5", "all_reduce 6", "barrier 5", "all_reduce 6", waits=True)
    broke_out = recorded(1, "barrier 5", "all_reduce 6", "barrier 9", ending="left", ended=3.0)
    assert only(stayed, broke_out).location == "a.py:5"
    # Two lines that have answered each other before are meant to.
    on_purpose = recorded(1, "barrier 4", "all_reduce 6", "barrier 4", ending="left", ended=3.0)
    assert only(stayed, on_purpose).location == "a.py:6"


def test_a_loop_with_different_numbers_of_batches_is_not_blamed_for_a_later_fault():
    def rank(number, last):
        loaders = (Loader("a.py:5", 1, 2 + number),)
        return recorded(number, "all_reduce 6", last, waits=True, loaders=loaders, world_size=3)

    found = only(rank(0, "all_gather 8"), rank(1, "barrier 9"), rank(2, "all_gather 8"))
    assert found.location == "a.py:8"


def test_a_deadlock_is_traced_back_to_a_barrier_that_another_line_answered():
    def rank(number, *barriers):
        member = recorded(number, *barriers)
        return replace(member, calls=(message("recv", 1 - number, number),))

    usual = ["barrier 3", "barrier 7", "barrier 3"]
    assert only(rank(0, *usual, "barrier 7"), rank(1, *usual, "barrier 3")).location == "a.py:7"
    meant = rank(0, "barrier 3", "barrier 3"), rank(1, "barrier 7", "barrier 7")
    assert "another line" not in only(*meant).summary


def test_a_loop_that_is_over_is_not_blamed_although_its_line_runs_again():
    def ranks(over):
        loader = Loader("a.py:5", 1, 2, over_after_init=over)
        yield recorded(0, "all_reduce 6", "all_reduce 6", waits=True, loaders=(loader,))
        shorter = replace(loader, batches=1)
        yield recorded(1, "all_reduce 6", "barrier 9", waits=True, loaders=(shorter,))

    assert only(*ranks(None)).location == "a.py:5"
    assert "batches" not in only(*ranks(1.5)).summary


def test_calls_after_a_ranks_own_error_are_its_symptom():
    def ranks(raised_at):
        error = {"ending": "raised", "ended": raised_at, "error": "KeyError: 'label'"}
        yield recorded(0, "all_reduce 6", waits=True)
        yield recorded(1, "barrier 9", error_location="a.py:4", **error)

    found = only(*ranks(1.5), status=1)
    assert (found.code, found.location) == ("script-error", "a.py:4")
    assert only(*ranks(2.5), status=1).code == "collective-mismatch"


def test_a_call_that_failed_for_want_of_a_rank_is_found_after_the_launcher_killed_the_rest():
    lost = {"ending": "raised", "ended": 4.0, "error": "RuntimeError: Connection closed by peer"}
    ranks = (
        recorded(0, "all_reduce 6", "all_gather 7", world_size=3, **lost),
        recorded(1, "all_reduce 6", world_size=3, ending="left", ended=3.0),
        recorded(2, world_size=3, ending="vanished", ended=4.0),
    )
    found = only(*ranks, status=1)
    assert found.summary.startswith("Rank 1 finished without the all_gather at a.py:7")


@pytest.mark.parametrize(
    ("before", "line"),
    [([3], 5), ([8, 6], 8), ([6], 5)],
    ids=["in a row", "at the end of a loop", "perhaps after the loop"],
)
def test_in_a_deadlock_the_call_that_the_other_rank_passed_over_is_blamed(before, line):
    def rank(number, name, at, group):
        done = [
            Entry(0, "all_reduce", "call", "world", turn, (), "", f"a.py:{n}", turn / 9, turn / 9)
            for turn, n in enumerate(before, 1)
        ]
        return ready(number, *done, Entry(0, name, "call", group, 1, (0, 1), "", f"a.py:{at}", 2.0))

    found = only(rank(0, "gather", 5, "low"), rank(1, "barrier", 8, "high"))
    assert found.location == f"a.py:{line}"


@pytest.mark.parametrize("got_further", [(), (1,), (1, 2)])
def test_the_skipped_group_is_blamed_however_far_its_members_got(got_further):
    def group(number, ranks, line, left=None):
        entry = Entry(
            number, "new_group", "span", f"new {ranks}", 1, ranks, "", f"a.py:{line}", 2.0
        )
        return replace(entry, tag=number, left=left)

    further = [group(1, (1, 2), 7, left=2.0), group(2, (0, 1, 2), 8)]
    others = (further if rank in got_further else [group(1, (1, 2), 7)] for rank in (1, 2))
    calls = [[group(1, (0, 1, 2), 8)], *others]
    found = only(*(ready(rank, *own, world_size=3) for rank, own in enumerate(calls)))
    assert found.summary.startswith("Rank 0 skipped the new_group at a.py:7")


def test_tensors_of_one_size_and_different_types():
    def rank(number, dtype):
        member = recorded(number, "all_reduce 3 16")
        return replace(member, collectives=(replace(member.collectives[0], dtype=dtype),))

    assert "of type Int" in only(rank(0, "Float"), rank(1, "Int")).summary
