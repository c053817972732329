"""Containers: what each was created without, and whether their images are the same."""

from collections.abc import Iterator

from ...model import codes
from ...model.findings import Finding, Fix, Severity
from ..container_faults import cure, lacks
from ..rule import rule
from ..situation import Situation

_OTHER_ENGINE = Fix(
    "Use Docker Engine as root, or Podman, on this Linux itself, and create the container with "
    "--network host. Docker Desktop, rootless Docker and an engine on another machine keep even "
    "that network apart from this machine's."
)


@rule()
def container_settings(s: Situation) -> Iterator[Finding]:
    for index, machine in enumerate(s.machines):
        if not (container := machine.container):
            continue
        found = list(lacks(machine, container, uses_gpus=s.backend.uses_gpus, alone=s.alone))
        found.sort(key=lambda lack: not lack.stops_job)
        fix = cure(container, [option for lack in found for option in lack.options])
        who = f"The container {container.name} on {machine.label}"
        for lack in found:
            own, brief = fix, Fix(f"Create the container again, with {' '.join(lack.options)}.")
            if container.enclosed_engine:
                own = _OTHER_ENGINE if lack.code == codes.CONTAINER_NETWORK else brief
            elif lack is not found[0] and fix.commands:
                own = Fix(f"{brief.summary} The command under {found[0].code} does that too.")
            severity: Severity = "error" if lack.stops_job else "warning"
            summary = f"{who} {lack.summary}"
            yield s.finding(lack.code, index, summary, [lack.evidence], own, severity)


@rule()
def unequal_images(s: Situation) -> Iterator[Finding]:
    known = [(m.label, m.container) for m in s.machines if m.container and m.container.layers]
    if len({container.layers for _, container in known}) > 1:
        summary = "The containers have different images, so the ranks may run different software."
        if len({container.image for _, container in known}) == 1:
            summary += " They have the same name, and were pulled or built apart."
        evidence = [f"{label} has {c.image}, with the layers {c.layers}." for label, c in known]
        engine = known[0][1].engine
        fix = Fix(
            "Pull the image again on every machine, or copy it with "
            f'"{engine} save IMAGE | ssh OTHER {engine} load". Then create the containers again.'
        )
        yield s.finding(codes.CONTAINER_IMAGES_DIFFER, None, summary, evidence, fix, "warning")
