"""What came after an error, where a log stops, and which causes the rest of it allows."""

import pytest

from unhang.core.job.explain import explain_files, explain_text
from unhang.core.logs import run
from unhang.core.logs.candidates import table
from unhang.core.logs.reader import PIECE, read_log
from unhang.core.model.catalogue import catalogue
from unhang.core.signatures import signatures
from unhang.core.signatures.known_faults import known_faults

from .test_across_ranks import C10D, PEER_GONE, STEPS, failed, nccl, traceback, watchdog


def by(process, text):
    return "".join(f"({process} pid=7) INFO 01-05 10:00:00 {line}\n" for line in text.splitlines())


def ranks_meet(address, version="2.27.5"):
    lines = f"world_size=2 rank=0 distributed_init_method=tcp://{address}:29501 backend=nccl\n"
    return by("Worker", f"{lines}vLLM is using nccl=={version}")


ONE, TWO = ranks_meet("127.0.0.1"), "nnodes=2\n" + ranks_meet("10.0.0.1")
ANSWER = 'INFO: 10.0.0.9:5 - "POST /v1/completions HTTP/1.1" {}\n'.format
READY = "INFO: Application startup complete.\n"
SERVING = TWO + READY + ANSWER(200)
REFUSAL = by("APIServer", traceback("ValueError: The prompt is too long", "/v/lib/chat.py"))
WAITS = by("EngineCore", "No available shared memory broadcast block found in 60 seconds.")
FINISHED = STEPS + "`Trainer.fit` stopped: `max_epochs=1` reached.\n"
DIED = by("EngineCore", "Worker proc VllmWorker-1 died unexpectedly, shutting down executor.")
CANCELLED = by("EngineCore", traceback("RuntimeError: cancelled", "/v/lib/queue.py"))
PLACING = "Waiting for creating a placement group of specs=[{'GPU': 1.0, 'node:10.0.0.1': 0.001}]\n"
AT_RAY = "Connecting to existing Ray cluster at address: {}:6379...\nConnected to Ray cluster.\n"
NO_MEMORY = "include/alloc.h:65 NCCL WARN Cuda failure 2 'out of memory'"
BAD_ARGUMENT = nccl("enqueue.cc:1 NCCL WARN Cuda failure 1 'invalid argument'") + failed(1)
REGISTER = nccl("x.cc:1 NCCL WARN Call to ibv_reg_mr failed with error Cannot allocate memory")
NO_FILE = "FileNotFoundError: [Errno 2] No such file or directory: 'data/index.npy'"
SIGNALLED = "W0101 {} api.py:753] Received 15 death signal, shutting down workers\n".format
LOST = traceback(PEER_GONE, C10D, rank=0)
IN_DOCKER = (
    nccl("NCCL INFO Bootstrap : Using eth0:172.17.0.3<0>") + "NCCL version 2.27.5+cuda12.8\n"
)
NO_STORE = "RendezvousConnectionError: The connection to the C10d store has failed.\n"

SURVIVED = {
    "a rejected request": SERVING + REFUSAL + ANSWER(400),
    "many rejected requests": SERVING + (REFUSAL + ANSWER(400)) * 300,
    "an error during the start": by("Worker", traceback("ImportError: no kernels")) + SERVING,
    "a worker that compiled": TWO + WAITS * 3 + READY,
    "an idle server": SERVING + by("APIServer", "Avg generation throughput: 0.0 tokens/s") * 4,
    "a server that was stopped": SERVING + "INFO: Shutting down\n" + DIED + CANCELLED,
    "an error at exit": FINISHED + traceback("OSError: busy", "/v/lib/util.py", "_run_finalizers"),
    "the store ends first": FINISHED + "[W] recvValue failed on SocketImpl: Failed to recv\n",
    "a restart": traceback("KeyError: 1", rank=1) + failed(1) + STEPS,
    "a second run": traceback("KeyError: 1", rank=1) + failed(1) + "ChildFailedError\n" + FINISHED,
    "advice": "WARNING This can cause errors like `OSError: Too many open files`\n",
    "a bar that moved": "  0%| | 0/9 [00:00<?, ?it/s]\r 11%| | 1/9 [00:01<00:08, 1it/s]",
    "a retried download": "ProtocolError: Connection reset by peer\nstep 100 loss 0.3\n",
    "a loader at exit": FINISHED
    + "Exception ignored in: <function __del__>\n"
    + traceback("RuntimeError: DataLoader worker (pid 7) is killed by signal: Terminated."),
    "a group that was placed": PLACING + SERVING,
}
ANSWERS = {
    "silence on one machine": (ONE, "warning nccl-p2p-broken? nccl-p2p-broken nccl-shm-broken"),
    "silence at the queue": (
        "[10:00:00 TP0] CustomAllreduce is disabled because this process group spans across nodes",
        "warning engine-address-unreachable? engine-address-unreachable data-ports-blocked",
    ),
    "silence, and a remark": (ONE + "(it stays here)\n", "warning nccl-p2p-broken?"),
    "silence after other lines": (
        TWO + by("Worker", "Using 2 streams"),
        "warning engine-address-unreachable?",
    ),
    "a known line in a warning": (
        "WARNING - Error: CUDA out of memory\n",
        "warning gpu-out-of-memory",
    ),
    "a bar that stays at zero": (
        "nnodes=1\n  0%| | 0/90 [00:00<?, ?it/s]",
        "warning nccl-p2p-broken?",
    ),
    "a model that a Ray worker lacks": (
        traceback("OSError: Can't load the model").replace("\n", "\n(W pid=7, ip=10.0.0.2) "),
        "error job-differs?",
    ),
    "a store that is lost after the steps": (
        STEPS + "[rank1]:[W505 TCPStore.cpp:125] [c10d] recvValue failed on SocketImpl\n",
        "warning unexplained-failure",
    ),
    "a parent that notices a kill": (
        "Rank 0 scheduler is dead.\n[10:00] Exit code: -9\n" + traceback("EOFError", "/v/lib/a.py"),
        "error out-of-memory?",
    ),
    "a package that pdsh does not find": (
        "beta: ModuleNotFoundError: No module named 'a'\npdsh@a: beta: ssh exited with exit code 1",
        "error job-differs?",
    ),
    "a worker's exit code": (
        SERVING + DIED.replace("ly,", "ly (exit code: -11),") + CANCELLED,
        "error rank-crashed",
    ),
    "waits after a silence": (ONE + WAITS * 2, "warning nccl-p2p-broken?"),
    "an interrupt at the queue": (
        traceback("KeyboardInterrupt", "/v/vllm/shm_broadcast.py", "wait_until_ready"),
        "error engine-address-unreachable?",
    ),
    "silence at an extension": (
        "Using /home/a/.cache/torch_extensions/py312 as PyTorch extensions root...",
        "warning build-lock-stale? build-lock-stale rank-slow",
    ),
    "waits while it starts": (TWO + "Model loading took 9 GiB\n" + WAITS, "warning rank-slow?"),
    "waits after it served": (SERVING + WAITS * 2, "error rank-crashed? rank-crashed link-failed"),
    "a timeout after it served": (
        SERVING.replace("2.27.5", "2.28.9") + WAITS + watchdog([1], 900),
        "error library-fault? library-fault rank-crashed",
    ),
    "that release on other cards": (
        "NVIDIA H100\n" + SERVING.replace("2.27.5", "2.28.9") + watchdog([1], 900),
        "error rank-crashed?",
    ),
    "a kill": (STEPS + failed(-9), "error out-of-memory? out-of-memory job-stopped"),
    "a kill with its reason": (
        STEPS + failed(-9) + "slurmstepd: error: Detected 1 oom_kill event in StepId=7.0\n",
        "error out-of-memory",
    ),
    "a bus error": (failed(-7), "error shared-memory-full? shared-memory-full rank-crashed"),
    "a signal to the launcher": (STEPS + SIGNALLED("10:00:00"), "error job-stopped"),
    "a signal before another machine failed": (
        LOST + failed(1) + SIGNALLED("09:59:56"),
        "error job-stopped",
    ),
    "a signal after another machine failed": (
        LOST + failed(1) + SIGNALLED("10:00:04"),
        "error unexplained-failure",
    ),
    "a crash in the second of two summaries": (
        "".join(f"Root Cause (first observed failure):\n  exitcode : {n}\n" for n in (1, -11)),
        "error rank-crashed",
    ),
    "silence in a container's own network": (IN_DOCKER, "warning nat? nat nccl-p2p-broken"),
    "and on one machine": ("nnodes=1\n" + IN_DOCKER, "warning nccl-p2p-broken?"),
    "an unknown error, and then silence": (
        "NCCL version 2.27.5+cuda12.8\n" + nccl("graph.cc:1 NCCL WARN The ring is open"),
        "warning unexplained-failure",
    ),
    "a rendezvous that is not reached": (NO_STORE, "error store-unreachable? hostname-loopback"),
    "a rendezvous that is lost": (
        "The node 'a_1_0' has failed to send a keep-alive heartbeat: " + NO_STORE,
        "error unexplained-failure",
    ),
    "Ray's head on loopback": (
        "Unable to connect to GCS at 127.0.0.1:6379.\n",
        "error store-unreachable? master-addr-wrong",
    ),
    "a save that counts the earlier work": (
        "Saving the model after 2 completed epochs\n" + watchdog([1]),
        "error timeout-too-short",
    ),
    "a line that repeats": (
        "".join(f"10:00:{n}0 Waiting for 1 remote process\n" for n in range(4)),
        "warning unexplained-failure",
    ),
    "a rejected request, and later a death": (
        SERVING + REFUSAL + ANSWER(400) + ANSWER(200) * 3 + DIED + CANCELLED,
        "error out-of-memory? out-of-memory rank-crashed",
    ),
    "a native error": (
        ONE + "Failed: Cuda error csrc/custom_all_reduce.cuh:9 'invalid argument'\n" + DIED,
        "error library-fault? library-fault nccl-p2p-broken",
    ),
    "a native error that is not known": (
        STEPS + "F0105 reader.cc:9] Check failed: size > 0\n" + failed(1),
        "error unexplained-failure",
    ),
    "a crash after the training": (
        FINISHED + traceback("KeyError: 1", rank=0),
        "error script-error",
    ),
    "a script that says that it is done": (
        traceback("KeyError: 1") + failed(1) + "Training complete\n",
        "error script-error",
    ),
    "Ray has another address": (
        AT_RAY.format("10.9.0.1") + PLACING,
        "error engine-address-mismatch",
    ),
    "Ray lacks a machine": (
        AT_RAY.format("10.0.0.1") + "The number of required GPUs exceeds the total\n" + PLACING,
        "error rank-missing? rank-missing engine-address-mismatch",
    ),
    "no memory on the GPU": (nccl(NO_MEMORY), "error gpu-out-of-memory"),
    "no memory on the host": (
        nccl(NO_MEMORY, "NCCL INFO transport/shm.cc:590 -> 1"),
        "error nccl-cumem-broken",
    ),
    "no memory in either": (
        nccl("NCCL INFO NCCL version 2.26.2", NO_MEMORY),
        "error gpu-out-of-memory? gpu-out-of-memory nccl-cumem-broken",
    ),
    "a release that is too old": (
        nccl("NCCL version 2.25.1", "ncclMaxSharedMem 9 exceeds device/fn maxSharedMem 8")
        + BAD_ARGUMENT,
        "error gpu-unsupported",
    ),
    "a release that is not": (
        nccl("NCCL version 2.27.5") + BAD_ARGUMENT,
        "error unexplained-failure",
    ),
    "memory that cannot be locked": (
        REGISTER,
        "error memlock-too-low? memlock-too-low library-fault",
    ),
    "and a low limit": ("RLIMIT_MEMLOCK is 65536 bytes\n" + REGISTER, "error memlock-too-low"),
    "only a system error": (
        traceback("RuntimeError: NCCL error in: x.cpp:5, unhandled system error", C10D),
        "error link-failed? interface-unreachable nat",
    ),
    "a file that another machine used": (
        "10.0.0.1: Wrote data/index.npy\n"
        + "".join(f"10.0.0.2: {line}\n" for line in traceback(NO_FILE).splitlines()),
        "error job-differs",
    ),
    "a file on a later machine": (
        "node_rank=1\n" + traceback(NO_FILE, rank=1),
        "error job-differs? job-differs script-error",
    ),
    "a file on every machine": (
        "node_rank=1\n" + traceback(NO_FILE, rank=0) + traceback(NO_FILE, rank=1),
        "error script-error",
    ),
    "a package on one machine": (
        traceback("ImportError: cannot import name 'a'", rank=1)
        + traceback(PEER_GONE, C10D, rank=0),
        "error job-differs?",
    ),
}


def alarms(report):
    return [finding for finding in report.findings if finding.severity != "info"]


@pytest.mark.parametrize("name", SURVIVED)
def test_an_error_after_which_the_job_worked_is_no_failure(name):
    assert alarms(explain_text(SURVIVED[name])) == []


@pytest.mark.parametrize("name", ANSWERS)
def test_the_rest_of_the_log_chooses(name):
    """A question mark stands for candidates, the first of which follow it."""
    text, answer = ANSWERS[name]
    severity, code, *first = answer.split()
    report = explain_text(text)
    [finding] = alarms(report)
    assert (finding.severity, finding.code + "?" * bool(finding.candidates)) == (severity, code)
    assert [one.code for one in finding.candidates][: len(first)] == first
    assert ("do not prove" in report.summary) == bool(finding.candidates)


def test_a_workers_log_may_end_anywhere_once_the_first_machine_serves(tmp_path):
    (tmp_path / "head.log").write_text(SERVING)
    (tmp_path / "worker.log").write_text(TWO)
    assert alarms(explain_files([tmp_path])) == []


def test_two_releases_of_a_server_explain_an_unknown_error(tmp_path):
    (tmp_path / "head.log").write_text("Initializing a V1 LLM engine (v0.31.0) with config")
    (tmp_path / "worker.log").write_text("Launching vLLM (v0.32.0)\n" + traceback("KeyError: 1"))
    assert [f.code for f in explain_files([tmp_path]).errors] == ["engine-version-mismatch"]


def test_the_end_of_a_long_log_is_read_whatever_came_before():
    error = "torch.OutOfMemoryError: CUDA out of memory.\n"
    log = (error + STEPS) * 50 + STEPS * (PIECE // len(STEPS)) + error + failed(1)
    [finding] = explain_text(log).errors
    assert finding.location == f"pasted text:{log.count(chr(10)) - 1}"


def test_a_traceback_without_its_heading_is_read():
    [finding] = explain_text(traceback("KeyError: 1", rank=1).partition("\n")[2]).errors
    assert finding.summary == "Rank 1 stopped at train.py:9 with KeyError: 1"


def test_the_tracebacks_of_two_processes_keep_their_own_lines():
    one, other = by("A", traceback("KeyError: 1")), by("B", traceback("OSError: 2"))
    mixed = "".join(map(str.__add__, one.splitlines(True), other.splitlines(True)))
    crashes = read_log("log", [mixed]).crashes
    assert [list(crash.lines) for crash in crashes] == [one.splitlines(), other.splitlines()]


@pytest.mark.parametrize(
    "error", ["RuntimeError: Version mismatch: The cluster was started with:", "OSError: We need:"]
)
def test_a_quotation_keeps_the_lines_that_it_announces(error):
    rest = "    Ray: 2.40.0\n    Python: 3.12.3\nThis process was started with:\n    Ray: 2.41.0"
    [finding] = explain_text(by("A", traceback(f"{error}\n{rest}"))).errors
    assert (
        "Ray: 2.40.0 Python: 3.12.3 This process was started with: Ray: 2.41.0"
        in (finding.evidence[0])
    )


def test_an_unknown_error_does_not_clear_the_network():
    [finding] = explain_text(traceback("zmq.error.ZMQError: Operation not supported")).errors
    assert finding.code == "unexplained-failure"
    assert "may come from the network" in finding.fix.summary


def test_the_tables_name_only_what_exists():
    signs = {*run.SIGNS, *(signature.name for signature in signatures())}
    causes = {**table().causes, **known_faults()}
    for cause in causes.values():
        used = (getattr(cause, field, ()) for field in ("needs", "unless", "likely", "proof"))
        assert {sign for field in used for sign in field} <= signs
        assert cause.code in catalogue()
    listed = {name for names in table().symptoms.values() for name in names}
    assert set(table().causes) <= listed <= set(causes)
    assert {s.name for s in signatures() if s.stage} <= set(table().symptoms)
