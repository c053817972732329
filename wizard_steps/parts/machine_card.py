"""One machine's facts."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QGridLayout, QWidget

from ...core.backends import gpus
from ...core.backends.nccl import library_of
from ...core.base.text import counted, listed
from ...core.model.machine import Machine
from ...core.systems.traits import TRAITS
from ..widgets.icons import Glyph
from ..widgets.layout import Card, Part, column, holder, row, rule
from ..widgets.text import Line, Text

ENCLOSURES = {
    "container": "container",
    "container-nat": "container behind NAT",
    "container-wsl2": "container in WSL2",
    "docker-desktop": "Docker Desktop",
    "wsl2-nat": "WSL2",
    "wsl2-mirrored": "WSL2, mirrored",
}
SHOWN_ADAPTERS = 3


def _torch(machine: Machine, busy: bool) -> Text:
    if machine.torch is None:
        return Text("Loading…" if busy else "Not checked", "muted")
    if not machine.torch.version:
        return Text("Cannot be imported", "ink-failed")
    backends = machine.torch.backends
    which = f"{listed(backends)} backend{'s' * (len(backends) > 1)}" if backends else "no backend"
    return Text(f"{machine.torch.version}, {which}")


def _gpus(machine: Machine) -> Text:
    if machine.gpu_driver_error:
        return Text("The driver fails", "ink-failed")
    names = [gpu.name for gpu in gpus.installed(machine)]
    cards = listed(f"{names.count(name)} × {name}" for name in names)
    return Text(", ".join(filter(None, (cards, library_of(machine)))) if cards else "None")


def _network(machine: Machine) -> QWidget:
    usable = [a for a in machine.adapters if a.up and a.addresses and a.kind != "loopback"]
    usable.sort(key=lambda adapter: adapter.kind == "virtual")
    lines: list[Part] = [
        row(Line(adapter.usual_address or ""), name := Line(adapter.name, "muted"), grow=name)
        for adapter in usable[:SHOWN_ADAPTERS]
    ]
    if more := usable[SHOWN_ADAPTERS:]:
        lines.append(Text(f"and {counted(len(more), 'more adapter')}", "muted"))
    return holder(column(*lines, gap=1)) if lines else Text("Not connected")


def machine_card(machine: Machine, *, here: bool, busy: bool) -> Card:
    system = TRAITS[machine.system].title, ENCLOSURES.get(machine.enclosure)
    facts = {
        "System": Text(", ".join(filter(None, system))),
        "Network": _network(machine),
        "PyTorch": _torch(machine, busy),
        "GPUs": _gpus(machine),
        "Python": Line(machine.python),
    }
    if machine.container:
        facts["Container"] = Line(f"{machine.container.name}, of {machine.container.image}")
    grid = QGridLayout()
    grid.setHorizontalSpacing(14)
    grid.setVerticalSpacing(5)
    grid.setColumnStretch(1, 1)
    for place, (name, value) in enumerate(facts.items()):
        grid.addWidget(Text(name, "muted", wrap=False), place, 0, Qt.AlignmentFlag.AlignTop)
        grid.addWidget(value, place, 1)
    name_line = Line(machine.label, scale=1.15, bold=True)
    note = Text("this machine" if here else "", "muted", scale=0.92, wrap=False)
    card = Card(row(Glyph("machine", 22, "accent"), name_line, None, note), rule(), grid, None)
    card.setAccessibleName(machine.label)
    return card
