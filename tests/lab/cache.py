"""Large tools that the tests install once, into the user's cache folder."""

import shutil
import subprocess
import sys

import platformdirs

from tests.conftest import cannot_run

FOLDER = platformdirs.user_cache_path("unhang-tests")


def installed(name):
    """The folder of a tool that .ci/tools has installed."""
    if not (FOLDER / name / ".complete").exists():
        cannot_run(f"{name} is not installed: run .ci/tools")
    return FOLDER / name


def install(name, fill):
    """Call `fill(folder)`, unless that has been done to the end before."""
    folder = FOLDER / name
    FOLDER.mkdir(parents=True, exist_ok=True)
    if not (folder / ".complete").exists():
        print(f"Installing {name} into {folder}", flush=True)
        shutil.rmtree(folder, ignore_errors=True)
        fill(folder)
        (folder / ".complete").touch()
    return folder


def from_conda_forge(folder, *specifications):
    if not shutil.which("micromamba"):
        raise SystemExit("This needs micromamba on PATH.")
    create = ["micromamba", "create", "-q", "-y", "-p", folder, "-c", "conda-forge"]
    subprocess.run([*create, *specifications], check=True)


def old_python():
    """The oldest training interpreter that unhang supports."""

    def fill(folder):
        from_conda_forge(folder, "python=3.8", "pytorch=1.10.2=cpu*")

    return install("python-3.8-torch-1.10.2", fill) / "bin" / "python"


def deepspeed():
    """A folder for PYTHONPATH. The rest of what it needs is in the tests' own environment."""

    def fill(folder):
        pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", folder]
        packages = ["deepspeed==0.20.4", "einops", "hjson", "msgpack", "ninja", "py-cpuinfo"]
        subprocess.run([*pip, *packages], check=True)

    return install("deepspeed-0.20.4", fill)
