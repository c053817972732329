"""Failures that a user can act on. Their text is shown as it is, without a traceback."""

from ..agent.masking import masked_text


class UnhangError(Exception):
    """Something stopped the work, and the message names the cause."""

    def __str__(self) -> str:
        """It may quote a line of the user's, and is pasted into issues."""
        return masked_text(super().__str__())


class BadInput(UnhangError):
    """What the user typed or supplied cannot be used."""
