"""The host makes the changes. Nothing is put in place on a machine until all of it has arrived."""

import asyncio
from collections.abc import Callable, Sequence
from typing import NoReturn

from ..base.errors import UnhangError
from ..base.grouping import grouped
from ..base.tasks import cancel_all, first_of
from ..speedup.words import model_size
from . import messages as m
from . import names
from .changes import HOST, Change
from .comparing import Comparison, in_parts, read_digests
from .files import UNREADABLE
from .findings import some
from .outcome import Progress
from .peers import Peer
from .transfer import Batch, Route, transfer

_WORTH_ANOTHER_LINK = 20 * 10**6
"""Less than this has arrived by the time that a login over the faster link has been tried."""
_PROGRESS_SECONDS = 0.5
_SPARE_BYTES = 2**20
_BLOCK = 4096


class Copier:
    def __init__(
        self,
        peers: Sequence[Peer],
        comparison: Comparison,
        tell: Callable[[str], None],
        show: Callable[[Progress], None],
    ) -> None:
        self._peers, self._comparison, self._tell, self._show = peers, comparison, tell, show
        self._copies = comparison.copies

    async def make(self, changes: Sequence[Change]) -> list[Change]:
        """Returns those that are dealt with. The host comes first, because it passes files on."""
        settled: list[Change] = []
        for target, group in sorted(grouped(changes, lambda change: change.target).items()):
            ready: list[Change] = []
            legs = grouped(group, lambda c: (c.target or c.source, _start(c)))
            try:
                for (other, start), leg in legs.items():
                    arrived = await self._bring(leg, other, start)
                    ready += arrived or ()
                    settled += leg if arrived is None else arrived
            except UnhangError as error:
                raise UnhangError(
                    f"Copying to {self._peers[target].label} stopped, and the job was not started. "
                    f"{error} The same command will go on from there."
                ) from None
            await self._put_in_place(target, ready)
        return settled

    async def _bring(self, changes: list[Change], other: int, start: str) -> list[Change] | None:
        """Those that can be put in place. None if the two machines share the folder."""
        target, files = changes[0].target, [c for c in changes if _travels(c)]
        source = HOST if target != HOST else other
        sender, said = self._peers[source], ""
        for _ in range(2):  # what an earlier copy left may be the start of another file
            if not files:
                return changes
            space = await self._expect(files, target)
            if await sender.ask(m.Sees(space.mark), bool):
                return None
            wanted = [change.name for change in files]
            reading = asyncio.create_task(read_digests(sender, source, wanted, self._copies))
            try:
                said = await self._send(files, space, other, start)
                await reading
            finally:
                await cancel_all([reading])
            files = await self._damaged(files, source)
        if left := {change.name for change in files}:
            why = said or f"That happens when a file keeps changing on {sender.label}."
            self._tell(f"{some(sorted(left))} could not be copied. {why}")
        return [change for change in changes if change.name not in left]

    async def _expect(self, files: Sequence[Change], target: int) -> m.Space:
        arrived: dict[str, int] = {}
        for part in in_parts(sorted(files, key=lambda change: -change.size)):
            request = m.Expect({change.name: change.size for change in part})
            space: m.Space = await self._peers[target].ask(request, m.Space)
            arrived |= space.arrived
        needed = sum(c.size - arrived.get(c.name, 0) + _BLOCK // 2 for c in files) + _SPARE_BYTES
        if needed > space.free:
            raise UnhangError(
                f"It needs {model_size(needed)} in {space.folder}, where only "
                f"{model_size(space.free)} is free. Make room there, or leave out what the job "
                "does not need with --allow-differences PATH."
            )
        return m.Space(space.folder, space.free, arrived, space.mark)

    async def _send(self, files: Sequence[Change], space: m.Space, other: int, start: str) -> str:
        """Returns the tool's complaint about single files."""
        target, peer = files[0].target, self._peers[other]
        outward, total = target != HOST, sum(change.size for change in files)
        arrived = {
            names.split(change.name)[1]: size
            for change in files
            if (size := space.arrived.get(change.name, 0)) < change.size
        }
        descriptions = self._comparison.descriptions
        origin = names.folder_at(descriptions[HOST if outward else other].site, start)
        here, there = (origin, space.folder) if outward else (space.folder, origin)
        route = Route.to(peer.login)
        if total > _WORTH_ANOTHER_LINK:
            route = await route.over(peer.address)
        with_rsync = descriptions[HOST].has_rsync and descriptions[other].has_rsync
        said = ""
        if arrived:
            sending = transfer(route, Batch(here, there, arrived, outward), with_rsync=with_rsync)
            said = await first_of(sending, self._follow(target, total))
        self._show(Progress(self._peers[target].label, total, total))
        return said

    async def _follow(self, target: int, total: int) -> NoReturn:
        peer = self._peers[target]
        while True:
            await asyncio.sleep(_PROGRESS_SECONDS)
            done = await peer.ask(m.CountArrived(), int)
            self._show(Progress(peer.label, min(done, total - 1), total))

    async def _damaged(self, files: Sequence[Change], source: int) -> list[Change]:
        damaged: set[str] = set()
        for part in in_parts(files):
            digests = {
                c.name: (f.digest if (f := self._copies[c.name][source]) else "") for c in part
            }
            damaged |= {name for name, digest in digests.items() if digest in ("", UNREADABLE)}
            damaged.update(await self._peers[part[0].target].ask(m.Verify(digests), list[str]))
        return [change for change in files if change.name in damaged]

    async def _put_in_place(self, target: int, changes: Sequence[Change]) -> None:
        def order(change: Change) -> tuple[int, int]:
            """Files by their age, then the links to them, then the folders that hold them."""
            if change.new is None:
                return 0, -len(change.name)
            if change.new.digest == m.FOLDER:
                return 3, -len(change.name)
            return 2 if change.new.link else 1, change.new.modified

        peer, kept_in = self._peers[target], ""
        for part in in_parts(sorted(changes, key=order)):
            arrivals = []
            for change in part:
                copies = self._copies[change.name]
                new = change.new and copies[change.source if target == HOST else HOST]
                arrivals.append(m.Arrival(change.name, new, change.keeps))
                copies[target] = new
            kept_in = await peer.ask(m.PutInPlace(tuple(arrivals)), str)
        if kept_in:
            self._tell(f"What was replaced or moved aside on {peer.label} is kept in {kept_in}.")


def _start(change: Change) -> str:
    return names.split(change.name)[0]


def _travels(change: Change) -> bool:
    return bool(change.new and not change.new.link and change.new.digest != m.FOLDER)
