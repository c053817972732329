"""How this machine's ranks have ended, from their notes and their exit statuses. Pure."""

from __future__ import annotations

from dataclasses import dataclass

from . import notes
from .notes import Facts
from .plan import Plan
from .processes import shell_status


@dataclass(frozen=True)
class Failure:
    attempt: int
    rank: int
    status: int
    restarts_left: int
    late: bool
    """It crashed after its last line, which costs the other ranks nothing."""

    def text(self, label: str) -> str:
        text = f"Rank {self.rank} on {label} failed with status {self.status}."
        if self.restarts_left:
            count = f"{self.attempt + 1} of {self.attempt + self.restarts_left}"
            text += f" torchrun starts the job again (restart {count})."
        return text


def latest_failure(facts: Facts) -> Failure | None:
    """Of ranks that failed together, not one with status 1, which may follow from the other's."""
    found = [
        Failure(attempt, rank, shell_status(status), left, bool(late))
        for attempt, rank, status, left, late in facts.get(notes.FAILED, ())
    ]
    return min(found, key=lambda f: (-f.attempt, f.status == 1, f.rank), default=None)


def how_to_join(facts: Facts, plan: Plan | None) -> str:
    """Empty unless the ranks use torch, and have not joined the world of this plan."""
    if not plan or notes.USES_TORCH not in facts or plan.world in notes.values(facts, notes.WORLD):
        return ""
    if notes.USES_LIGHTNING in facts:
        return (
            f" In Lightning, write Trainer(num_nodes={len(plan.nodes)}, devices={plan.own.procs})."
        )
    return " The job must call init_process_group, and give it no rank, world size or address."


def not_joined_yet(facts: Facts, plan: Plan) -> str:
    who = f"The ranks on {plan.own.label}"
    if notes.JOINING in facts:
        return f"{who} still wait in init_process_group. If the others do too, run unhang again."
    alone = f"If they are training, they train alone.{how_to_join(facts, plan)}"
    return f"{who} have not yet joined a world of {plan.world}. {alone}"


def unstopped_ending(
    facts: Facts, status: int, label: str, plan: Plan | None
) -> tuple[str, int, str]:
    """The ending, the status and the reason. `plan` is given if the ranks must join its world."""
    advice, failure = how_to_join(facts, plan), latest_failure(facts)
    if status:
        hint = advice if notes.USES_LIGHTNING in facts else ""
        if not failure or failure.restarts_left:
            return "failed", status, f"The job on {label} failed with status {status}.{hint}"
        return "finished" if failure.late else "failed", status, failure.text(label) + hint
    if advice and plan:
        ended = f"The ranks on {label} ended without joining a world of {plan.world}."
        return "failed", 1, f"{ended} If they trained, they trained alone.{advice}"
    return "finished", 0, ""
