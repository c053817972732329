from tests.wizard_steps.screen import press, read, type_in
from unhang.core.base.errors import BadInput
from unhang.core.machine import containers


def choose_containers(window, monkeypatch, listing):
    monkeypatch.setattr(containers, "running_containers", listing)
    window.page.form.place.where.choose(True)
    return window.page.form.place


def test_a_container_and_its_python_are_asked_for_and_remembered(window, monkeypatch):
    place = choose_containers(window, monkeypatch, lambda: ["database", "trainer"])
    window.until(lambda: place.containers.count() == 2)
    place.containers.choose("trainer")
    type_in(window, "Its Python", " /opt/venv ")
    remembered = window.page.remembered
    press(window, "Get a code")
    (options,) = window.asked
    assert (options.container, options.python) == ("trainer", "/opt/venv")
    assert (remembered.container, remembered.python) == ("trainer", "")


def test_without_a_container_the_page_says_why_and_waits(window, monkeypatch):
    def refused():
        raise BadInput("You have no permission to use docker's socket.")

    place = choose_containers(window, monkeypatch, refused)
    window.until(lambda: "no permission" in read(window))
    assert not window.footer.next.isEnabled()
    place.where.choose(False)
    press(window, "Get a code")
    assert window.asked[0].container is None
