"""Finding the other side on the local network, by mDNS."""

import asyncio
import contextlib
import secrets
from collections.abc import Callable

from zeroconf import (
    BadTypeInNameException,
    InterfaceChoice,
    IPVersion,
    ServiceInfo,
    ServiceStateChange,
    Zeroconf,
)
from zeroconf.asyncio import AsyncServiceBrowser, AsyncServiceInfo, AsyncZeroconf

from ..base.addresses import canonical, is_loopback, needs_scope, version
from ..base.tasks import cancel_all
from .peers import Announcement

_SERVICE = "_unhang._tcp.local."
_DETAILS_MS = 3000
"""How long an announcer gets to supply its addresses."""
REPEAT = 2.0
"""Announcements are sent unasked, because a firewall may drop the other side's questions."""
MAX_ANNOUNCERS = 64
MAX_ADDRESSES = 16


async def announce_and_browse(own: Announcement, found: Callable[[Announcement], None]) -> None:
    """Runs until it is cancelled."""
    # Linux lets one socket join only 20 groups, and a container host has more adapters.
    four = [address for address in own.addresses if version(address) == 4][:MAX_ADDRESSES]
    zeroconf = AsyncZeroconf(
        interfaces=four or InterfaceChoice.All,
        ip_version=IPVersion.V4Only if four else IPVersion.V6Only,
    )
    instance = secrets.token_hex(6)
    ours = AsyncServiceInfo(
        _SERVICE,
        f"{instance}.{_SERVICE}",
        port=own.port,
        properties={"side": own.side, "plate": own.nameplate},
        server=f"unhang-{instance}.local.",
        parsed_addresses=list(own.addresses[:MAX_ADDRESSES]),
    )
    lookups: dict[str, asyncio.Task[None]] = {}

    async def look_up(name: str) -> None:
        with contextlib.suppress(BadTypeInNameException):
            info = AsyncServiceInfo(_SERVICE, name)
            if await info.async_request(zeroconf.zeroconf, _DETAILS_MS):
                return found(read_announcement(info))
        del lookups[name]

    def changed(
        zeroconf: Zeroconf, service_type: str, name: str, state_change: ServiceStateChange
    ) -> None:
        is_new = name != ours.name and name not in lookups and len(lookups) < MAX_ANNOUNCERS
        if is_new and state_change is not ServiceStateChange.Removed:
            lookups[name] = asyncio.create_task(look_up(name))

    browser = AsyncServiceBrowser(zeroconf.zeroconf, _SERVICE, handlers=[changed])
    try:
        # The name is random, so the usual second of checking it for conflicts is skipped.
        await zeroconf.async_register_service(ours, cooperating_responders=True)
        while True:
            await asyncio.sleep(REPEAT)
            zeroconf.zeroconf.async_send(zeroconf.zeroconf.generate_service_broadcast(ours, None))
    finally:
        await browser.async_cancel()
        await cancel_all(lookups.values())
        if goodbye := zeroconf.zeroconf.generate_unregister_all_services():
            zeroconf.zeroconf.async_send(goodbye)  # once: closing would repeat it, and wait
        await zeroconf.async_close()


def read_announcement(info: ServiceInfo) -> Announcement:
    """Anyone can announce, so nothing in it may send this machine to its own local services."""
    told = info.decoded_properties
    given = map(canonical, info.parsed_addresses() if info.port else ())
    addresses = [a for a in given if not (needs_scope(a) or is_loopback(a))][:MAX_ADDRESSES]
    side, plate = told.get("side") or "", (told.get("plate") or "")[:2]
    return Announcement(side, plate, info.port or 0, addresses)
