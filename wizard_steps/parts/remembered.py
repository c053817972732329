"""What the wizard fills in from last time. The pairing code is never among it."""

from dataclasses import dataclass, replace

from ...core.agent.masking import MASK, masked_text
from ...core.base.errors import BadInput
from ...core.systems.desktop import split_words


@dataclass
class Remembered:
    mode: str = "invite"
    peers: str = ""
    ssh: str = ""
    machines: int = 2
    python: str = ""
    """Empty while the user has kept the default, which follows the active environment."""
    container: str = ""
    container_python: str = ""
    backend: str = ""
    procs: str = ""
    port: str = ""
    env_file: str = ""
    out: str = ""
    script: str = ""
    arguments: str = ""
    command: str = ""
    project: str = ""
    job: str = ""

    def masked(self) -> "Remembered":
        arguments, command = masked_text(self.arguments), masked_text(self.command)
        return replace(self, arguments=arguments, command=command, job=masked_text(self.job))


def filled_in(command: str) -> str:
    """Refuses a remembered command that still has a gap where its secret was."""
    if MASK in command:
        raise BadInput(f"Passwords and tokens are not remembered. Type yours in place of {MASK}.")
    return command


def split_command(text: str) -> list[str]:
    try:
        return split_words(filled_in(text).replace("\\\n", " "))
    except ValueError as error:
        raise BadInput(f"Cannot read that as a command: {error}.") from None
