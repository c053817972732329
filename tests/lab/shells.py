"""A real PowerShell."""

import shutil

from tests.lab import cache


def powershell():
    """The path of PowerShell: the system's own, or else the one from .ci/tools."""
    return (
        shutil.which("powershell")
        or shutil.which("pwsh")
        or str(cache.installed("powershell") / "bin" / "pwsh")
    )


def install():
    cache.install("powershell", lambda folder: cache.from_conda_forge(folder, "powershell"))
