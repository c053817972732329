import shlex
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from unhang.core.agent.masking import masked_text, masked_words
from unhang.core.base.errors import BadInput
from unhang.core.machine.variables import collect
from unhang.core.model.findings import Finding, Fix
from unhang.core.model.report import Report
from unhang.core.reports.loading import parse_report
from unhang.core.reports.sharing import markdown

SECRET = "Zq7vK2mWx9Lp4Rt8Yb3Nc6Hd"
COMMIT = "54de2ac0f3b19c7e8a6d4b2f1e0c9a8b7d6e5f40"

NAMED = [
    "--hub_token @",
    "--hf-token=@",
    "--accessToken=@",
    "--passphrase @",
    "--password '@ and more @'",
    "--db-pass @",
    "--key @",
    "-Password @",
    "--neptune_token @",
    "+wandb.api_key=@",
    "AWS_SECRET_ACCESS_KEY=@",
    "PGPASSWORD=@",
    "--db postgres://me:@\x00host/db",
    "--db redis://:a/b\x00@\x00host/0",
    "git+https://@\x00github.com/a/b",
    "--data 'https://host/file?v=1&sig=@&b=2'",
    "'https://host/f?X-Amz-Signature=@'",
    "https://host/v1?api_key=@",
    """--config '{"lr": 1, "authToken":"@", "b": 2}'""",
    """--config "{'client_secret': '@'}" """,
    """sh -c "HF_TOKEN=@ python train.py --api-key '@' --lr 1" """,
    r"""sh -c 'python a.py --c "{\"token\": \"@\"}"'""",
    shlex.join(["sh", "-c", "python a.py --api-key '@'"]),
    "curl -H 'Authorization: Basic @'",
    "curl -H 'X-Api-Key: @'",
    "curl -u me:@ https://host",
    "wandb login --relogin @",
    "sshpass -p @ ssh beta",
    "docker login -u me -p @",
    "--notify https://hooks.slack.com/services/T0/B0/@",
]
IN_TEXT = [
    *(f"401 for {start}@ (see the docs)" for start in ("hf_", "sk-", "sk-ant-api03-", "ghp_")),
    "headers: Bearer @",
    "Command '['python', 'a.py', '--hub_token', '@']' returned 1",
    "Namespace(lr=0.1, hub_token='@', seed=1)",
    'os.environ["WANDB_API_KEY"] = "@"',
    'wandb.login(key="@")',
    '$env:HF_TOKEN = "@',
    "Invalid token: @",
    "aws_secret_access_key = /@",
    "AccountName=a;AccountKey=@==;Suffix=b",
    "--service_key @",
    "-----BEGIN RSA PRIVATE KEY-----\n@\n@==\n-----END RSA PRIVATE KEY-----",
]
HARMLESS = [
    "--max_tokens 512 --tokenizer gpt2 --pad_token PAD --eos-token '</s>' --monkey 1",
    "--use-key --lr=1 --use_auth_token True --text_key text --no-auth train.py",
    "--hf_token '$HF_TOKEN' --token-file /run/token --credentials /etc/gcp.json PWD=/srv",
    f"--revision {COMMIT} --out runs/{COMMIT}/sk-learn-baseline-2 sha256:{COMMIT}",
    "--hf_model_name_or_path meta/llama --hf_dataset_configuration c4 --cost_per_token 0.001",
    "--init tcp://10.0.0.1:29500?rank=0 ssh://git@github.com/a http://host:80/a@b",
    "docker run -u 1000:1000 -p 80:80 python -u train.py",
    "NCCL INFO comm 0x55d0c8a0 rank 0 nranks 2 commId 0x9f3b2c1d4e5f6a7b - Init START",
    "via c10d key-value store by key '0', keys: /default_pg/0//cpu//0/1 key=/worker/0",
    "forward pass: 0.3 s, unexpected token: EOF, a bearer token is needed",
    "beta: Permission denied (publickey,password). login(token=args.token)",
]


def filled(template, secret=SECRET):
    return template.replace("@", secret).replace("\x00", "@")


@pytest.mark.parametrize("secret", [SECRET, "hunter2"])
@pytest.mark.parametrize("template", NAMED)
def test_a_named_secret_is_masked_in_a_line_and_in_its_words(template, secret):
    line = filled(template, secret)
    text, words = masked_text(line), masked_words(shlex.split(line))
    assert secret not in text + " ".join(words)
    assert (masked_text(text), masked_words(words)) == (text, words)


@pytest.mark.parametrize("template", IN_TEXT)
def test_a_secret_in_an_errors_text_is_masked(template):
    assert SECRET[:8] not in masked_text(filled(template))


@pytest.mark.parametrize("line", HARMLESS)
def test_what_is_no_secret_stays(line):
    assert masked_text(line) == line
    assert masked_words(shlex.split(line)) == shlex.split(line)


def test_only_the_secret_goes():
    line = "HF_TOKEN=abc python a.py --url 'http://h/?key=abc&n=1' --c '{\"token\": \"abc\"}' -n 2"
    assert masked_words(["bash", "-lc", line]) == ["bash", "-lc", line.replace("abc", "***")]


@given(st.lists(st.sampled_from([*"\"'\\=: -\n,@", "token", "password", "://", "a1", "Bearer"])))
def test_any_text_can_be_masked(parts):
    assert len(masked_words(parts)) == len(parts)
    assert masked_text("".join(parts) + f"\nsee hf_{SECRET}").count(SECRET) == 0


@pytest.mark.parametrize(
    "piece", ["a", "key=", "sk-", "://a:", "-a ", " ", "a\\", "token='", "eyJ"]
)
def test_a_long_text_is_no_trouble(piece):
    """In quadratic time, this would pass the limit for a test."""
    assert masked_text(piece * (100_000 // len(piece)) + " end")


def test_reports_hold_no_secret():
    said = f'HTTPError: 401 for "Bearer hf_{SECRET}"'
    finding = Finding("rank-failed", "error", None, said, (said,), Fix("Log in."))
    report = Report(command="watch", summary=said, findings=(finding,))
    assert parse_report(report.to_json()).summary == 'HTTPError: 401 for "Bearer ***"'
    assert SECRET not in report.to_json().decode() + markdown(report)


def test_an_env_files_refusal_holds_no_secret(tmp_path: Path):
    (path := tmp_path / "job.sh").write_text(f'HF_TOKEN={SECRET} MASTER_ADDR="a\n')
    with pytest.raises(BadInput, match="line 1") as refusal:
        collect(path)
    assert SECRET not in str(refusal.value)
