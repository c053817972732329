"""The rule for stopping: by itself, and then on real processes. It needs no root and no torch."""

import os
import signal
import sys
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.lab.hosts import wait_for
from unhang.core.agent import notes, stopping
from unhang.core.agent.processes import birth
from unhang.core.agent.run_files import RunFiles, State
from unhang.core.agent.stopping import Action, Ranks, Request, Stop
from unhang.core.agent.supervisor import Supervisor

WORKING, WAITING = Ranks(), Ranks(all_wait=True)
IN_INIT = Ranks(all_wait=True, have_worked=False)
TERM, GONE = Request(signal.SIGTERM), Request(gone=(1,))


def actions(*moments):
    """Each moment is a time, the ranks' state, and any requests."""
    stop, done = Stop(), []
    for now, ranks, *requests in moments:
        for request in requests:
            stop.take(request)
        if (action := stop.next_action(now, ranks)) is not Action.NOTHING:
            done.append((now, action.name))
    return done


def test_a_failure_elsewhere_never_stops_a_rank_that_works():
    assert actions((0, WORKING, GONE), (10**6, WORKING)) == []


def test_a_wait_is_ended_only_if_a_rank_is_gone_and_the_wait_lasts():
    assert actions((0, WAITING), (10**6, WAITING)) == []
    assert actions((0, WAITING, GONE), (2, WORKING), (4, WAITING), (6, WAITING)) == []
    assert actions((0, WAITING, GONE), (3, WAITING), (32, WAITING), (33, WAITING)) == [
        (3, "SIGNAL"),
        (33, "KILL"),
    ]


def test_a_second_request_and_a_failure_do_not_shorten_the_time_to_save():
    moments = (0, WORKING, TERM), (1, WORKING, TERM, GONE), (9, WAITING), (29, WAITING)
    assert actions(*moments, (30, WORKING)) == [(0, "SIGNAL"), (30, "KILL")]


@pytest.mark.parametrize(
    ("ranks", "more"), [(Ranks(allowed=90), Request()), (WORKING, Request(wait=90))]
)
def test_the_time_can_be_longer(ranks, more):
    assert actions((0, ranks, TERM), (20, ranks, more), (89, ranks), (90, ranks))[1:] == [
        (90, "KILL")
    ]


def test_ranks_that_have_never_left_init_get_less():
    assert actions((0, IN_INIT, TERM), (4, IN_INIT), (5, IN_INIT))[1:] == [(5, "KILL")]
    passing_through = (0, WORKING, TERM), (10, IN_INIT), (12, WORKING), (29, WORKING)
    assert actions(*passing_through) == [(0, "SIGNAL")]


requests = st.builds(
    Request,
    st.sampled_from([0, 2, 15]),
    st.floats(0, 99),
    st.just(False),
    st.sampled_from([(), (1,)]),
)


@given(st.lists(st.tuples(st.floats(0, 20), st.sampled_from([WORKING, WAITING]), requests)))
def test_whatever_is_asked_there_is_one_signal_and_then_time_to_save(steps):
    times = [sum(step[0] for step in steps[: n + 1]) for n in range(len(steps))]
    done = actions(*((now, *step[1:]) for now, step in zip(times, steps, strict=True)))
    assert [name for _, name in done[:1]] in ([], ["SIGNAL"])
    assert all(name == "KILL" and now >= done[0][0] + 30 for now, name in done[1:])


SAVES = """
import os, signal, subprocess, sys, time
got = []
signal.signal(signal.SIGTERM, lambda *_: got.append(1))
uploader = subprocess.Popen(["sleep", "60"], start_new_session=True)
open("pids", "w").write(f"{os.getpid()} {uploader.pid}")
while not (got and os.path.exists("saved")):
    time.sleep(0.01)
open("signals", "w").write(str(len(got)))
"""


@pytest.fixture
def job(tmp_path):
    """It runs behind a shell, which a signal ends at once."""
    if sys.platform != "linux":
        pytest.skip("needs Linux's signals")
    agent = Supervisor(State("alpha"), str(tmp_path))
    agent.files = RunFiles(str(tmp_path), "alpha")
    command = ["sh", "-c", '"$@"; exit', "sh", sys.executable, "-c", SAVES]
    agent.processes.start(command, os.environ, cwd=tmp_path)
    agent.thread = threading.Thread(target=agent.run)
    agent.thread.start()
    pids = wait_for(lambda: (tmp_path / "pids").exists() and (tmp_path / "pids").read_text())
    agent.rank, uploader = map(int, pids.split())
    yield agent
    agent.thread.join(30)
    assert not birth(agent.rank) and birth(uploader)
    os.kill(uploader, signal.SIGKILL)
    assert agent.state.ending == "stopped"


def test_a_stop_waits_for_the_save(job, tmp_path):
    job.files.ask(TERM)
    wait_for(lambda: not job.processes.running())
    job.on_signal(signal.SIGTERM)
    job.thread.join(0.3)
    assert job.thread.is_alive()
    (tmp_path / "saved").touch()
    job.thread.join(30)
    assert (tmp_path / "signals").read_text() == "1"


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's signals")
def test_what_a_rank_has_left_running_is_neither_awaited_nor_killed(tmp_path):
    agent = Supervisor(State("alpha"), str(tmp_path))
    line = "(trap '' TERM; touch ready; exec sleep 60) & echo $! > pid; wait"
    agent.processes.start(["sh", "-c", line], os.environ, cwd=tmp_path)
    agent.notes.add(notes.RANK, agent.processes.children[0].pid)
    wait_for((tmp_path / "ready").exists)
    agent.ask(TERM)
    assert agent.run() == 128 + signal.SIGTERM
    left = int((tmp_path / "pid").read_text())
    assert birth(left)
    os.kill(left, signal.SIGKILL)


def test_a_second_ctrl_c_ends_it_now(job):
    job.ask(TERM)
    wait_for(lambda: job.state.deadline)
    job.on_signal(signal.SIGINT)


def test_it_ends_when_the_time_is_up(job, monkeypatch):
    monkeypatch.setattr(stopping, "SAVE_SECONDS", 0.2)
    job.ask(TERM)
    job.thread.join(30)
    assert job.state.status == 128 + signal.SIGTERM
