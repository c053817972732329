from unhang.core.job.run.first_failure import Ended, first_failure

HEAD = ["Traceback (most recent call last):", '  File "train.py", line 3, in <module>', "    f()"]
LOST = [*HEAD, "RuntimeError: [pair.cc:534] Connection closed by peer [192.168.77.20]:4821"]
OWN = [*HEAD, "KeyError: 'label'"]


def ended(label, status, lines, at=0.0):
    return Ended(label, status, at, lines)


def test_a_lost_peer_is_never_first_even_if_it_is_heard_first():
    failure = first_failure([ended("alpha", 1, LOST), ended("beta", 1, [*OWN, "bye"], at=1)])
    assert (failure.machine, failure.lines, failure.surely_first) == ("beta", tuple(OWN), True)


def test_a_killed_rank_has_no_traceback_and_is_still_first():
    failure = first_failure([ended("alpha", 1, LOST), ended("beta", 137, ["step 9"])])
    assert (failure.machine, failure.status, failure.lines) == ("beta", 137, ("step 9",))


def test_with_nothing_to_tell_them_apart_none_is_called_first():
    assert not first_failure([ended("alpha", 1, []), ended("beta", 1, [])]).surely_first
    assert first_failure([]) is None


def test_ranks_that_write_at_once_are_kept_apart():
    mixed = [
        f"[rank{n}]: {line}" for pair in zip(LOST, OWN, strict=True) for n, line in enumerate(pair)
    ]
    assert first_failure([ended("a", 1, mixed)]).lines == tuple(f"[rank1]: {line}" for line in OWN)


def test_an_old_handled_error_is_not_shown():
    last = [*HEAD, "ValueError: bad batch"]
    assert first_failure([ended("beta", 1, [*OWN, *["working"] * 400, *last])]).lines == tuple(last)


def test_a_secret_in_the_traceback_is_masked():
    lines = [*HEAD, "OSError: 401 for Bearer hf_abcdefghijklmnopqrstuvwx"]
    assert "hf_abc" not in first_failure([ended("beta", 1, lines)]).lines[-1]
