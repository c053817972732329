"""The plan as a launch script holds it, and the variables that it gives a job."""

from __future__ import annotations

import os
import sysconfig
from dataclasses import dataclass


@dataclass
class Node:
    label: str
    address: str
    interface: str
    procs: int
    pinned: bool = False


@dataclass
class Plan:
    key: str
    backend: str
    windows: bool
    nodes: list[Node]
    script: str
    """The path of the launch script."""
    me: int
    python: str
    master: str
    port: int

    @property
    def own(self) -> Node:
        return self.nodes[self.me]

    @property
    def world(self) -> int:
        return sum(node.procs for node in self.nodes)

    def ranks_of(self, number: int) -> range:
        first = sum(node.procs for node in self.nodes[:number])
        return range(first, first + self.nodes[number].procs)


def set_variables(plan: Plan, mode: str, torch: tuple[int, ...]) -> None:
    env, procs, first = os.environ, plan.own.procs, plan.ranks_of(plan.me)[0]
    for stale in [name for name in env if name.startswith(("PET_", "TORCHELASTIC_"))]:
        del env[stale]
    layout: dict[str, object] = {"MASTER_ADDR": plan.master, "MASTER_PORT": plan.port}
    layout.update(NODE_RANK=plan.me, NNODES=len(plan.nodes), NPROC_PER_NODE=procs)
    if mode == "--once":  # torchrun takes its options from these
        layout.update({f"PET_{name}": value for name, value in layout.items()})
    layout.update(WORLD_SIZE=plan.world, LOCAL_WORLD_SIZE=procs, FIRST_RANK=first)
    layout.update(GROUP_RANK=plan.me, GROUP_WORLD_SIZE=len(plan.nodes))
    layout.update(ROLE_WORLD_SIZE=plan.world, ROLE_NAME="default", UNHANG_BACKEND=plan.backend)
    env.update({name: str(value) for name, value in layout.items()})
    if plan.own.pinned:
        env["UNHANG_GLOO_ADDRESS"] = plan.own.address
    if procs > 1:
        env.setdefault("OMP_NUM_THREADS", "1")  # as torchrun does, or each rank takes every core
    if plan.backend == "nccl":
        env.setdefault("TORCH_" * (torch >= (2, 2)) + "NCCL_ASYNC_ERROR_HANDLING", "1")
    if mode:
        offer_tested_programs(plan)


def offer_tested_programs(plan: Plan) -> None:
    """The tested environment's programs come first, unless another one is active."""
    env, path = os.environ, os.get_exec_path()
    own = [os.path.dirname(plan.python), sysconfig.get_path("scripts")]
    behind = own[0] in path or "VIRTUAL_ENV" in env or "CONDA_PREFIX" in env
    env["PATH"] = os.pathsep.join(path + own if behind else own + path)
    env.setdefault("PYTHONUNBUFFERED", "1")


def rank_variables(plan: Plan, local: int) -> dict[str, str]:
    """Where torchrun does not give them."""
    rank = str(plan.ranks_of(plan.me)[local])
    return {"RANK": rank, "ROLE_RANK": rank, "LOCAL_RANK": str(local)}
