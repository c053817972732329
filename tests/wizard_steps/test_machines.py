from types import SimpleNamespace

import pytest
from msgspec import structs
from PySide6.QtWidgets import QApplication

from tests.wizard_steps import samples
from tests.wizard_steps.screen import named, press, read, type_in
from unhang.core.base import values
from unhang.core.model.evidence import Unpaired
from unhang.core.model.state import AddPeer, ApplyFix
from unhang.wizard_steps.parts import start_form
from unhang.wizard_steps.parts.python_field import NO_TORCH
from unhang.wizard_steps.parts.start_form import read_invitation


def test_inviting_needs_nothing_typed(window):
    press(window, "Get a code")
    (options,) = window.asked
    assert (options.role, options.machines, options.peers) == ("host", 2, ())
    assert options.interactive and options.out is None and not options.fix


def test_joining_says_why_it_is_off_until_a_code_is_typed(window):
    window.page.form.modes.choose("join")
    assert not window.footer.next.isEnabled()
    assert window.footer.reason.text() == "Type the code that the other machine shows."
    type_in(window, "Code", " 42-1234-5678 ", enter=True)
    assert [(o.role, o.code) for o in window.asked] == [("join", "42-1234-5678")]


@pytest.mark.parametrize(
    ("typed", "code", "peers"),
    [
        ("my long phrase", "my long phrase", ()),
        ("$ unhang join 42-1234-5678 --peer 10.0.0.1", "42-1234-5678", ("10.0.0.1",)),
        ("UNHANG.exe join 'a b c d e' --peer=::1 --peer 'x'\r\n", "a b c d e", ("::1", "x")),
    ],
)
def test_the_whole_command_can_be_pasted_as_the_code(typed, code, peers):
    assert read_invitation(typed) == (code, peers)


def test_each_ssh_target_is_a_machine(window):
    press(window, "Over SSH")
    type_in(window, "Log in to", "me@beta, me@gamma")
    press(window, "Connect")
    assert (window.asked[0].ssh, window.asked[0].machines) == (("me@beta", "me@gamma"), 3)


@pytest.mark.parametrize("typed", ["0", "70000", "http", "1.5"])
def test_a_bad_port_keeps_next_off_and_says_why(window, typed):
    press(window, "More options")
    type_in(window, "Port", typed)
    assert not window.footer.next.isEnabled()
    assert "from 1 to 65535" in window.footer.reason.text()


def test_the_form_has_the_engines_limits():
    limits = start_form.MAX_MACHINES, start_form.MAX_PROCS
    assert limits == (values.MAX_MACHINES, values.MAX_PROCS)


def test_the_interpreters_are_listed_with_their_torch(window):
    window.until(lambda: "torch" in window.page.form.python.menu.currentText())


def test_a_python_without_torch_is_pointed_out(window):
    python = window.page.form.python
    window.until(lambda: "torch" in python.menu.currentText())
    assert NO_TORCH not in read(window)
    python.list([SimpleNamespace(path="/usr/bin/python3", origin="system", torch_version=None)])
    assert NO_TORCH in read(window)


def test_what_does_not_stop_the_pairing_asks_for_nothing_yet(window):
    finding = samples.finding("hostname-loopback", "alpha", 0)
    window.controller.show(samples.live(samples.pairing(), findings=(finding,)))
    assert finding.summary in read(window) and finding.fix.summary not in read(window)
    press(window, "Cancel")
    assert "Which machines will train together?" in read(window)


@pytest.mark.parametrize("commands", [(), ("ufw allow from beta",)])
def test_a_failed_pairing_stays_on_screen_only_if_something_is_in_the_way(commands):
    finding = samples.finding("peer-unreachable", "alpha", 0, commands)
    assert samples.live(samples.pairing(), findings=(finding,)).has_results == bool(commands)


def test_while_pairing_the_command_can_be_copied_and_an_address_added(window):
    state = samples.pairing()
    window.controller.show(samples.live(state))
    press(window, "Copy the command for the other machine")
    assert QApplication.clipboard().text() == "unhang join 42-1234-5678"
    type_in(window, "The other machine's address", " beta.lan ", enter=True)
    assert window.asked == [AddPeer("beta.lan")]
    assert "after pairing" in window.footer.reason.text()


def test_while_pairing_its_own_address_is_large_and_follows_the_network(window):
    window.controller.show(samples.live(samples.pairing(), addresses=()))
    assert "not on any network" in read(window)
    type_in(window, "The other machine's address", "half typed")
    window.controller.show(samples.live(samples.pairing()))
    own = named(window, "this machine's address")
    assert own.toPlainText() == "192.168.77.10"
    assert own.fontMetrics().height() > 1.4 * window.fontMetrics().height()
    assert "half typed" in read(window) and "--peer" not in read(window)


def test_an_old_neighbour_is_contacted_only_when_the_user_picks_it(window):
    state = samples.pairing()
    waited = structs.replace(state.evidence, unpaired=Unpaired(5, 2))
    window.controller.show(
        samples.live(state, evidence=waited, neighbours=("10.0.0.1", "10.0.0.2"))
    )
    press(window, "Or choose a known address")
    press(window, "10.0.0.2")
    assert window.asked == [AddPeer("10.0.0.2")]


@pytest.mark.parametrize(("waited", "warns"), [(6, False), (120, True)])
def test_there_is_time_to_type_the_code_before_any_warning(window, waited, warns):
    state = samples.pairing()
    evidence = structs.replace(state.evidence, unpaired=Unpaired(waited, 2))
    finding = structs.replace(samples.finding("peer-unreachable", "alpha", 0), severity="warning")
    window.controller.show(samples.live(state, evidence=evidence, findings=(finding,)))
    assert (finding.summary in read(window)) == warns


def test_a_failing_pairing_offers_this_machines_fix(window):
    finding = samples.finding("peer-unreachable", "alpha", 0, ("ufw allow from beta",))
    window.controller.show(samples.live(samples.pairing(), findings=(finding,), can_fix=True))
    assert "ufw allow from beta" in read(window)
    press(window, "Apply")
    assert window.asked == [ApplyFix()]


def test_paired_machines_stand_side_by_side_with_the_cause(window):
    window.controller.show(samples.live(samples.fixed()))
    alpha, beta = named(window.page, "alpha"), named(window.page, "beta")
    window.until(lambda: alpha.y() == beta.y() and alpha.x() < beta.x())
    assert "192.168.77.20\neth0" in read(beta)
    assert "this machine" in read(alpha)
    assert "beta is at fault." in read(window)
