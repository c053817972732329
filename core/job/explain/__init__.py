"""Finds the first cause of a failure in the logs of a job."""

from .inputs import explain_files, explain_text

__all__ = ["explain_files", "explain_text"]
