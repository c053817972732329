"""Real Podman in a lab host, with an image that has Python and torch mounted, and no unhang."""

import io
import json
import sys
import sysconfig
import tarfile
from pathlib import Path

from tests.lab.firewalls import require

IMAGE = "localhost/trainer"
PYTHON = "/opt/venv/bin/python"

CONFIGURATION = """
[containers]
cgroups = "disabled"
default_ulimits = []
[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
lock_type = "file"
runtime = "crun"
"""
STORAGE = """
[storage]
driver = "vfs"
runroot = "/run/containers/storage"
graphroot = "/var/lib/containers/storage"
"""


def install(host, mark=""):
    """Images with different marks are different images."""
    require("podman", "crun")
    settings = host.private_folder("/etc/containers")  # where a login over SSH finds them too
    (settings / "containers.conf").write_text(CONFIGURATION)
    (settings / "storage.conf").write_text(STORAGE)
    host.env["DOCKER_HOST"] = f"unix://{host.folder}/docker.sock"  # never this machine's Docker
    host.sh("mount -t tmpfs tmpfs /sys/fs/cgroup; mount -t tmpfs tmpfs /var/lib")
    _write_image(host.folder / "image.tar", mark)
    path = "ENV PATH=/opt/venv/bin:/usr/bin"
    host.sh(f"podman import -q --change '{path}' {host.folder}/image.tar {IMAGE}")


def run(host, *options, name="trainer", network="host", python=True):
    """Starts a container, with the host's home folder as /project. A bridge would add NAT rules."""
    assert network in ("host", "none")
    mounts = {"/usr": "/usr", sys.base_prefix: sys.base_prefix} if python else {}
    mounts |= {sysconfig.get_path("purelib"): "/opt/packages"} if python else {}
    if not python:
        mounts = {path: path for path in ("/usr/lib", "/usr/lib64", "/usr/bin/sleep")}
    volumes = [f"--volume={a}:{b}:ro" for a, b in mounts.items() if Path(a).exists()]
    done = host.run(
        *("podman", "run", "--detach", f"--name={name}", f"--network={network}", *volumes),
        *(f"--volume={host.home}:/project", "--env=OMP_NUM_THREADS=1", *options),
        *(IMAGE, "sleep", "infinity"),
    )
    assert done.returncode == 0, done.output


def serve_docker(host):
    """Podman answers Docker's own client, at DOCKER_HOST."""
    require("docker")
    host.start("podman", "system", "service", "--time=0", host.env["DOCKER_HOST"])
    host.sh("for _ in $(seq 300); do docker ps && exit; sleep 0.1; done; exit 1")


def limits(memlock):
    """With one limit given, Podman raises the others, and a lab host may not allow that."""
    return [f"--ulimit={limit}" for limit in (f"memlock={memlock}", "nofile=1024", "nproc=4096")]


def inspect(host, name="trainer"):
    return json.loads(host.sh(f"podman container inspect {name}"))[0]


def leftovers(host, name="trainer"):
    """The processes in the container but its first, and what is in its /tmp."""
    listing = "import glob; print(*glob.glob('/proc/[0-9]*'), *glob.glob('/tmp/unhang*'))"
    found = host.sh(f'podman exec {name} sh -c "echo /proc/\\$\\$; exec python -c \\"{listing}\\""')
    own, *rest = found.split()
    return [entry for entry in rest if entry not in (own, "/proc/1")]


def _write_image(file, mark):
    version = "python{}.{}".format(*sys.version_info)
    base = Path(sys.base_prefix, "bin", version)
    links = {name: f"usr/{name}" for name in ("bin", "lib", "lib64")} | {PYTHON[1:]: str(base)}
    texts = {
        "etc/passwd": "root:x:0:0::/root:/bin/sh\n",
        "etc/mark": mark,
        "opt/venv/pyvenv.cfg": f"home = {base.parent}\n",
        # As a plain folder on the path, whose own .pth files, and so unhang, are not loaded.
        f"opt/venv/lib/{version}/site-packages/packages.pth": "/opt/packages\n",
    }
    with tarfile.open(file, "w") as image:
        folder = tarfile.TarInfo("tmp")
        folder.type, folder.mode = tarfile.DIRTYPE, 0o1777
        image.addfile(folder)
        for name, target in links.items():
            link = tarfile.TarInfo(name)
            link.type, link.linkname = tarfile.SYMTYPE, target
            image.addfile(link)
        for name, text in texts.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text.encode())
            image.addfile(entry, io.BytesIO(text.encode()))
