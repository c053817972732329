"""Finding the other side on the local network, by mDNS."""

import asyncio
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from zeroconf import InterfaceChoice, IPVersion, ServiceStateChange, Zeroconf
from zeroconf.asyncio import AsyncServiceBrowser, AsyncServiceInfo, AsyncZeroconf

from ..addresses import canonical, needs_scope, version
from ..tasks import cancel_all
from .peers import Side

_SERVICE = "_unhang._tcp.local."
_DETAILS_MS = 3000
"""How long an announcer gets to supply its addresses."""
MAX_ANNOUNCERS = 64
MAX_ADDRESSES = 16


@dataclass(frozen=True)
class Announcement:
    """All that the network is told: no host name, and nothing of the code's secret part."""

    side: str
    nameplate: str
    port: int
    addresses: Sequence[str]


async def announce_and_browse(
    side: Side, nameplate: str, port: int, own: Sequence[str], found: Callable[[Announcement], None]
) -> None:
    """Runs until it is cancelled."""
    # Linux lets one socket join only 20 groups, and a container host has more adapters.
    four = [address for address in own if version(address) == 4][:MAX_ADDRESSES]
    zeroconf = AsyncZeroconf(
        interfaces=four or InterfaceChoice.All,
        ip_version=IPVersion.V4Only if four else IPVersion.V6Only,
    )
    instance = secrets.token_hex(6)
    ours = AsyncServiceInfo(
        _SERVICE,
        f"{instance}.{_SERVICE}",
        port=port,
        properties={"side": side, "plate": nameplate},
        server=f"unhang-{instance}.local.",
        parsed_addresses=list(own[:MAX_ADDRESSES]),
    )
    lookups: dict[str, asyncio.Task[None]] = {}

    async def look_up(name: str) -> None:
        info = AsyncServiceInfo(_SERVICE, name)
        if await info.async_request(zeroconf.zeroconf, _DETAILS_MS) and info.port:
            told = info.decoded_properties
            addresses = [canonical(a) for a in info.parsed_addresses() if not needs_scope(a)]
            side, plate = told.get("side") or "", (told.get("plate") or "")[:2]
            found(Announcement(side, plate, info.port, addresses[:MAX_ADDRESSES]))
        else:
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
        await asyncio.Future()
    finally:
        await browser.async_cancel()
        await cancel_all(lookups.values())
        await zeroconf.async_close()
