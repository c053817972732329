"""Messages of other systems and versions of torch, which cannot be staged in the lab."""

import re
import string

import pytest

from unhang.core.job.explain import explain_text
from unhang.core.signatures import signatures

WATCHDOG = (
    "[rank{0}]:[E ProcessGroupNCCL.cpp:607] [Rank {0}] Watchdog caught collective operation "
    "timeout: WorkNCCL(SeqNum={1}, OpType={2}, NumelIn=1, Timeout(ms)=600000) ran for 600004\n"
).format
NCCL_CONNECT = "NCCL WARN socketStartConnect: Connect to {}<45763> failed : No route to host".format
ASKED = "NCCL INFO NCCL_SOCKET_IFNAME set to eth3\n"
BAD_FAMILY = "NCCL WARN connecting to address  with family 0 is neither AF_INET(2) nor AF_INET6(10)"
CLIENT = "[W socket.cpp:697] [c10d] The client socket has failed to connect to [pc]:29500 "
FALLBACK = "Warning: Unable to resolve hostname to a (local) address. Using the loopback address\n"
BARRIER = "INFO Waiting in store based barrier to initialize process group for rank: 0\n"
TRACEBACK = 'Traceback (most recent call last):\n  File "{}", line 9, in {}\n    f()\n{}\n'.format
MODELS = "DDP expects same model across all ranks, but Rank 0 has 8 params, while rank 1 has "
RENDEZVOUS = "/v/site-packages/torch/distributed/rendezvous.py"

CONNECTED = (
    "[Gloo] Rank 1 is connected to 1 peer ranks. Expected number of connected peer ranks is : 1\n"
)

FAILURES = [
    (
        "[rank1]:[E ProcessGroupNCCL.cpp:700] [TC][rank=1][name=0] Aborting process on rank 1 due "
        "to timeout - timeout watchdog detected operation timeout",
        "collective-mismatch",
    ),
    ("RuntimeError: connect [127.0.1.1] failed", "hostname-loopback"),
    ("RuntimeError: No route to host", "store-unreachable"),
    ("ValueError: host not found: Name or service not known", "master-addr-wrong"),
    ("ValueError: Default process group has not been initialized, please", "launcher-missing"),
    ("KeyError: \u2018LOCAL_RANK\u2019", "launcher-missing"),
    ("> ifa != nullptr. Unable to find\n> address for: eth0", "interface-missing"),
    ("what(): op.preamble.length &lt;= op.nbytes. 8 vs 4", "collective-mismatch"),
    ('{"log":"op.preamble.length \\u003c= op.nbytes. 8 vs 4"}', "collective-mismatch"),
    (
        "RuntimeError: [pair.cc:799] connect [127.0.1.1]:4821: Connection refused",
        "hostname-loopback",
    ),
    (
        "RuntimeError: [pair.cc:799] connect [127.0.0.1]:4821: Connection refused",
        "hostname-loopback",
    ),
    ("RuntimeError: [pair.cc:799] connect [10.0.0.7]:4821: No route to host", "link-failed"),
    ("RuntimeError: rp != nullptr. Unable to find address for: alpha", "hostname-unresolved"),
    ("RuntimeError: ifa != nullptr. Unable to find address for: ^lo", "interface-missing"),
    ("RuntimeError: [uv/device.cc:180] Unable to find address for: Wi-Fi 2", "interface-missing"),
    (
        "RuntimeError: [address.cc:31] sizeof(impl_) == bytes.size(). 136 vs 184",
        "platform-mismatch",
    ),
    ("RuntimeError: pairIdChunkSz % sizeof(ssize_t) == 0. 4 vs 0", "platform-mismatch"),
    (NCCL_CONNECT("192.168.1.7"), "link-failed"),
    (NCCL_CONNECT("172.17.0.1"), "interface-unreachable"),
    (NCCL_CONNECT("172.17.0.2"), "nat"),
    (NCCL_CONNECT("fe80::1%eth0"), "interface-unreachable"),
    (
        "NCCL INFO Bootstrap : Using virbr0:10.1.1.1<0>\n" + WATCHDOG(0, 1, "ALLGATHER"),
        "interface-unreachable",
    ),
    (CLIENT + "(errno: 113 - No route to host).", "store-unreachable"),
    (
        CLIENT + "(system error: 10060 - Ein Verbindungsversuch ist fehlgeschlagen).",
        "store-unreachable",
    ),
    (
        "api.RendezvousConnectionError: The connection to the C10d store has failed.",
        "store-unreachable",
    ),
    ("torch.distributed.elastic.rendezvous.api.RendezvousTimeoutError", "rank-missing"),
    (BARRIER, "rank-missing"),
    (
        "The server socket has failed to bind to [::]:29500 (errno: 98 - Address in use).",
        "master-port-busy",
    ),
    (
        "The server socket has failed to bind to [pc]:29500 (system error: 10048 - 地址).",
        "master-port-busy",
    ),
    (
        "The server socket has failed to bind to [pc]:50000 (system error: 10013 - Accès).",
        "master-port-busy",
    ),
    ("KeyError: 'LOCAL_RANK'", "launcher-missing"),
    ("RuntimeError: use_libuv was requested but PyTorch was build without libuv", "libuv-missing"),
    ("RuntimeError: makeDeviceForHostname(): unsupported gloo device", "backend-unavailable"),
    ("RuntimeError: Distributed package doesn't have NCCL built in", "backend-unavailable"),
    ("ModuleNotFoundError: No module named 'torch'", "torch-missing"),
    ("NCCL WARN Message truncated : received 176 bytes instead of 172", "nccl-version-mismatch"),
    ("address  with family 59408 is neither AF_INET(2) nor AF_INET6(10)", "nccl-version-mismatch"),
    (
        "NCCL version 2.18.1\nNCCL version 2.21.5\n" + NCCL_CONNECT("10.0.0.2"),
        "nccl-version-mismatch",
    ),
    (ASKED + BAD_FAMILY, "interface-missing"),
    (ASKED + "NCCL INFO Bootstrap: Using eth3:10.0.0.2<0>\n" + BAD_FAMILY, "nccl-version-mismatch"),
    (ASKED + "NCCL INFO Using network IB\n" + BAD_FAMILY, "nccl-version-mismatch"),
    (ASKED + "NCCL version 2.18.1\nNCCL version 2.21.5\n" + BAD_FAMILY, "nccl-version-mismatch"),
    ("python: can't open file '/a/t.py': [Errno 2] No such file or directory", "script-error"),
    ("RuntimeError: PytorchStreamWriter failed writing file data/1", "script-error"),
    ("NCCL WARN socketTryAccept: Accept failed: Too many open files", "too-many-open-files"),
    (WATCHDOG(0, 1, "ALLGATHER"), "link-failed"),
    (WATCHDOG(0, 1580, "ALLREDUCE"), "collective-mismatch"),
    (WATCHDOG(0, 1, "ALLREDUCE") + WATCHDOG(1, 1, "BROADCAST"), "collective-mismatch"),
    (
        MODELS + "inconsistent 6 params.",
        "ddp-model-mismatch",
    ),
    (
        MODELS + "inconsistent 0 params.\n" + WATCHDOG(0, 1, "ALLGATHER"),
        "link-failed",
    ),
    (
        "torch.OutOfMemoryError: CUDA out of memory.\n" + WATCHDOG(0, 90, "ALLREDUCE"),
        "gpu-out-of-memory",
    ),
    ("Sending process 71 closing signal SIGTERM", "unexplained-failure"),
    (
        "recvValue failed on SocketImpl(fd=3, addr=[127.0.0.1]:5, remote=[127.0.0.1]:29500)",
        "unexplained-failure",
    ),
    ("terminate called after throwing an instance of 'x'\n  what():  odd", "unexplained-failure"),
]
HARMLESS = [
    CLIENT + "(system error: 10049 - 该请求的地址无效).",
    CLIENT.replace("pc", "kubernetes.docker.internal"),
    "The server socket cannot be initialized on [::]:29500 (errno: 97 - Address family).",
    "NOTE: Redirects are currently not supported in Windows or MacOs.",
    "Setting OMP_NUM_THREADS environment variable for each process to be 1 in default",
    "NCCL INFO NET/Plugin : Plugin load (libnccl-net.so) returned 2",
    "NCCL INFO NET/IB : No device found.",
]
ORDINARY = [
    BARRIER + "INFO Rank 0: Completed store-based barrier for key:store_based_barrier_key:1",
    "validation error: 0.98, errno: 980, 3 clients joined the chat",
    "prompt too long, message truncated to 512 tokens",
    "Exception ignored in: <function f>\n" + TRACEBACK("a.py", "f", "OSError: closed"),
    "NCCL INFO Bootstrap : Using docker0:172.17.0.1<0>\nNCCL INFO comm 0x1 - Init COMPLETE",
]


def alarms(text):
    return [(f.severity, f.code) for f in explain_text(text).findings if f.severity != "info"]


@pytest.mark.parametrize(("text", "code"), FAILURES)
def test_a_failure_gets_its_cause(text, code):
    assert alarms(text) == [("error", code)]


@pytest.mark.parametrize("text", HARMLESS)
def test_noise_is_marked_harmless(text):
    [finding] = explain_text(text).findings
    assert (finding.severity, finding.evidence) == ("info", (f"pasted text:1: {text.strip()}",))


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_output_raises_no_alarm(text):
    assert alarms(text) == []


def test_what_is_sound_on_one_machine_is_only_a_warning():
    assert alarms(FALLBACK) == [("warning", "hostname-unresolved")]


@pytest.mark.parametrize(
    "retry",
    [
        CLIENT + "(errno: 113 - No route to host).\n",
        "The IPv6 network addresses of (pc, 29500) cannot be retrieved (gai error: -3).\n",
    ],
)
def test_a_retry_that_worked_is_no_fault(retry):
    assert alarms(retry + CONNECTED) == []
    assert [severity for severity, _ in alarms(CONNECTED + retry)] == ["error"]


def test_a_traceback_that_a_forum_has_typeset():
    log = TRACEBACK("a.py", "f", "IndexError: 5").replace('"a.py"', "\u201ca.py\u201d")
    assert "at a.py:9" in explain_text(log).errors[0].summary


def test_each_ranks_call_is_named():
    [finding] = explain_text(WATCHDOG(0, 7, "ALLREDUCE") + WATCHDOG(1, 7, "BROADCAST")).errors
    assert "rank 0 called ALLREDUCE and rank 1 called BROADCAST" in finding.summary


def test_peer_to_peer_is_blamed_only_within_one_machine():
    log = "NCCL INFO Channel 00 : 0[0] -> 1[1] via P2P/IPC\n" + WATCHDOG(0, 1, "ALLGATHER")
    assert "IOMMU" in explain_text(log).errors[0].summary
    assert "IOMMU" not in explain_text(log + "[send] via NET/Socket/0").errors[0].summary


def test_an_interrupted_hang_says_where_it_waited():
    [finding] = explain_text(
        TRACEBACK(RENDEZVOUS, "_create_c10d_store", "KeyboardInterrupt")
    ).errors
    assert "at the store" in finding.summary


def test_a_logged_exception_does_not_hide_the_real_failure():
    log = TRACEBACK("up.py", "send", "OSError: offline") + CLIENT + "(errno: 113 - No route)."
    assert alarms(log) == [("error", "store-unreachable"), ("warning", "unexplained-failure")]


def test_interleaved_tracebacks_are_kept_apart():
    ranks = [
        [f"[rank{rank}]: {line}\n" for line in TRACEBACK(f"{rank}.py", "f", error).splitlines()]
        for rank, error in enumerate(["RuntimeError: Connection closed by peer", "IndexError: 5"])
    ]
    [finding] = explain_text("".join(a + b for a, b in zip(*ranks, strict=True))).errors
    assert finding.summary == "Rank 1 stopped at 1.py:9 with IndexError: 5"


@pytest.mark.parametrize("signature", signatures(), ids=lambda signature: signature.name)
def test_a_signature_is_complete(signature):
    parts = string.Formatter().parse(signature.summary + signature.fix)
    assert {name for _, name, _, _ in parts} <= {
        None,
        "rest",
        *re.compile(signature.then).groupindex,
    }
    assert {*signature.unless, *signature.until} <= {other.name for other in signatures()}
    is_reported = signature.role not in ("consequence", "harmless", "fact")
    assert bool(signature.code) == bool(signature.fix) == is_reported
