"""Python source, through `unhang lint`."""

import contextlib
import re
import tempfile
from pathlib import Path

from tests.core.lint.test_corpus import scripts
from unhang.core.base.errors import BadInput
from unhang.core.lint import lint_files

SCRIPTS = scripts("mistakes.txt") + scripts("framework_mistakes.txt")
SOURCES = [script.values[0].encode() for script in SCRIPTS]
TOKEN = re.compile(rb"[\w.]+|\"[^\"\n]*\"")
ODD = [
    *(b"0", b"-1", b"2**62", b"999999999", b"4611686018427387904", b"1e999", b"1j", b"None", b"()"),
    *(b"True", b"b''", b"''", b"...", b"'\\ud800'", "'²'".encode(), b"*x", b"{}", b"[[0]]"),
    *(b"(lambda *a: a)", b"f'{rank:{x}}'", b"(yield)", b"range(9)", b"0x" + b"f" * 5000),
]


def seeds():
    return SOURCES


def mutate(data, random):
    """Mostly keeps the source valid, which changing bytes seldom does."""
    other = random.choice(SOURCES)
    if random.random() < 0.3 or not (tokens := list(TOKEN.finditer(data))):
        lines = data.splitlines(keepends=True)
        lines.insert(random.randint(0, len(lines)), random.choice(other.splitlines(keepends=True)))
        return b"".join(lines)
    token = random.choice(tokens[len(tokens) // 4 :])
    instead = random.choice(random.choice([ODD, TOKEN.findall(other)]))
    return data[: token.start()] + instead + data[token.end() :]


def check(data):
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(BadInput):
        (file := Path(folder, "train.py")).write_bytes(data)
        assert lint_files([file]).to_json()
