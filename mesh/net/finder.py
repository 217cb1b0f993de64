"""Where a key might be found: what is remembered, what mDNS sees and what the tailnet offers."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from itertools import chain
from pathlib import Path

from mesh.net import limits
from mesh.net.address import Address
from mesh.net.book import AddressBook
from mesh.net.connect import DialError
from mesh.net.interfaces import usable_interfaces
from mesh.net.link import Link
from mesh.net.mdns import Mdns, Sighting
from mesh.net.race import Candidates, Race
from mesh.net.settings import NetSettings
from mesh.net.tailnet import tailnet_addresses


class Finder:
    def __init__(self, settings: NetSettings, home: Path) -> None:
        self.book = AddressBook(home / "addresses.json")
        self.mdns = Mdns(confined=settings.confined_to is not None)
        """Open while the device is in a mesh."""
        self._settings = settings
        self._browsers = [self.mdns]
        self._surveyed_at: dict[Address, float] = {}

    def sightings(self) -> list[Sighting]:
        return list(dict.fromkeys(each for mdns in self._browsers for each in mdns.sightings()))

    def candidates(self, key: str) -> Candidates:
        seen = (each.addresses for each in self.sightings() if each.key == key)
        return _merged(self.book.candidates(key), dict.fromkeys(chain(*seen), "mdns"))

    async def track_down(self, key: str, given: Sequence[Address], race: Race) -> Link | None:
        """Races what is given and known. If that is not soon enough, asks the LAN and tailnet."""
        typed = dict.fromkeys(given, "user")
        tailnet: dict[Address, str] = {}

        async def search() -> None:
            await asyncio.sleep(limits.SEARCH_AFTER_S if given else 0)
            async with self.browsing():
                tailnet.update(dict.fromkeys(await self.tailnet(), "tailscale"))
                await asyncio.sleep(limits.BROWSE_S if self._settings.mdns else 0)

        searching = asyncio.create_task(search())
        try:
            link = await race.first(
                lambda: _merged(typed, self.candidates(key), tailnet), searching
            )
        finally:
            searching.cancel()
        if link:
            self.book.note(key, [link.address], "user" if link.address in typed else "worked")
        return link

    @asynccontextmanager
    async def browsing(self) -> AsyncIterator[None]:
        """Asks the LAN now, without announcing anything."""
        mdns = Mdns(confined=self._settings.confined_to is not None)
        self._browsers.append(mdns)
        try:
            if self._settings.mdns:
                await mdns.open(usable_interfaces(self._settings), None)
            yield
        finally:
            self._browsers.remove(mdns)
            await mdns.close()

    async def tailnet(self) -> list[Address]:
        return [] if self._settings.loopback_only else await tailnet_addresses()

    async def survey(self, connect: Callable[[Address], Awaitable[Link]]) -> dict[str, Address]:
        """The keys that answer on the tailnet, at machines that were not asked lately."""
        now = time.monotonic()
        self._surveyed_at = {
            address: at
            for address, at in self._surveyed_at.items()
            if now - at < limits.TAILNET_RECHECK_S
        }
        fresh = [address for address in await self.tailnet() if address not in self._surveyed_at]
        self._surveyed_at |= dict.fromkeys(fresh, now)
        found = {}

        async def ask(address: Address) -> None:
            with suppress(DialError):
                link = await connect(address)
                link.close("probe")
                found[link.key] = address

        await asyncio.gather(*map(ask, fresh))
        return found

    def forget_survey(self) -> None:
        self._surveyed_at.clear()


def _merged(*groups: Candidates) -> Candidates:
    """In order, and each address under the first source that gave it."""
    found: dict[Address, str] = {}
    for address, source in chain(*(group.items() for group in groups)):
        found.setdefault(address, source)
    return found
