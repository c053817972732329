"""The checkup in real Podman containers, from outside."""

import signal

import pytest

from tests.lab import podman, sshd
from tests.lab.firewalls import require
from tests.lab.hosts import PYTHON, wait_for
from tests.lab.rows import CODE

SECRET = "hf_" + "aB3dE6gH9" * 4


def codes(report, severity):
    return [(f["code"], f["machine"]) for f in report["findings"] if f["severity"] == severity]


def settings(container):
    """All that the engine knows of how it was created."""
    config, host = container["Config"], container["HostConfig"]
    own = ("CreateCommand", "Annotations", "Hostname", "LogConfig", "Binds")
    found = {**config, **host, "Mounts": sorted(map(str, container["Mounts"]))}
    found["Env"] = sorted(entry for entry in found["Env"] if not entry.startswith("HOSTNAME="))
    found["Ulimits"] = sorted(map(str, found["Ulimits"]))
    return {key: value for key, value in found.items() if key not in own}


def test_the_corrected_command_changes_only_what_was_wrong(lab):
    alpha, beta = lab.pair()
    for host in alpha, beta:
        podman.install(host, mark=host.name)
    podman.run(alpha, "--ipc=host")
    podman.run(
        beta,
        *(f"--env=HF_TOKEN={SECRET}", "--env=NOTE=it's two words", "--workdir=/project", "--tty"),
        *("--cap-add=SYS_PTRACE", "--device=/dev/null:/dev/sink", "--tmpfs=/scratch:size=1m"),
        *("--volume=data:/my data:ro", "--add-host=nas:192.168.77.5", "--entrypoint=env"),
        *podman.limits(memlock=65536),
        network="none",
    )
    before = podman.inspect(beta)
    inside = ("--container", "trainer", "--json")
    joiner = beta.unhang("join", CODE, "--peer", alpha.address, *inside)
    host = alpha.unhang("host", "--code", CODE, *inside).wait()
    assert (host.report["verdict"], host.report["scripts"]) == ("blocked", [])
    assert codes(host.report, "error") == [("container-network", "beta")]
    warnings = [("container-shm-small", "beta"), ("container-images-differ", None)]
    assert codes(host.report, "warning") == warnings
    assert SECRET not in host.output + joiner.wait().output

    [command] = host.report["findings"][0]["fix"]["commands"]
    beta.sh(command)
    cured = {"NetworkMode": "host", "ShmSize": 8 * 2**30}
    assert settings(podman.inspect(beta, "trainer-fixed")) == {**settings(before), **cured}
    assert podman.inspect(beta)["State"] == before["State"]
    wait_for(lambda: not podman.leftovers(beta), what="the workers to end")


def test_each_container_that_cannot_be_used_says_why(lab):
    host = lab.host("alpha")

    def refusal(*arguments, wrapper=()):
        done = host.run(*wrapper, "unhang", "check", "--container", *arguments)
        assert done.returncode == 2 and "Traceback" not in done.output, done.output
        return " ".join(done.output.split())

    podman.install(host)
    podman.run(host, name="bare", python=False)
    assert "is not the name of a container" in refusal("vllm/vllm-openai:latest")
    assert "podman has no container tariner. Running now: bare." in refusal("tariner")
    assert "has no Python 3.8 or later as python, python3" in refusal("bare")
    host.sh("podman kill bare; podman wait bare")
    assert 'is not running: its state is exited. Start it with "podman start' in refusal("bare")


@pytest.mark.long
def test_dockers_own_client(lab):
    host = lab.host("alpha")
    podman.install(host)
    podman.run(host, "--read-only", "--read-only-tmpfs=false", "--shm-size=1g")
    podman.serve_docker(host)
    report = host.unhang("check", "--container", "trainer", "--json").wait().report
    assert report["verdict"] == "works" and report["validated"]
    assert report["plan"]["nodes"][0]["container"] == ["docker", "trainer"]

    host.sh("chown nobody ../docker.sock; chmod 600 ../docker.sock")
    as_a_user = ("setpriv", "--bounding-set=-dac_override,-dac_read_search")
    done = host.run(*as_a_user, "unhang", "check", "--container", "other")
    assert "no permission to use docker's socket" in done.output and done.returncode == 2


@pytest.mark.long
def test_nothing_stays_in_the_container_of_a_killed_checkup(lab):
    host = lab.host("alpha")
    podman.install(host)
    podman.run(host)
    checkup = host.unhang("check", "--container", "trainer").expect("Running the launch script")
    wait_for(lambda: len(podman.leftovers(host)) > 6, what="the script to start its ranks")
    checkup.process.send_signal(signal.SIGKILL)
    wait_for(lambda: not podman.leftovers(host), 30, "the container to be empty")


@pytest.mark.long
def test_over_ssh_with_another_name_and_the_containers_own_settings(lab):
    alpha, beta = sshd.pair(lab)
    for host in alpha, beta:
        podman.install(host)
    podman.run(alpha, "--ipc=host", "--env=GLOO_SOCKET_IFNAME=eth7")
    podman.run(beta, "--ipc=host", "--hostname=nameless", "--no-hosts", name="node-2")
    names = ("--container", "trainer", "--ssh-container", "node-2")
    report = alpha.unhang("host", "--ssh", "trainer", *names, "--json").wait().report
    assert report["verdict"] == "fixed"
    expected = {("interface-missing", "alpha"), ("hostname-unresolved", "beta")}
    assert set(codes(report, "error")) == expected


@pytest.mark.long
def test_what_the_entry_point_and_bashrc_export_is_among_the_settings(lab):
    host = lab.host("alpha")
    podman.install(host)
    (host.home / ".bashrc").write_text("export MASTER_PORT='29511' X=$Y  # mine\n")
    (host.home / "entry").write_text('#!/bin/sh\nexport GLOO_SOCKET_IFNAME=eth7\nexec "$@"\n')
    (host.home / "entry").chmod(0o755)
    podman.run(host, "--entrypoint=/project/entry", "--env=HOME=/project", "--shm-size=1g")
    report = host.unhang("check", "--container", "trainer", "--json").wait().report
    assert codes(report, "error") == [("interface-missing", "alpha")]
    assert report["evidence"]["machines"][0]["variables"]["MASTER_PORT"] == "29511"


@pytest.mark.long
def test_a_rootless_network_with_the_machines_own_address(lab):
    """As Podman 5 sets one up with pasta, for which slirp4netns stands in."""
    require("slirp4netns")
    alpha, beta = lab.pair()
    inside = f"""
        mount -t sysfs sysfs /sys; mount -t tmpfs tmpfs /run; touch /run/.containerenv; echo "$$"
        until ip link set eth0 up 2>/dev/null; do sleep 0.1; done
        ip link set lo up; ip address add {alpha.address}/32 dev eth0
        ip route add default via 10.0.2.2 dev eth0 onlink
        exec unhang host --code '{CODE}' --peer {beta.address} --json --python {PYTHON}"""
    host = alpha.start("unshare", "-nm", "sh", "-ec", inside).expect("\n")
    alpha.start("slirp4netns", "--disable-host-loopback", host.stdout.strip(), "eth0")
    report = beta.unhang("join", CODE, "--json").wait().report
    assert codes(report, "error") == [("nat", "alpha")]
