"""The evidence, with all that follows from it before any rule runs."""

from collections.abc import Iterable
from functools import cached_property

from msgspec.structs import replace

from ..backends import GLOO, BackendTraits
from ..backends.gloo import gloo_is_broken, script_pins
from ..backends.nccl import libraries_clash, nccl_obstacle
from ..base.text import listed
from ..model import codes
from ..model.codes import FindingCode
from ..model.findings import Finding, Fix, Severity
from ..model.plan import Endpoint, NetworkPath, Plan
from ..model.trial import Trial
from ..plan.layout import JobLayout
from ..plan.paths import find_paths, judge, port_for
from ..plan.planner import make_plan
from ..systems.traits import assignment
from ..trial.failures import blames_the_gpu, first_in_trouble
from .build_choice import Wish, choose_builds
from .known_builds import Build


class Situation(JobLayout):
    @cached_property
    def paths(self) -> tuple[NetworkPath, ...]:
        return find_paths(self)

    @cached_property
    def path(self) -> NetworkPath | None:
        """The one to train on, or to mend."""
        if self.evidence.choices.path:
            return judge(self, self.evidence.choices.path)
        return next((path for path in self.paths if path.state != "dead"), None)

    @cached_property
    def ways_in_use(self) -> list[tuple[Endpoint, ...]]:
        """The paths that the user has now, and the best one. Gloo uses all that are listed.

        Where one machine advertises a useless address, the others' say which path was meant.
        """
        advertised = [self.advertised(index) for index in range(len(self.machines))]
        now = list(zip(*advertised, strict=False))[
            : None if self.backend.needs_every_endpoint else 1
        ]
        broken = [way for way in now if self.network.probed and judge(self, way).state == "dead"]
        alive = [path.endpoints for path in self.paths if path.state != "dead"]
        meant = [way for way in alive if any(set(way) & set(other) for other in broken)]
        return [*now, *meant, *([self.path.endpoints] if self.path else [])]

    @cached_property
    def port(self) -> int | None:
        return port_for(self, self.path.endpoints) if self.path else None

    @cached_property
    def plan(self) -> Plan | None:
        """For the job's backend or, where that is NCCL and cannot run, for gloo."""
        if self.walled_in:
            return None
        if self.obstacle:
            because = f"NCCL cannot be used: {self.obstacle}."
            return Situation(self.evidence, because).plan
        return make_plan(self, self.path, self.paths) if self.path else None

    @property
    def walled_in(self) -> bool:
        """Whether a container is known not to have the network that was probed."""
        return not self.alone and any(
            m.container and m.container.own_network for m in self.machines
        )

    @cached_property
    def obstacle(self) -> str | None:
        """What keeps the job from running on the GPUs, with any script."""
        if not self.backend.uses_gpus:
            return None
        if self.passed_as_is:
            return None
        if libraries_clash(self.machines):
            return "its version differs between the machines"
        found = [nccl_obstacle(machine, self.chosen(n)) for n, machine in enumerate(self.machines)]
        found += [f'the test "{t.title}" failed' for t in self.evidence.trials if t.final]
        if self.path and self.path.state == "blocked":
            found.append(self.path.note.removesuffix("."))
        return next(filter(None, found), None)

    @cached_property
    def wishes(self) -> list[Wish]:
        """What each machine needs of a build of torch."""
        on_gpus = [trial for trial in self.evidence.trials if trial.rung == "gloo-cuda"]
        crashed = {x.machine for t in on_gpus if blames_the_gpu(t) and (x := first_in_trouble(t))}
        proven = any(trial.state == "passed" for trial in on_gpus)
        return [
            Wish(machine, index in crashed or (self.uses(GLOO) and gloo_is_broken(machine)), proven)
            for index, machine in enumerate(self.machines)
        ]

    @property
    def needs_one_nccl(self) -> bool:
        return self.backend.uses_gpus and len({wish.vendor for wish in self.wishes} - {""}) == 1

    @cached_property
    def builds(self) -> tuple[Build, ...] | None:
        """The build of torch that each machine should have. None if no release suits all."""
        return choose_builds(self.wishes, one_nccl=self.needs_one_nccl)

    @property
    def planned_trial(self) -> Trial | None:
        """The trial of the present plan's script."""
        trial = self.evidence.trial("planned")
        return trial if trial and self.plan and trial.plan_digest == self.plan.digest else None

    @property
    def passed_as_is(self) -> bool:
        trial = self.evidence.trial("as-is")
        return trial is not None and (trial.state, trial.backend) == ("passed", self.backend.name)

    def label(self, index: int) -> str:
        return self.machines[index].label

    def others(self, index: int) -> list[int]:
        return [other for other in range(len(self.machines)) if other != index]

    def good_endpoint(self, index: int) -> Endpoint | None:
        """Where this machine should be reached. Without probes, where it connected from."""
        if self.path and not self.alone:
            return self.path.endpoints[index]
        for probe in self.evidence.probes:
            adapter = self.machines[index].adapter_of(probe.source_address or "")
            if (
                probe.source == index
                and probe.purpose == "pairing"
                and adapter
                and adapter.kind != "virtual"
            ):
                return Endpoint(adapter.name, probe.source_address or "")
        return None

    def finding(
        self,
        code: FindingCode,
        index: int | None,
        summary: str,
        evidence: Iterable[str],
        fix: Fix,
        severity: Severity = "error",
    ) -> Finding:
        name = None if index is None else self.machines[index].name
        return Finding(code, severity, name, summary, tuple(dict.fromkeys(evidence)), fix, index)

    def set_variable(self, index: int, name: str, value: object, summary: str = "") -> Fix:
        """A value of None clears it."""
        machine, text = self.machines[index], None if value is None else str(value)
        action = f"Unset {name}" if text is None else f"Set {name} to {text}"
        return Fix(
            summary or f"{action}.",
            (assignment(name, text, machine.system),),
            (assignment(name, machine.variables.get(name), machine.system),),
        )

    def way(self, endpoints: Iterable[Endpoint]) -> str:
        return listed(f"{e.interface} on {self.label(index)}" for index, e in enumerate(endpoints))

    def with_detour(self, fix: Fix) -> Fix:
        """For a fault of the network, which the best path may not have."""
        if not (self.path and self.path.usable):
            return fix
        way = f"port {self.port} and {self.way(self.path.endpoints)}"
        detour = f"The launch script avoids this, with {way}. Without the script: "
        return replace(fix, summary=detour + fix.summary)

    def use_good_adapter(self, index: int, backend: BackendTraits = GLOO) -> Fix:
        variable = backend.interface_variable
        machine, endpoint = self.machines[index], self.good_endpoint(index)
        if endpoint is None and self.alone:
            likely = (a for a in machine.adapters if a.up and a.kind in ("wired", "wifi"))
            if adapter := next((a for a in likely if a.addresses), None):
                endpoint = Endpoint(adapter.name, adapter.usual_address or "")
        if endpoint is None:
            return Fix(f"Set {variable} to the adapter that leads to the others.")
        if (pin := backend.selector(machine, endpoint)) is None and script_pins(machine):
            return Fix(
                f"Start the job with launch.cmd or launch.ps1, which give gloo {endpoint.address} "
                f'directly. No value of {variable} does that, not even "{endpoint.interface}".'
            )
        if pin is None:
            return Fix(
                f"Make {backend.title} use {endpoint.address}: see {codes.INTERFACE_UNUSABLE}."
            )
        why = (
            f"Unset {variable}. The host name gives gloo {endpoint.address}, "
            f'which the name "{endpoint.interface}" does not.'
        )
        return self.set_variable(index, variable, pin or None, "" if pin else why)
