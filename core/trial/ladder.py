"""The layers of a job on GPUs, tried one at a time, so that a failure points to one of them."""

from collections.abc import Iterator, Sequence

from ..backends.nccl import file_settings
from ..base.text import listed
from ..model.catalogue import entry_for
from ..model.machine import Machine
from ..model.operations import RunRanks, RunScript
from ..model.plan import Plan
from ..model.trial import LOCAL_RUNGS, OPTIONAL_RUNG, Rung, Trial, TrialStage
from ..plan.layout import JobLayout
from ..plan.remedies import REMEDIES, Remedy
from .failures import errors_in

TITLES: dict[Rung, str] = {
    "cuda": "CUDA on each GPU",
    "nccl-local": "NCCL inside each machine",
    "gloo": "gloo between the machines",
    "nccl": "NCCL between the machines",
    "gloo-cuda": "gloo with CUDA tensors",
}


def rungs(machines: Sequence[Machine]) -> tuple[Rung, ...]:
    """Those that come before an NCCL job's script."""
    several = len(machines) > 1 or _shares_gpu(machines[0])
    return (*LOCAL_RUNGS, OPTIONAL_RUNG, "nccl") if several else LOCAL_RUNGS


def trial_of(rung: Rung, layout: JobLayout, remedies: Sequence[Remedy] = ()) -> Trial:
    everyone = range(len(layout.machines))
    settings = listed(
        f"{r.variable}={next(filter(None, (r.value(layout, n) for n in everyone)))}"[:80]
        for r in remedies
    )
    first, second, *_ = [*(remedy.variable for remedy in remedies), "", ""]
    return Trial(
        "rung",
        TITLES[rung] + (f", with {settings}" if remedies else ""),
        "gloo" if rung in (OPTIONAL_RUNG, "gloo-cuda") else "nccl",
        rung=rung,
        remedy=first,
        second_remedy=second,
    )


def next_remedies(failed: Sequence[Trial], layout: JobLayout, plan: Plan) -> tuple[Remedy, ...]:
    """What to try after these failures of one rung, of which the first had no remedy.

    Two are set together only when each has failed alone: if one led to a second fault, or if both
    are for the same fault. RDMA is given up last.
    """
    called_for = [list(_called_for(trial, layout, plan)) for trial in failed]
    choices: list[tuple[Remedy, ...]] = [(r,) for remedies in called_for for r in remedies]
    for trial, remedies in zip(failed, called_for, strict=True):
        for remedy in remedies if len(trial.remedies) == 1 else ():
            first = REMEDIES[trial.remedy]
            alike = remedy.answers[0] == first.answers[0] and not (
                remedy.gives_up_rdma or first.gives_up_rdma
            )
            choices += [(first, remedy)] if alike or remedy not in called_for[0] else []
    choices.sort(key=lambda choice: any(remedy.gives_up_rdma for remedy in choice))
    tried = [set(trial.remedies) for trial in failed]
    return next((c for c in choices if {r.variable for r in c} not in tried), ())


def _called_for(trial: Trial, layout: JobLayout, plan: Plan) -> Iterator[Remedy]:
    named = {e.code for e in errors_in(trial) if entry_for(e.code).subject == "software"}
    planned = [
        {**file_settings(machine), **_variables(plan, index)}
        for index, machine in enumerate(layout.machines)
    ]
    # Where only some machines use RDMA, each reads the others' messages as nonsense.
    is_mixed = len(trial.networks) > 1 or not layout.rdma.ready
    for remedy in REMEDIES.values():
        may_guess = remedy.guess_at == trial.rung and any(map(remedy.suits, layout.machines))
        guess = may_guess and (not named or (is_mixed and remedy.gives_up_rdma))
        is_new = any(
            remedy.value(layout, index) not in (None, variables.get(remedy.variable))
            for index, variables in enumerate(planned)
        )
        if (
            is_new
            and remedy.variable not in trial.remedies
            and (guess or named & {*remedy.answers})
        ):
            yield remedy


def orders(trial: Trial, plan: Plan, layout: JobLayout) -> dict[int, RunRanks | RunScript]:
    """By machine. On Windows only the script can give gloo its address, so it starts that rung."""
    if trial.rung == "gloo-cuda":
        return dict.fromkeys(range(len(plan.nodes)), RunScript(plan.digest, on_gpu=True))
    found: dict[int, RunRanks | RunScript] = {}
    for index, (node, machine) in enumerate(zip(plan.nodes, layout.machines, strict=True)):
        variables = _variables(plan, index)
        for name in trial.remedies:
            variables |= REMEDIES[name].settings(layout, index)
        first, procs, world = node.first_rank, node.procs, plan.world_size
        if trial.rung == "nccl-local":
            first, procs = 0, 1 if _shares_gpu(machine) else procs
            world, port = procs, next(iter(layout.free_ports(index)), 0)
            variables.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port))
        ranks = tuple(
            {**variables, "WORLD_SIZE": str(world), "RANK": str(first + n)} for n in range(procs)
        )
        until: TrialStage = "start" if trial.rung == "cuda" else "all-reduce"
        found[index] = RunRanks(trial.backend, ranks, world, until)
    return found


def _shares_gpu(machine: Machine) -> bool:
    return bool(machine.torch and machine.torch.shares_gpu)


def _variables(plan: Plan, index: int) -> dict[str, str]:
    return {s.name: s.value for s in plan.nodes[index].settings if s.value is not None}
