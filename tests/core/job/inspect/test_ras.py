"""The texts follow the formats in NCCL's source. tests/lab/test_ras.py asks the real service."""

import os
import socket
import threading

import pytest

from unhang.core.job.inspect import ras
from unhang.core.job.rules.judge import judge
from unhang.core.job.rules.reporting import report_on
from unhang.core.model.job import Entry, Job, MachineSnapshot, Member, NcclRank

WHERE = "GPU 0 managed by process {} on node 10.0.0.{}".format
PAIR = f"""Warnings
========

#0-0 (27a079b828ff1a75) MISMATCH
  Communicator ranks have different AllReduce operation counts
  Rank 0 has launched up to operation 8 -- {WHERE(70, 1)}
  Rank 1 has launched up to operation 7 -- {WHERE(71, 2)}
"""
MANY = f"""#0-0 (27a079b828ff1a75) MISMATCH
  Communicator ranks have different status
  6 ranks have status RUNNING
  Rank 5 -- {WHERE(75, 2)}
  Communicator ranks have different collective operation counts
  6 ranks have launched up to operation 1
  2 ranks have not launched any operations
  Rank 2 -- {WHERE(72, 1)}
  Rank 7 -- {WHERE(77, 2)}
"""
DEAD = """Errors
======

DEAD
  1 job process is considered dead (unreachable via the RAS network)
  Process 71 on node 10.0.0.2 managing GPU 0
"""
BEHIND = NcclRank("behind", 71, "10.0.0.2", 1, "7 of 8 AllReduce calls")


def test_who_is_behind_or_dead():
    assert list(ras.read_status(PAIR)) == [BEHIND]
    assert [rank.rank for rank in ras.read_status(MANY)] == [2, 7]
    assert list(ras.read_status(DEAD)) == [NcclRank("dead", 71, "10.0.0.2")]


@pytest.mark.parametrize("moves", [False, True])
def test_counts_matter_only_if_they_stay_the_same(monkeypatch, moves):
    def serve():
        for answer in PAIR, PAIR.replace("operation 8", "operation 9") if moves else PAIR:
            with server.accept()[0] as client:
                client.recv(100)
                client.sendall(answer.encode())

    with socket.create_server(("127.0.0.1", 0)) as server:
        monkeypatch.setattr(ras, "USUAL_PORT", server.getsockname()[1])
        monkeypatch.setattr(ras, "STILL_SECONDS", 0)
        threading.Thread(target=serve, daemon=True).start()
        told = ras.ask_ras([Member(pid=os.getpid()), Member(pid=os.getppid())])
    assert told == {os.getpid(): () if moves else (BEHIND,)}


def test_a_rank_on_a_machine_that_is_not_watched_is_named():
    member = Member(pid=70, rank=0, world_size=2, port=1, stage="ready", nccl_says=(BEHIND,))
    [finding] = judge(Job((MachineSnapshot(name="alpha", members=(member,)),), stall=0))
    assert finding.code == "rank-slow" and "process 71 on 10.0.0.2 (rank 1)" in finding.summary


@pytest.mark.parametrize(("backend", "blind"), [("nccl", True), ("gloo", False)])
def test_without_a_recorder_waits_on_a_gpu_are_said_to_be_unseen(backend, blind):
    call = Entry(0, "all_reduce", "call", "world", 1, (), "", "train.py:9", 1.0, 1.1)
    member = Member(pid=70, rank=0, world_size=1, backend=backend, stage="ready", calls=(call,))
    job = Job((MachineSnapshot(name="alpha", now=60, members=(member,)),), stall=30)
    told = report_on(job, "watch", ())
    assert ("not seen" in told.summary, bool(told.checks)) == (blind, blind)
