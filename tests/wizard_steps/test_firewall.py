from msgspec.structs import replace
from PySide6.QtCore import Qt

from tests.wizard_steps import samples
from tests.wizard_steps.screen import named, open_at, press, read, visible
from unhang.app.window.main_window import SMALLEST
from unhang.core.diagnosis.situation import Situation
from unhang.core.diagnosis.verdict import diagnose
from unhang.core.model.evidence import Before
from unhang.core.model.state import ApplyFix, UndoFix
from unhang.wizard_steps.widgets.matrix import Matrix

STEP = "Firewall and ports"


def test_the_blocked_direction_is_named_and_its_fix_applied_on_request(window):
    open_at(window, samples.live(samples.blocked()), STEP)
    rows = [widget.accessibleName() for widget in visible(window)]
    assert [row.split(" ports")[0] for row in rows if row.endswith(": Blocked")] == [
        "beta to alpha, Data"
    ]
    assert window.asked == []
    press(window, "Apply")
    window.controller.show(samples.live(samples.fixed(), can_undo=True))
    assert "All tested ports are open" in read(window)
    press(window, "Undo")
    assert window.asked == [ApplyFix(), UndoFix()]


def test_another_machines_fix_can_be_copied_but_not_applied(window):
    open_at(window, samples.live(samples.blocked(walled=1), can_fix=True), STEP)
    assert "What to do on beta" in read(window)
    assert named(window, "Copy the fix") and not named(window, "Apply")


def test_ports_that_were_not_tried_are_not_shown_as_open(window):
    state = samples.fixed()
    open_at(window, samples.live(state, evidence=replace(state.evidence, probes=())), STEP)
    assert "Not checked" in read(window.page)
    assert "Open\n" not in read(window.page) and "All tested ports are open" not in read(window)


def test_one_machine_proves_nothing_about_firewalls(window):
    open_at(window, samples.live(samples.fixed(["alpha"]), "check"), STEP)
    assert "Not checked" in read(window.page)
    assert named(window.sidebar, STEP).glyph.name == "unknown"


def test_the_matrix_of_sixteen_points_at_one_machine(window):
    names = [f"node{n}" for n in range(16)]
    open_at(window, samples.live(samples.blocked(names, walled=5)), STEP)
    (matrix,) = visible(window, Matrix)
    cells = [(r, c, matrix.item(r, c)) for r in range(16) for c in range(16) if r != c]
    failed = [(r, c) for r, c, item in cells if item.data(Qt.ItemDataRole.UserRole) == "failed"]
    assert failed == [(r, 5) for r in range(16) if r != 5]


def test_all_sixteen_columns_fit_the_smallest_window_and_the_names_differ(window):
    window.resize(SMALLEST)
    names = [f"workstation-{n:02}-of-the-vision-lab" for n in range(16)]
    open_at(window, samples.live(samples.blocked(names)), STEP)
    (matrix,) = visible(window, Matrix)
    window.until(lambda: matrix.horizontalHeader().length() <= matrix.viewport().width())
    assert len({matrix.verticalHeaderItem(n).text().split()[1] for n in range(16)}) == 16


def test_a_firewall_that_has_been_opened_is_no_longer_shown_as_a_problem(window):
    state = samples.fixed()
    before = Before(tuple(samples.probes(2, walled=0)), ())
    found = diagnose(Situation(replace(state.evidence, before=before))).findings
    opened = tuple(finding for finding in found if finding.code == "data-ports-blocked")
    open_at(window, samples.live(state, stage="planned", report=None, findings=opened), STEP)
    assert named(window.sidebar, STEP).glyph.name == "passed"
    assert "1 problem fixed" in read(window) and "Nothing more to do on alpha" in read(window)
    press(window, "Live test")
    assert "Before the firewall was opened" in read(window)


def test_a_rule_that_a_reboot_removes_is_named(window):
    view = samples.live(samples.fixed(), can_undo=True, lost_at_boot=True)
    for step in ("Firewall and ports", "Live test"):
        open_at(window, view, step)
        assert "a reboot removes it" in read(window)
    window.controller.show(samples.live(samples.fixed(), can_undo=True))
    assert "changed this machine's firewall" not in read(window)
    press(window, "Firewall and ports")
    assert "Undo" in read(window) and "a reboot removes it" not in read(window)
