"""The real library's RAS service, with ranks on two hosts that stay at the end of its bootstrap."""

import pytest

from tests.lab import nccl
from tests.lab.hosts import PYTHON
from tests.lab.stand_in import _SITE

JOB = """
import os, sys, threading, time
import torch, torch.distributed as dist
sys.path.append(sys.argv[2])
from libnccl_without_gpu import Library
dist.init_process_group("gloo")
library, rank = Library(sys.argv[1], serves_ras=True), dist.get_rank()
unique = [library.unique_id()]
dist.broadcast_object_list(unique)
threading.Thread(target=library.bootstrap, args=(unique[0], rank, 2, 0)).start()
library.bootstrapped.wait()
print("ready", flush=True)
time.sleep(999)
"""


@pytest.mark.long
def test_inspect_and_watch_name_a_stopped_rank_on_the_other_machine(lab):
    alpha, beta = lab.pair()
    for host in alpha, beta:
        (host.home / "job.py").write_text(JOB)
    command = (PYTHON, "job.py", nccl.library(nccl.CURRENT), _SITE)
    watched, other = alpha.unhang("watch", "--stall", 2, "--", *command), beta.start(*command)
    watched.expect("ready"), other.expect("ready")
    assert alpha.unhang("inspect", "--json").wait().report["findings"] == []
    other.process.suspend()
    [finding] = alpha.unhang("inspect", "--json").wait().report["findings"]
    assert finding["code"] == "rank-unresponsive"
    assert "on 192.168.77.20 (rank 1)" in finding["summary"]
    watched.expect("NCCL gets no answer from")
