"""One call of init_process_group, as the imagined ranks make it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from ...model.codes import FindingCode
from ..simulation.trace import Init, Run
from ..simulation.values import SAMPLE, Tag
from ..source.launching import Launching
from ..source.script import Line
from .mistake import Mistake

_LOOPBACK = re.compile(r"localhost|127\.[\d.]+|\[?::1\]?|0\.0\.0\.0", re.IGNORECASE)


@dataclass(frozen=True)
class Startup:
    launching: Launching
    """Of the files on the way to the call."""
    run: Run
    init: Init
    """Rank 0's call."""
    other: Init
    """Rank 1's."""

    @property
    def loopback(self) -> bool:
        return bool(_LOOPBACK.fullmatch(self.init.address.text.strip()))

    @property
    def remote(self) -> bool:
        """The script names a master that other machines could reach."""
        return self.init.address.text not in ("", "file") and not self.loopback

    @property
    def only_call(self) -> bool:
        return len({init.line for init in self.run.traces[0].inits}) == 1

    @property
    def parent_joins(self) -> bool:
        inits = self.run.traces[0].inits
        return len({init.spawn for init in inits}) > 1 and not all(
            i.conditional or i.spawn for i in inits
        )

    @property
    def fixed_rank(self) -> int | None:
        """The rank, if every process gives the same one."""
        return self.init.rank.fixed if self.init.rank.fixed == self.other.rank.fixed else None

    @property
    def local_rank(self) -> bool:
        """The rank counts the processes of one machine only."""
        return self.init.rank.has(Tag.LOCAL) and not self.init.rank.has(Tag.OFFSET | Tag.GLOBAL)

    @property
    def from_launcher(self) -> bool:
        return not self.init.spawn and self.init.rank.has(Tag.LAUNCHER)

    @property
    def overwrites_address(self) -> bool:
        return self.loopback and not self.init.address.has(SAMPLE)

    def mistake(
        self,
        code: FindingCode,
        summary: str,
        fix: str,
        *,
        certain: bool = False,
        line: Line | None = None,
    ) -> Mistake:
        init = self.init
        also = (init.line, init.rank.line, init.world.line, init.spawn.line if init.spawn else None)
        certain = certain and (self.run.whole or init.spawn is not None)
        return Mistake(code, line or init.line, summary, fix, certain=certain, also=also)


def startups(run: Run) -> Iterator[Startup]:
    for init, other in zip(run.traces[0].inits, run.traces[1].inits, strict=False):
        if init.backend.text != "fake":
            yield Startup(Launching(init.scripts), run, init, other)
