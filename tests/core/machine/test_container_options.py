"""Fields that only Docker's engine writes, from its API's reference. The lab has real Podman."""

from unhang.core.agent.relay.engine import folder_inside
from unhang.core.machine.container_options import (
    can_be_repeated,
    has_own_variables,
    run_command,
    run_options,
)

IMAGE = {"Config": {"Entrypoint": ["vllm", "serve"], "Env": ["PATH=/bin"], "WorkingDir": "/app"}}


def container(mounts=(), config=None, **host):
    return {"Config": {**IMAGE["Config"], **(config or {})}, "HostConfig": host, "Mounts": mounts}


def test_gpus_keep_their_choice():
    requests = [
        {"Driver": "", "Count": -1, "DeviceIDs": None},
        {"Driver": "", "Count": 0, "DeviceIDs": ["0", "2"]},
        {"Driver": "cdi", "Count": 0, "DeviceIDs": ["nvidia.com/gpu=all"]},
    ]
    options = run_options(container(DeviceRequests=requests, Runtime="runc"), IMAGE)
    assert options == ["--gpus=all", '--gpus="device=0,2"', "--device=nvidia.com/gpu=all"]


def test_what_the_image_gives_is_not_repeated():
    plain = container(config={"Cmd": ["my/model"]}, ShmSize=2**26, IpcMode="private")
    assert (run_options(plain, IMAGE), run_command(plain, IMAGE)) == ([], ["my/model"])
    assert not has_own_variables(plain, IMAGE)
    assert has_own_variables(container(config={"Env": ["PATH=/opt/bin"]}), IMAGE)


def test_an_entry_point_of_several_words():
    own = container(config={"Entrypoint": ["bash", "-c"], "Cmd": ["sleep 9"]})
    assert run_options(own, IMAGE) == ["--entrypoint=bash"]
    assert run_command(own, IMAGE) == ["-c", "sleep 9"]


def test_a_folder_is_found_under_the_nearest_mount():
    pairs = ("/srv", "/all"), ("/srv/a", "/project"), ("/srv/ab", "/other")
    mounted = container([{"Source": a, "Destination": b, "RW": True} for a, b in pairs])
    assert folder_inside(mounted, "/srv/a/src") == "/project/src"
    assert folder_inside(mounted, "/srv/abc") == "/all/abc"
    assert folder_inside(mounted, "/opt") is None


def test_a_mount_keeps_its_options():
    bind = {"Type": "bind", "Source": "/a", "Destination": "/b"}
    mounts = [{**bind, "RW": False, "Mode": "ro,Z", "Propagation": "rslave"}]
    assert run_options(container(mounts), IMAGE) == ["--volume=/a:/b:ro,z,rslave"]
    assert can_be_repeated(container(mounts))


def test_no_command_is_given_that_would_make_another_container():
    part = {"Type": "volume", "VolumeOptions": {"Subpath": "data"}}
    assert not can_be_repeated(container(Mounts=[part]))
    assert not can_be_repeated(container(Mounts=[{"Type": "tmpfs"}]))
    assert not can_be_repeated(container(config={"Env": ["KEY=one\ntwo"]}))
