"""Runs the user's own job unchanged, and says why it stalls."""

from .following import DEFAULT_STALL, Outcome, watch

__all__ = ["DEFAULT_STALL", "Outcome", "watch"]
