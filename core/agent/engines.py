"""The model servers, and Ray: how each chooses its own address, and which ports it needs.

The checkup, `inspect` and the launch script all go by this table.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple


class Ports(NamedTuple):
    first: int
    last: int
    use: str
    on_every_machine: bool = False
    """Otherwise only the first machine listens there."""


class Serve(NamedTuple):
    """How a model server is started, and asked. A flag's spellings are separated by spaces."""

    commands: tuple[str, ...]
    layout: dict[str, str]
    """The flags that place a machine in the job, each with a template for its value."""
    worker_flags: tuple[str, ...]
    """For all machines but the first."""
    rank_flag: str
    size_flags: str
    """Those that say how the model is split. The first is given if the user gives none."""
    host: str
    port: int
    """These two are where it listens by default."""
    stages: dict[str, str]
    """What a process with such a title shows, from the earliest stage to the latest."""
    progress: tuple[str, ...]
    """Metrics that change while it works."""
    sleep_flag: str
    """With this it may be put to sleep, and must then not be asked."""
    key_variable: str = ""
    backend_flag: str = ""
    """With the value ray, Ray starts the ranks."""


@dataclass(frozen=True, eq=False)
class Engine:
    package: str
    title: str
    processes: str
    """A pattern for the titles that it gives to its processes."""
    library: str = ""
    """Part of a path. A process that has loaded it belongs to the engine too."""
    address_variable: str = ""
    """It gives the engine this machine's address. Without one, the default route decides."""
    address_flag: str = ""
    """In place of the variable."""
    fallback_address: str = ""
    fallback_adapter: str = ""
    """Variables that it reads, in this order, when `address_variable` is not set."""
    falls_back_to_name: bool = True
    """Without a default route it takes the host name's address, and otherwise 0.0.0.0."""
    ports: tuple[Ports, ...] = ()
    """Its defaults, besides the ephemeral ports."""
    serve: Serve | None = None
    """Of a model server. Its ranks make gloo groups and queues, whatever their backend."""


VLLM = Engine(
    package="vllm",
    title="vLLM",
    processes="VLLM::.*",
    address_variable="VLLM_HOST_IP",
    falls_back_to_name=False,
    ports=(
        Ports(29501, 29501, "its default master port"),
        Ports(29550, 29550, "its port for data parallel"),
    ),
    serve=Serve(
        commands=("vllm serve",),
        layout={
            "--nnodes -n": "{nodes}",
            "--node-rank -r": "{rank}",
            "--master-addr": "{master}",
            "--master-port": "{port}",
        },
        worker_flags=("--headless",),
        rank_flag="--node-rank -r",
        size_flags="--tensor-parallel-size -tp --pipeline-parallel-size -pp "
        "--data-parallel-size -dp --prefill-context-parallel-size -pcp",
        host="0.0.0.0",
        port=8000,
        stages={"VLLM::Worker": "connecting its ranks", "VLLM::Worker_.+": "loading the model"},
        progress=(
            "vllm:generation_tokens_total",
            "vllm:prompt_tokens_total",
            "vllm:kv_cache_usage",
        ),
        sleep_flag="--enable-sleep-mode",
        key_variable="VLLM_API_KEY",
        backend_flag="--distributed-executor-backend",
    ),
)
SGLANG = Engine(
    package="sglang",
    title="SGLang",
    processes="sglang::.*",
    address_variable="SGLANG_HOST_IP",
    fallback_address="HOST_IP",
    fallback_adapter="SGLANG_LOCAL_IP_NIC",
    serve=Serve(
        commands=("sglang serve", "-m sglang.launch_server"),
        layout={
            "--nnodes": "{nodes}",
            "--node-rank": "{rank}",
            "--dist-init-addr --nccl-init-addr": "{master_with_port}",
        },
        worker_flags=(),
        rank_flag="--node-rank",
        size_flags="--tp-size --tp --tensor-parallel-size --pp-size --pp --pipeline-parallel-size",
        host="127.0.0.1",
        port=30000,
        stages={"sglang::scheduler.*": "connecting its ranks and loading the model"},
        progress=("sglang:generation_tokens_total", "sglang:token_usage", "sglang:gen_throughput"),
        sleep_flag="--enable-memory-saver",
    ),
)
RAY = Engine(
    package="ray",
    title="Ray",
    processes="raylet|gcs_server|ray::.*",
    library="/ray/_raylet.",
    address_flag="--node-ip-address",
    ports=(
        Ports(6379, 6379, "the port of its head"),
        Ports(10002, 19999, "the ports of its workers", on_every_machine=True),
    ),
)
ENGINES = (VLLM, SGLANG, RAY)

ADDRESS_VARIABLES = tuple(e.address_variable for e in ENGINES if e.address_variable)
FALLBACK_VARIABLES = tuple(
    name for e in ENGINES for name in (e.fallback_address, e.fallback_adapter) if name
)
