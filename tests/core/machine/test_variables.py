import re
import subprocess
import sys
import venv

import pytest

from tests.core import builders
from unhang.core.base.errors import BadInput
from unhang.core.machine.variables import collect, collect_all, procs_in
from unhang.core.model.machine import Lookup
from unhang.core.model.variables import KNOWN

WANTED = {"MASTER_ADDR": "192.168.1.10", "GLOO_SOCKET_IFNAME": "Wi-Fi 2"}


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("HF_HOME", str(tmp_path))
    for name in KNOWN:
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "MASTER_ADDR=192.168.1.10\nGLOO_SOCKET_IFNAME=Wi-Fi 2\nAPI_KEY=secret",
        "# für später\r\nexport master_addr = '192.168.1.10' # alpha\r\n"
        'GLOO_SOCKET_IFNAME="Wi-Fi 2"\r\n',
        "@echo off\r\nSET MASTER_ADDR=192.168.1.10\r\n"
        'set "GLOO_SOCKET_IFNAME=Wi-Fi 2"\r\npython train.py',
        "$env:MASTER_ADDR = \"192.168.1.10\"\n$Env:GLOO_SOCKET_IFNAME='Wi-Fi 2'",
        "export MASTER_ADDR=192.168.1.10 GLOO_SOCKET_IFNAME='Wi-Fi 2'; export MASTER_ADDR",
        "H=192.168.1.10; RANK=3\nunset RANK\n"
        'MASTER_ADDR=$H \\\n  GLOO_SOCKET_IFNAME="Wi-Fi 2" python train.py WORLD_SIZE=9',
        "#!/bin/sh\nset -e\nIP=192.168.1.10\nMASTER_ADDR=${IP}\nRANK=\n"
        "GLOO_SOCKET_IFNAME='Wi-Fi 2'",
    ],
)
def test_env_files_as_people_save_them(tmp_path, text, encoding):
    (tmp_path / "job.env").write_bytes(text.encode(encoding))
    assert collect(tmp_path / "job.env") == WANTED


def test_only_distributed_settings_are_collected_and_the_file_wins(tmp_path, monkeypatch):
    for name, value in {"RANK": "1", "WORLD_SIZE": "", "MASTER_PORT": "1", "TOKEN": "x"}.items():
        monkeypatch.setenv(name, value)
    (tmp_path / "job.env").write_text("MASTER_PORT=2")
    assert collect(tmp_path / "job.env") == {"MASTER_PORT": "2", "RANK": "1"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"RANK=0\nMASTER_ADDR: 192.168.1.10", "NAME=value"),
        (b"MASTER_ADDR=$(hostname -I)", "only a shell"),
        (b"export RANK=$1", "only a shell"),
        (b"A=1", "sets no distributed variable"),
        (b"RANK=" + b"1" * 2000, "longer than"),
        (b"#" * 2**21, "larger than"),
    ],
    ids=["yaml", "command", "argument", "unrelated", "long value", "large file"],
)
def test_unusable_env_files(tmp_path, content, cause):
    (tmp_path / "job.env").write_bytes(content)
    with pytest.raises(BadInput, match=cause):
        collect(tmp_path / "job.env")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("RANK=xx\n" + "RANK=$RANK$RANK\n" * 60, "longer than the limit"),
        ("RANK=1\n" * 100_000, "more than 10000 lines"),
        ("RANK" + "=" * 10**6, "more than 4000 characters"),
        ("MASTER_PORT=29500\nMASTER_ADDR=al\0pha\n", "not text"),
    ],
    ids=["doubling", "many lines", "a long line", "NUL"],
)
def test_a_file_past_a_limit_is_refused(tmp_path, text, cause):
    (tmp_path / ".env").write_text(text)
    with pytest.raises(BadInput, match=cause):
        collect(tmp_path / ".env")


ADDRESS, PORT = {"MASTER_ADDR": "192.168.77.10"}, {"MASTER_PORT": "29500"}
SIZES = {"WORLD_SIZE": "8", "LOCAL_WORLD_SIZE": "4"}
SECOND_NODE = {**ADDRESS, **PORT, **SIZES, "NODE_RANK": "1"}


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ('export MASTER_ADDR="${MASTER_ADDR:-"192.168.77.10"}"', ADDRESS),
        ("export MASTER_PORT=29500 && export MASTER_ADDR=192.168.77.10", ADDRESS | PORT),
        ("cd job && MASTER_ADDR=192.168.77.10 python train.py", ADDRESS),
        ("MASTER_ADDR=192.168.77.10 nohup python train.py &", ADDRESS),
        ("MASTER_ADDR=192.168.77.10 ./run.sh", ADDRESS),
        ("@set MASTER_ADDR=192.168.77.10", ADDRESS),
        ("set DATA=C:\\data\\\nset MASTER_PORT=29500", PORT),
        ('$env:MASTER_ADDR="192.168.77.10"; $env:MASTER_PORT="29500"', ADDRESS | PORT),
        ('$h = "192.168.77.10"\n$env:MASTER_ADDR = $h', ADDRESS),
        ("[job]\nURL=x://y?a=1&b=(2\nKEY=a$(b'c\nmy.name=it's\nMASTER_PORT = 29500", PORT),
        ("Settings (for beta)\nURL=a;b\nMASTER_PORT = 29500", PORT),
        ("export LOG=$(date)/$1 MASTER_PORT=29500\npython train.py --seed $RANDOM", PORT),
        ("python get_data.py\nexport MASTER_PORT=29500\nuv run train.py", PORT),
        ("RANK=3\nexport MASTER_PORT=29500\npython train.py", PORT),
        (
            "export RANK=5 MASTER_ADDR=unused\nconda run -n ml torchrun --nnodes 2 --nproc 4 "
            "--node-rank=1 --master_addr 192.168.77.10 train.py --nnodes 9",
            SECOND_NODE,
        ),
        (
            "accelerate launch --multi_gpu --num_machines 2 --num_processes 8 --machine_rank 1 "
            "--main_process_ip 192.168.77.10 --main_process_port=29500 train.py",
            SECOND_NODE,
        ),
        (
            "torchrun --nnodes 1:4 --nproc-per-node gpu --rdzv-backend c10d "
            "--rdzv-endpoint [fd77::10]:29500 train.py",
            {"MASTER_ADDR": "fd77::10", **PORT},
        ),
    ],
)
def test_launch_files(tmp_path, text, wanted):
    (tmp_path / "job").write_text(text)
    assert collect(tmp_path / "job") == wanted


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("\nexport WORLD_SIZE=$SLURM_NTASKS", "line 2: .* WORLD_SIZE, because SLURM_NTASKS is not"),
        ("H=$(hostname)\n\ntorchrun --nnodes 2 --master-addr $H a.py", r"line 1: .*\$\(hostname\)"),
        ('#!/bin/sh\ntorchrun "$@"', "line 2: "),
        ("set A=1\ntorchrun --nnodes 2 ^ \n --node-rank 1 a.py", "line 2: .*no script"),
        ("for ((i=0; i<2; i++)); do RANK=$i python a.py; done", "line 1: .*RANK"),
        ('CMD="torchrun --nnodes 2 a.py"\nsrun bash -c "$CMD"', "line 2: .*srun"),
        ("set A=1\nset RANK=%1", "line 2: .*RANK"),
        ("param($Rank = 0)\n$env:RANK = $Rank", "line 1: .*argument"),
        ("RANK=0 python a.py &\nRANK=1 python a.py", "lines 1 and 2: .*RANK"),
        ("RANK=0\npython a.py", "does not export RANK"),
        ("export RANK=0\nsource gone.sh", "line 2: it loads gone.sh"),
        ("export RANK=0\nsource job", "nested too deeply|too many steps"),
        ("export RANK=0\ndocker run img torchrun a.py", "line 2: .*docker"),
        ("export RANK=0\nif true; then\nRANK=1", "cannot read"),
    ],
)
def test_what_cannot_be_known_is_said_with_its_line(tmp_path, text, said):
    (tmp_path / "job").write_text(text)
    with pytest.raises(BadInput, match=said):
        collect(tmp_path / "job")


def test_a_loaded_file_is_read_and_nothing_is_run(tmp_path):
    (tmp_path / "shared.sh").write_text(f"N=4\nX=$(touch {tmp_path}/ran)")
    (tmp_path / "job.sh").write_text(
        "source .venv/bin/activate\n. ./shared.sh\ntorchrun --nproc-per-node $N train.py"
    )
    assert procs_in(collect(tmp_path / "job.sh")) == 4
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "line",
    [
        "source profiles/net.sh",
        ". ./conda-project/net.sh",
        "source venv/bin/activate",
        'eval "export GLOO_SOCKET_IFNAME=eth7 # profile"',
    ],
)
def test_a_setting_counts_in_a_file_that_seems_to_set_up_the_shell(tmp_path, line):
    venv.create(tmp_path / "venv")
    for name in "profiles/net.sh", "conda-project/net.sh", "venv/bin/activate":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        with (tmp_path / name).open("a") as file:
            file.write("export GLOO_SOCKET_IFNAME=eth7\n")
    hook = 'eval "$(conda shell.bash hook)"; source $(conda info --base)/etc/profile.d/conda.sh'
    (tmp_path / "job.sh").write_text(f"{hook}\n{line}\npython train.py")
    assert collect(tmp_path / "job.sh")["GLOO_SOCKET_IFNAME"] == "eth7"


@pytest.mark.skipif(sys.platform == "win32", reason="there is no bash")
@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".bashrc", "IF=eth1\nexport GLOO_SOCKET_IFNAME=$IF\n"),
        (".bashrc", "case $- in\n *i*) ;;\n *) return;;\nesac\nexport GLOO_SOCKET_IFNAME=eth1\n"),
        (".bashrc", "unused() {\nexport GLOO_SOCKET_IFNAME=eth1\n}\nexport RANK=1\n"),
        (".profile", 'if false; then :; fi\n. "$HOME/net"\n. "$HOME/gone"\n'),
        ("load_modules.sh", 'eval "$(echo A=1)"\nsource ~/net\n'),
    ],
)
def test_a_file_that_sets_up_the_shell_gives_what_bash_gives(tmp_path, monkeypatch, name, text):
    (tmp_path / name).write_text(text)
    (tmp_path / "net").write_text("export GLOO_SOCKET_IFNAME=eth2\n")
    (job := tmp_path / "job.sh").write_text(f"export MASTER_PORT=1\nsource ~/{name}\nenv\n")
    monkeypatch.setenv("HOME", str(tmp_path))
    real = subprocess.run(["bash", job], capture_output=True, text=True).stdout
    settings = dict(re.findall(r"(?m)^(GLOO_SOCKET_IFNAME|RANK|MASTER_PORT)=(.*)", real))
    assert collect(job) == settings


@pytest.mark.parametrize(
    ("name", "text", "severity"),
    [
        ("env.sh", "#!/bin/bash\nexport MASTER_ADDR=192.168.77.10\n", "error"),
        ("job.env", "export MASTER_ADDR='192.168.77.10'\n", "error"),
        ("run.sh", "H=192.168.77.10\ntorchrun --nnodes 2 --master-addr $H a.py --lr 1\n", "error"),
        ("run.sh", "MASTER_PORT=29500 python train.py\n", "error"),
        ("run.sh", "MASTER_PORT=29500 \\\n  python train.py --lr 1\n", "error"),
        ("run.sh", "if true; then\n  export MASTER_PORT=29500\nfi\n", "error"),
        ("env.sh", "export MASTER_PORT=29500\n", "warning"),
        ("env.sh", "export MASTER_ADDR=192.168.77.10 # alpha\n", "info"),
        (".env", "MASTER_ADDR=192.168.77.10\n", "info"),
        ("run.cmd", "set MASTER_ADDR=192.168.77.10\n", None),
        ("run.ps1", "$env:MASTER_ADDR = '192.168.77.10'\n", None),
    ],
)
def test_windows_line_ends(tmp_path, name, text, severity):
    (file := tmp_path / name).write_text(text)
    meant, nothing, _ = collect_all(file)
    file.write_text(text, newline="\r\n")
    read, line_ends, _ = collect_all(file)
    assert (read, nothing) == (meant, None)
    evidence = builders.probed(builders.machine(0), builders.machine(1, line_ends=line_ends))
    findings = builders.report(builders.with_trial(evidence, "as-is", "passed")).findings
    found = [(f.machine, f.severity) for f in findings if f.code == "windows-line-ends"]
    assert found == [("beta", severity)] * bool(severity)


@pytest.mark.parametrize(
    ("flags", "own_name", "on_beta", "at_fault"),
    [
        ("", "192.168.77.10", ("192.168.77.10",), []),
        ("", "127.0.1.1", ("192.168.77.10",), ["alpha"]),
        ("--rdzv-conf a=1,is_host=True", "127.0.1.1", ("192.168.77.10",), []),
        ("--rdzv_conf=is_host=0", "192.168.77.10", ("192.168.77.10",), ["alpha"]),
        ("", "192.168.77.10", (), ["beta"]),
        ("", "192.168.77.10", ("127.0.1.1",), ["beta"]),
    ],
)
def test_a_c10d_rendezvous(tmp_path, flags, own_name, on_beta, at_fault):
    (file := tmp_path / "run.sh").write_text(
        f"torchrun --nnodes 2 --rdzv-backend c10d --rdzv-endpoint 192.168.77.10 {flags} a.py"
    )
    c10d = collect_all(file).c10d
    evidence = builders.probed(
        builders.machine(0, resolves_to=(own_name,), c10d=c10d),
        builders.machine(1, c10d=c10d, c10d_master=Lookup("alpha", on_beta)),
    )
    found = builders.found(evidence)
    assert [machine for code, machine in found if code == "c10d-name-wrong"] == at_fault


def test_the_line_ends_of_a_loaded_file_count(tmp_path):
    (tmp_path / "run.sh").write_text("source hosts\nexport MASTER_ADDR=$HEAD\npython a.py\n")
    (tmp_path / "hosts").write_bytes(b"HEAD=alpha\r\n")
    found = collect_all(tmp_path / "run.sh").line_ends
    assert (found.files, found.variables) == ((str(tmp_path / "hosts"),), ("MASTER_ADDR",))


@pytest.mark.parametrize(
    ("adapter", "code_page"),
    [
        ("以太网", "gbk"),
        ("乙太網路", "cp950"),
        ("イーサネット", "cp932"),
        ("이더넷", "cp949"),
        ("Conexão", "cp1252"),
        ("Conexão", "cp850"),
        ("Сеть", "cp866"),
    ],
)
@pytest.mark.parametrize("line", ["set {}={}", '$env:{} = "{}"', "{}={}"])
def test_a_code_page_is_never_guessed(tmp_path, line, adapter, code_page):
    file, setting = tmp_path / "job", line.format("GLOO_SOCKET_IFNAME", adapter)
    for encoding in "utf-8", "utf-8-sig", "utf-16":
        file.write_text(setting, encoding)
        assert collect(file) == {"GLOO_SOCKET_IFNAME": adapter}
    file.write_text(setting, code_page)
    with pytest.raises(BadInput, match="not saved as UTF-8"):
        collect(file)
    file.write_text(f"{line.format('NOTE', adapter)}\n{line.format('RANK', 1)}", code_page)
    assert collect(file) == {"RANK": "1"}


@pytest.mark.long
def test_a_file_at_the_limit_is_read(tmp_path):
    lines = (f"if [ -f {n} ]; then export V{n}=$(date); fi\n" for n in range(9999))
    (tmp_path / "job.sh").write_text("".join([*lines, "export RANK=1"]))
    assert collect(tmp_path / "job.sh") == {"RANK": "1"}


@pytest.mark.long
@pytest.mark.parametrize("name", ["accelerate/default_config.yaml", "two.yaml", "two.json"])
def test_accelerates_configuration_supplies_what_its_flags_leave_out(tmp_path, name):
    from accelerate.commands.config.config_args import ClusterConfig

    config = ClusterConfig("LOCAL_MACHINE", "MULTI_GPU", "no", False, False, num_processes=8)
    config.num_machines, config.main_process_ip, config.main_process_port = (
        2,
        "192.168.77.10",
        29500,
    )
    (tmp_path / "accelerate").mkdir()
    (config.to_json_file if name.endswith("json") else config.to_yaml_file)(tmp_path / name)
    flag = "" if "default" in name else f"--config_file {name}"
    (tmp_path / "run.sh").write_text(f"accelerate launch {flag} --machine_rank 1 train.py")
    assert collect(tmp_path / "run.sh") == SECOND_NODE


def test_accelerates_configuration_must_be_there(tmp_path):
    (tmp_path / "run.sh").write_text("accelerate launch --config_file two.yaml train.py")
    with pytest.raises(BadInput, match=r"two\.yaml, which cannot be read"):
        collect(tmp_path / "run.sh")


@pytest.mark.parametrize(
    "command",
    [
        "vllm serve m --nnodes 2 --node-rank 1 --master-addr $HEAD --master-port 29501 --headless",
        "nohup python -m sglang.launch_server --node-rank=1 --dist-init-addr $HEAD:29501 &",
    ],
)
def test_the_script_of_a_model_server(tmp_path, command):
    script = tmp_path / "serve.sh"
    script.write_text(f"HEAD=10.0.0.1\nexport VLLM_HOST_IP=10.0.0.2\nSGLANG_HOST_IP=x\n{command}\n")
    assert collect(script) == {
        "MASTER_ADDR": "10.0.0.1",
        "MASTER_PORT": "29501",
        "NODE_RANK": "1",
        "VLLM_HOST_IP": "10.0.0.2",
    }
