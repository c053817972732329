"""Sets up whatever is missing in this checkout, then opens the wizard, tests or builds.

python3 packaging/bootstrap.py wizard
python3 packaging/bootstrap.py test [PYTEST ARGUMENTS]
python3 packaging/bootstrap.py quick [PYTEST ARGUMENTS]
python3 packaging/bootstrap.py bundle [--out DIR]
python3 packaging/bootstrap.py bundle-wine [--out DIR]
"""

from __future__ import annotations

import hashlib
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = str(VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python"))
IS_ROOT = hasattr(os, "geteuid") and os.geteuid() == 0
SIDE_BY_SIDE = (f"-n{min((os.cpu_count() or 1) + 1, 8)}", "--maxschedchunk=1")
"""Lab hosts are isolated, and often wait."""
SERVICES = {"firewalld": "firewalld", "openssh-server": "ssh"}
"""The lab starts these inside its own hosts. They must not start on the machine itself."""
MINORS = range(11, 15)
"""Of Python 3. ahocorasick-rs has no wheel for a later one."""
SUITS = (
    f"import sys, sysconfig; sys.exit(sys.version_info[:2] not in {[(3, n) for n in MINORS]}"
    " or sys.maxsize < 2**32 or sysconfig.get_config_var('Py_GIL_DISABLED') or 0)"
)
"""Qt has no wheel for a 32-bit or a free-threaded Python."""


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def attempt(*command: str) -> bool:
    say("+ " + " ".join(command))
    environment = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
    return subprocess.call(command, cwd=ROOT, env=environment) == 0


def run(*command: str) -> None:
    if not attempt(*command):
        sys.exit(f"Setting up failed at: {' '.join(command)}")


def succeeds(*command: str) -> bool:
    return subprocess.run(command, capture_output=True).returncode == 0


def install_system_packages(*names: str) -> None:
    """Someone who may not use sudo goes on without them. What really needs one then says so."""
    if not shutil.which("apt-get"):
        return
    query = ["dpkg-query", "-W", "-f", "${db:Status-Status} ${Package} ${Provides}\n"]
    rows = subprocess.run(query, capture_output=True, text=True).stdout.replace(",", " ")
    have = {
        word for row in rows.splitlines() if row.startswith("installed") for word in row.split()
    }
    missing = [name for name in names if name not in have]
    if not missing:
        return
    say(f"This machine lacks these system packages: {' '.join(missing)}")
    sudo = [] if IS_ROOT else ["sudo"]
    if sudo and not (shutil.which("sudo") and attempt("sudo", "true")):
        return say("Going on without them. An administrator can install them with apt.")
    for package in SERVICES.keys() & missing if Path("/run/systemd/system").exists() else ():
        run(*sudo, "systemctl", "mask", SERVICES[package])
    attempt(*sudo, "apt-get", "update", "-qq")  # It fails if any one of the sources is stale.
    run(*sudo, "apt-get", "install", "-y", "-q", "--no-install-recommends", *missing)


def make_environment() -> None:
    if os.path.exists(PYTHON) and not succeeds(PYTHON, "-c", SUITS):
        sys.exit(f"{VENV} has a Python that unhang cannot use. Delete it, and start again.")
    if not (os.path.exists(PYTHON) and succeeds(PYTHON, "-m", "pip", "--version")):
        if not succeeds(sys.executable, "-c", "import ensurepip"):
            install_system_packages("python3-venv")
        run(sys.executable, "-m", "venv", str(VENV))


def install_python_packages(purpose: str, *arguments: str) -> None:
    """Once for each state of pyproject.toml."""
    digest = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()
    stamp = VENV / f"{purpose}.installed"
    if stamp.exists() and stamp.read_text() == digest:
        return
    began = time.monotonic()
    say(f"Step 1 of 3: making the environment {VENV}")
    make_environment()
    say("Step 2 of 3: installing the libraries")
    run(PYTHON, "-m", "pip", "install", *arguments)
    say("Step 3 of 3: installing unhang")
    run(PYTHON, "-m", "pip", "install", "--quiet", "--no-deps", "--editable", ".")
    stamp.write_text(digest)
    say(f"Installed in {time.monotonic() - began:.0f} s. The next start skips these steps.")


def requirements(*extras: str) -> list[str]:
    import tomllib

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    more = [line for extra in extras for line in project["optional-dependencies"][extra]]
    return [*project["dependencies"], *more]


def without_torch(*extras: str) -> list[str]:
    return [line for line in requirements(*extras) if not line.startswith("torch")]


def listed_in(name: str) -> list[str]:
    return (ROOT / name).read_text().split()


def for_pyinstaller() -> list[str]:
    """Debian's own Python keeps its shared library in another package."""
    library = [f"libpython3.{sys.version_info.minor}"] if sys.base_prefix == "/usr" else []
    return ["binutils", *library]


def wizard() -> list[str]:
    """The torch to test is the user's own. One is downloaded only if they have none."""
    install_system_packages(*listed_in("packaging/qt-packages"))
    install_python_packages("wizard", *without_torch())
    if not has_training_interpreter():
        say("No Python with torch was found, so torch is installed too. It can take several GB.")
        say("If you have one, press Ctrl-C, activate its environment, and start again.")
        pinned = [line for line in requirements("dev") if line.startswith("torch==")]
        run(PYTHON, "-m", "pip", "install", *pinned)
    return [PYTHON, "-m", "unhang.app"]


def has_training_interpreter() -> bool:
    """An active environment, or one that the wizard itself would find."""
    active = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
    search = (
        "from unhang.core.machine.interpreters import find_interpreters; "
        "raise SystemExit(not any(found.torch_version for found in find_interpreters()))"
    )
    return bool(active and Path(active) != VENV) or succeeds(PYTHON, "-c", search)


def quick() -> list[str]:
    install_system_packages(*listed_in("packaging/qt-packages"))
    install_python_packages("tests", *requirements("dev"))
    return [PYTHON, "-m", "pytest", "-m", "not (lab or slow or long or gpu)"]


def test() -> list[str]:
    """The lab needs root. For anyone else its tests are skipped, and its tools not installed."""
    if not IS_ROOT:
        quick()
        return [PYTHON, "-m", "pytest", *SIDE_BY_SIDE]
    make_environment()
    system = [*listed_in("packaging/qt-packages"), *for_pyinstaller(), *listed_in(".ci/packages")]
    with ThreadPoolExecutor() as pool:  # each takes a minute or two, on one core
        apt = pool.submit(install_system_packages, *system)
        install_python_packages("tests", *requirements("dev"))
        apt.result()
    if shutil.which("micromamba"):
        run("bash", ".ci/tools")
    else:
        say("Without micromamba, the tests that need PowerShell or Windows Python are skipped.")
    return [PYTHON, "-m", "pytest", *SIDE_BY_SIDE]


def bundle() -> list[str]:
    """For the system that this runs on."""
    install_system_packages(*for_pyinstaller(), *listed_in("packaging/qt-packages"))
    install_python_packages("bundle", *without_torch("bundle"))
    return [PYTHON, str(ROOT / "packaging/bundle/build.py")]


def bundle_wine() -> list[str]:
    """For Windows, from Linux."""
    install_system_packages("wine", "wine64", "binutils")
    install_python_packages("wine", "pip")
    return [PYTHON, str(ROOT / "packaging/bundle/wine.py")]


def other_python() -> list[str]:
    """A training environment that is active hides the system's Python, and stays active."""
    names = ["python3", *(f"python3.{minor}" for minor in MINORS)]
    found = (shutil.which(name, path=folder) for folder in os.get_exec_path() for name in names)
    launched = [["py", f"-3.{minor}"] for minor in reversed(MINORS) if shutil.which("py")]
    for command in [*launched, *([path] for path in found if path)]:
        if succeeds(*command, "-c", SUITS):
            return command
    sys.exit(
        f"unhang needs a 64-bit Python from 3.{MINORS[0]} to 3.{MINORS[-1]} that is not "
        "free-threaded, and none is on PATH. Install one beside the Python that you train with, "
        "which can be older or newer, or use the bundle (docs/install.md)."
    )


def main() -> None:
    tasks = {
        "wizard": wizard,
        "test": test,
        "quick": quick,
        "bundle": bundle,
        "bundle-wine": bundle_wine,
    }
    if len(sys.argv) < 2 or sys.argv[1] not in tasks:
        sys.exit(__doc__)
    if not succeeds(sys.executable, "-c", SUITS):
        sys.exit(subprocess.call([*other_python(), *sys.argv]))
    command = [*tasks[sys.argv[1]](), *sys.argv[2:]]
    if sys.argv[1] in ("test", "quick"):
        os.chdir(ROOT)
    if os.name == "nt":
        sys.exit(subprocess.call(command))
    os.execv(PYTHON, command)


if __name__ == "__main__":
    main()
