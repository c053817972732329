"""The faults that are staged, and the healthy jobs with their noise."""

from collections.abc import Callable
from dataclasses import dataclass, field

from tests.core.job.explain.record import both, busy, docker, names

SHORT = {"TIMEOUT": "12", "FLAGS": "--rdzv-conf=timeout=25"}


@dataclass(frozen=True)
class Fault:
    codes: str
    """The staged fault's code, and then any wider code that is true too. Empty if healthy."""
    sign: str
    """A cut shows the fault if this pattern is in it. It was written before the recording."""
    programs: str
    lines: dict = field(default_factory=dict)
    """Code for places in the script."""
    set_up: Callable = lambda alpha, beta: None
    needs_both: bool = False
    """Only the logs of both machines together show it."""
    symptom: str = ""
    """A code that is true of the other machine's log, and does not name the cause."""
    times_out: bool = False
    machines: int = 2
    """How many of the two are started."""


def files(**contents):
    """Helper modules that differ: the text on alpha, and that on beta or None."""

    def write(*hosts):
        for name, texts in contents.items():
            for host, text in zip(hosts, texts, strict=True):
                if text is not None:
                    (host.home / f"{name}.py").write_text(text)

    return write


def at_step(code, who="rank == 1"):
    return {"step": f"if self.steps == 15 and {who}:\n    " + code.replace("\n", "\n    ")}


def limit_space(path, size):
    return lambda alpha, beta: beta.sh(f"mount -t tmpfs -o size={size} tmpfs {path}")


TIMED_OUT = "Timed out waiting"
SIGNAL_LAUNCHER = "os.kill(os.getppid(), {})\ntime.sleep(20)".format
FAULTS = {
    "name-is-loopback": Fault(
        "hostname-loopback",
        r"127\.0\.1\.1",
        "torchrun lightning",
        set_up=lambda a, b: names(a, b, "127.0.1.1"),
        times_out=True,
    ),
    "name-unresolved": Fault(
        "hostname-unresolved",
        "Unable to resolve hostname",
        "accelerate",
        set_up=lambda a, b: names(a, b, ""),
        times_out=True,
    ),
    "adapter-missing": Fault(
        "interface-missing",
        "Unable to find address",
        "trainer",
        set_up=lambda a, b: b.env.update(GLOO_SOCKET_IFNAME="enp5s0"),
        times_out=True,
        symptom="rank-missing",
    ),
    "docker-adapter": Fault(
        "interface-unreachable",
        r"172\.17\.0\.1",
        "deepspeed",
        set_up=docker,
        times_out=True,
    ),
    "firewall": Fault(
        "master-port-blocked store-unreachable",
        "client socket has timed out",
        "lightning",
        set_up=lambda a, b: a.firewall(),
        times_out=True,
    ),
    "only-the-master-port-open": Fault(
        "data-ports-blocked link-failed",
        r"connectFullMesh|remote=\[",
        "torchrun",
        set_up=lambda a, b: [h.firewall("tcp dport 29500", action="reject") for h in (a, b)],
        times_out=True,
    ),
    "port-busy": Fault("master-port-busy", "EADDRINUSE", "torchrun", set_up=busy, machines=1),
    "second-machine-not-started": Fault(
        "rank-missing", "clients joined", "lightning", times_out=True, machines=1
    ),
    "master-misspelled": Fault(
        "master-addr-wrong",
        "gai error",
        "accelerate",
        set_up=lambda a, b: b.env.update(MASTER_ADDR="alpah"),
        times_out=True,
    ),
    "cable-pulled": Fault(
        "link-failed",
        TIMED_OUT,
        "torchrun",
        at_step('os.system("ip link set eth0 down")'),
        needs_both=True,
        times_out=True,
    ),
    "file-on-one-machine": Fault(
        "job-differs",
        "FileNotFoundError",
        "torchrun",
        {
            "prepare": 'if rank == 0:\n    torch.save([1], "index.pt")\ndist.barrier()\n'
            'torch.load("index.pt")'
        },
        needs_both=True,
    ),
    "package-on-one-machine": Fault(
        "job-differs",
        "ModuleNotFoundError",
        "accelerate",
        {"prepare": "import augment"},
        files(augment=("", None)),
        needs_both=True,
    ),
    "old-code-on-one-machine": Fault(
        "job-differs",
        "unexpected keyword",
        "lightning",
        {"prepare": "import augment\naugment.crop(size=3)"},
        files(augment=("def crop(size): pass", "def crop(): pass")),
        needs_both=True,
    ),
    "script-on-one-machine": Fault(
        "job-differs",
        "can't open file",
        "torchrun",
        set_up=lambda a, b: (b.home / "train.py").unlink(),
        needs_both=True,
        times_out=True,
        symptom="rank-missing",
    ),
    "bad-sample": Fault("script-error", "IndexError", "trainer", at_step("x = x[:, 11]")),
    "wrong-shape-everywhere": Fault(
        "script-error", "cannot be multiplied", "lightning", {"step": "x = x[:, :5]"}
    ),
    "loader-worker-raises": Fault(
        "script-error",
        "KeyError",
        "torchrun",
        at_step(
            "list(torch.utils.data.DataLoader([{}], collate_fn=lambda b: b[0]['y'], num_workers=1))"
        ),
    ),
    "killed": Fault(
        "out-of-memory",
        "SIGKILL|= -9|: -9",
        "deepspeed",
        at_step("os.kill(os.getpid(), 9)"),
    ),
    "allocation-fails": Fault(
        "out-of-memory", "allocate memory", "lightning", at_step("torch.ones(2**45)")
    ),
    "segmentation-fault": Fault(
        "rank-crashed",
        "SIGSEGV|= -11|: -11|Segmentation",
        "trainer",
        at_step("import ctypes\nctypes.string_at(0)"),
    ),
    "double-free": Fault(
        "rank-crashed",
        "double free",
        "accelerate",
        at_step(
            "import ctypes\nc = ctypes.CDLL(None)\nc.malloc.restype = ctypes.c_void_p\n"
            "p = ctypes.c_void_p(c.malloc(600))\nc.free(p), c.free(p)"
        ),
    ),
    "slow-preparation": Fault(
        "timeout-too-short",
        "Tokenizing",
        "accelerate",
        {
            "prepare": "import tqdm\nfor _ in tqdm.trange(0 if rank else 40, desc='Tokenizing', "
            "disable=bool(rank)):\n    time.sleep(0.5)\ndist.barrier()"
        },
        needs_both=True,
        times_out=True,
    ),
    "slow-checkpoint": Fault(
        "timeout-too-short",
        "Saving",
        "torchrun",
        at_step('print("Saving the checkpoint to out/15")\ntime.sleep(20)', "rank == 0"),
        needs_both=True,
        times_out=True,
    ),
    "collective-on-one-rank": Fault(
        "collective-mismatch",
        r"op\.preamble|data size",
        "torchrun",
        at_step("dist.all_reduce(torch.ones(5000))", "rank == 0"),
        times_out=True,
    ),
    "uneven-batches": Fault(
        "collective-mismatch",
        TIMED_OUT,
        "torchrun",
        {"prepare": "rows += 3 * rank"},
        needs_both=True,
        times_out=True,
    ),
    "unused-parameter": Fault(
        "ddp-unused-parameters",
        "finished reduction|were not used",
        "lightning",
        {"build": "self.head = torch.nn.Linear(8, 1)"},
    ),
    "different-models": Fault(
        "ddp-model-mismatch",
        "same model|appears not to match",
        "accelerate",
        {"build": "if rank:\n    self.head = torch.nn.Linear(8, 1)"},
        times_out=True,
    ),
    "terminal-closed": Fault(
        "job-stopped", "SIGHUP|signal:? 1\\b", "torchrun", at_step(SIGNAL_LAUNCHER(1))
    ),
    "stopped-by-a-scheduler": Fault(
        "job-stopped", "signal:? 15|Received 15", "trainer", at_step(SIGNAL_LAUNCHER(15))
    ),
    "shared-memory-small": Fault(
        "shared-memory-full",
        "shared memory|Bus error|/torch_",
        "torchrun",
        at_step(
            "list(torch.utils.data.DataLoader(torch.ones(4, 2**20), 4, num_workers=1, timeout=15))"
        ),
        limit_space("/dev/shm", "1m"),
    ),
    "open-files": Fault(
        "too-many-open-files",
        "Too many open files",
        "accelerate",
        at_step(
            "import resource\nresource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))\n"
            "shards = [open('train.py') for _ in range(99)]"
        ),
    ),
    "disk-full": Fault(
        "script-error",
        "No space left|failed writing|unexpected pos",
        "torchrun",
        at_step('torch.save(torch.ones(2**20), "/mnt/last.pt")'),
        limit_space("/mnt", "1m"),
    ),
    "three-machines-expected": Fault(
        "rank-missing world-size-mismatch",
        "clients joined",
        "torchrun",
        set_up=lambda a, b: both(a, b, FLAGS=f"{SHORT['FLAGS']} --nnodes=3"),
        symptom="store-unreachable",
    ),
    "nccl-without-a-gpu": Fault(
        "backend-unavailable",
        "NCCL built in",
        "torchrun",
        {"prepare": 'dist.new_group(backend="nccl")'},
    ),
    "half-written-checkpoint": Fault(
        "script-error job-differs",
        "PytorchStreamReader|Invalid argument",
        "torchrun",
        {
            "prepare": 'torch.save(torch.ones(99), "last.pt")\nif rank:\n'
            '    os.truncate("last.pt", 500)\ntorch.load("last.pt")'
        },
    ),
    "exit-after-a-bad-loss": Fault(
        "script-error",
        "Loss is nan",
        "torchrun",
        at_step('print("Loss is nan, stopping training")\nraise SystemExit(1)'),
    ),
    "illegal-instruction": Fault(
        "rank-crashed", "SIGILL|: -4", "torchrun", at_step("os.kill(os.getpid(), 4)")
    ),
    "barrier-on-one-rank": Fault(
        "barrier-skipped collective-mismatch",
        TIMED_OUT,
        "torchrun",
        at_step("dist.barrier()", "rank == 0"),
        needs_both=True,
        times_out=True,
    ),
}
HEALTHY = {
    "quiet": Fault("", "", "torchrun accelerate trainer lightning deepspeed"),
    "logged-exception": Fault(
        "",
        "",
        "accelerate lightning",
        at_step(
            "try:\n    open('17.jpg')\nexcept OSError:\n    logging.exception('Skipping a sample')",
            "True",
        ),
    ),
    "uploader-thread-dies": Fault(
        "",
        "",
        "trainer torchrun",
        at_step(
            "import socket, threading\nthreading.Thread(target=socket.create_connection, "
            "args=[('127.0.0.1', 9)]).start()",
            "True",
        ),
    ),
    "error-at-exit": Fault(
        "",
        "",
        "lightning deepspeed",
        {
            "finish": "import multiprocessing.util\n"
            "multiprocessing.util.Finalize(None, os.rmdir, ['.'], exitpriority=0)"
        },
    ),
    "smaller-batch-after-no-memory": Fault(
        "",
        "",
        "torchrun trainer",
        {
            "prepare": "try:\n    torch.ones(2**45)\nexcept RuntimeError as error:\n"
            "    print('Halving the batch:', error)"
        },
    ),
    "restarted": Fault(
        "",
        "",
        "torchrun",
        {"imports": "assert os.environ['TORCHELASTIC_RESTART_COUNT'] != '0', 'not mounted yet'"},
        lambda a, b: both(a, b, FLAGS="--max-restarts=1"),
    ),
}
NEVER = "(?!)"
"""A wrong address and a firewall leave the same logs."""
ENGINES = {
    "healthy": Fault("", "", "vllm"),
    "head-address": Fault("engine-address-unreachable", "mq_connect_ip", "vllm"),
    "worker-on-wifi": Fault("engine-address-unreachable", NEVER, "vllm"),
    "firewall-on-the-worker": Fault("data-ports-blocked", NEVER, "vllm"),
    "worker-killed": Fault("out-of-memory", "exit code: -9", "vllm"),
    "ray-node-dropped": Fault("ray-node-dropped", "marked as dead", "ray"),
    "ray-two-addresses": Fault("engine-address-mismatch", "node:10.9.0.5", "ray"),
}
"""tests/lab/engine_faults.py stages and records these."""
KEPT_OUT = {
    "adapter-missing", "barrier-on-one-rank", "collective-on-one-rank", "docker-adapter",
    "double-free", "exit-after-a-bad-loss", "file-on-one-machine", "half-written-checkpoint",
    "illegal-instruction", "nccl-without-a-gpu", "package-on-one-machine", "port-busy",
    "three-machines-expected",
}  # fmt: skip
"""No rule was written with their logs at hand. One that is read must leave, for a new one."""
