"""What this machine's firewalls do with the connections that a job needs."""

from collections.abc import Sequence

from ..model.firewall import FirewallResult, Need, Reading
from ..systems.local import SYSTEM
from . import tailscale
from .by_system import BY_SYSTEM
from .linux import saved


def read(needs: Sequence[Need], machine: int, program: str) -> tuple[Reading, ...]:
    """One reading for each need. It never prompts, and what goes wrong becomes "unknown"."""
    system = BY_SYSTEM[SYSTEM.name]
    try:
        answers = tailscale.add_to(needs, system.read(needs, program)) if needs else []
    except Exception as error:
        detail = f"Reading the firewall failed: {error!r:.300}."
        answers = [(FirewallResult("other", "unknown", detail),)] * len(needs)
    pairs = zip(needs, answers, strict=True)
    sudo, boot_files = system.has_sudo(), saved.files_in_use()
    return tuple(Reading(machine, need, results, sudo, boot_files) for need, results in pairs)


def prompt_notice(program: str) -> str:
    """For a firewall that asks the user when a program listens. Empty if it will not."""
    return BY_SYSTEM[SYSTEM.name].prompt_notice(program)
