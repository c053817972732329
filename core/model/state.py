"""What a running checkup shows to the window or terminal, and what they can ask of it."""

from dataclasses import dataclass, field
from typing import Literal

from ..base.values import Name, Text, Value
from .evidence import Evidence
from .findings import Finding
from .plan import Choices, NetworkPath, Plan
from .report import Report

Stage = Literal["pairing", "facts", "probes", "as-is", "planned", "verdict", "ended"]
"""`verdict` is where an interactive checkup rests, waiting for requests."""


@dataclass(frozen=True)
class Invitation:
    code: str
    command: str
    """What to type on the other machine."""
    without_address: str = ""
    """The same command, for a window, which shows the address by itself."""


@dataclass(frozen=True)
class SshTarget:
    """A machine that was reached over SSH. It is stored, for `unhang run`."""

    destination: str
    hostname: str
    folder: str = ""
    """In which the checkup ran there."""


class Proposal(Value, frozen=True):
    """A job that the host has started. A joiner only shows it, for its own user to start."""

    command: tuple[Text, ...]
    """With secrets masked."""
    code: Name
    """By which the machines pair for the job."""


@dataclass(frozen=True, kw_only=True)
class State:
    """A snapshot. Each event of a checkup is a new one."""

    stage: Stage = "pairing"
    activity: str = ""
    """What is being done or waited for, as a sentence."""
    since: float = 0.0
    """When that began, by `time.monotonic`."""
    notices: tuple[str, ...] = ()
    """Things to tell the user. It only grows."""
    question: str | None = None
    """Waits for an `Answer`."""
    prompting: bool = False
    """ssh or sudo may be asking for a password."""
    invitation: Invitation | None = None
    addresses: tuple[str, ...] = ()
    """While pairing: this machine's own, to be given to the other one. The likeliest is first."""
    neighbours: tuple[str, ...] = ()
    """While pairing: machines on this network that this one has talked to before."""
    targets: tuple[SshTarget, ...] = ()
    """On the host. They follow it in `evidence.machines`, in this order."""
    me: int = 0
    """This machine's place in `evidence.machines`."""
    evidence: Evidence = field(default_factory=Evidence)
    findings: tuple[Finding, ...] = ()
    paths: tuple[NetworkPath, ...] = ()
    """Best first."""
    plan: Plan | None = None
    stale: bool = False
    """The plan has changed since its script was tried."""
    scripts: dict[str, bytes] = field(default_factory=dict)
    """By file name. Empty unless the current plan's script has passed."""
    can_fix: bool = False
    """This machine's firewall is in the way, and `ApplyFix` would open it."""
    can_undo: bool = False
    lost_at_boot: bool = False
    """A rule that unhang has added could not be saved, so a reboot removes it."""
    proposal: Proposal | None = None
    report: Report | None = None
    """Set at `verdict` and `ended`."""

    @property
    def choices(self) -> Choices:
        return self.evidence.choices


@dataclass(frozen=True)
class AddPeer:
    """Connect to this address too. Raises no error: a bad address becomes a notice."""

    address: str


@dataclass(frozen=True)
class Choose:
    """Change the plan. Only the host can."""

    choices: Choices


@dataclass(frozen=True)
class Retest:
    """Probe again, and run both trials again. Only the host can."""


@dataclass(frozen=True)
class StartSweep:
    """Time all-reduce through the validated script, into `evidence.sweep`. Only the host can."""


@dataclass(frozen=True)
class CancelSweep:
    """The verdict, and the sizes measured so far, are kept."""


@dataclass(frozen=True)
class ApplyFix:
    """Open this machine's firewall as its findings propose."""


@dataclass(frozen=True)
class UndoFix:
    """Take back unhang's firewall changes on this machine."""


@dataclass(frozen=True)
class Answer:
    yes: bool


@dataclass(frozen=True)
class Finish:
    """End an interactive checkup. Before a verdict, this cancels it."""


Request = (
    AddPeer
    | Choose
    | Retest
    | StartSweep
    | CancelSweep
    | ApplyFix
    | UndoFix
    | Answer
    | Proposal
    | Finish
)
