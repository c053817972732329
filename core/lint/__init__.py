"""Finds distributed mistakes in Python source, without running or importing it.

The syntax tree is walked once for each of a few imagined ranks, with values worked out where the
source fixes them. The rules then compare what each rank would do.
"""

from .check import lint_files

__all__ = ["lint_files"]
