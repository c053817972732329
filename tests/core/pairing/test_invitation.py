import pytest

from unhang.core.pairing.code import parse_code
from unhang.core.pairing.invitation import invite


@pytest.mark.parametrize(
    ("system", "code", "port", "expected"),
    [
        ("linux", "my $HOME code", 58611, "'my $HOME code' --peer 10.0.0.1"),
        ("windows", "it's $HOME", 58611, "'it''s $HOME' --peer 10.0.0.1"),
        ("windows", "42-1234-5678", 4000, "42-1234-5678 --peer 10.0.0.1:4000"),
        ("linux", "42`1234`5678", None, "'42`1234`5678' --peer 10.0.0.1"),
    ],
)
def test_the_code_is_one_word_for_the_shell(system, code, port, expected):
    assert invite(parse_code(code), system, "10.0.0.1", port).command == f"unhang join {expected}"


def test_a_code_from_the_variable_is_not_shown(monkeypatch):
    monkeypatch.setenv("UNHANG_CODE", " staple horse\r")
    shown = invite(parse_code("staple horse"), "linux", "10.0.0.1", None)
    assert (shown.code, shown.command) == ("in UNHANG_CODE", "unhang join --peer 10.0.0.1")
