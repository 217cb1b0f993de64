"""The network as the rest of the mesh sees it: say which keys you want, and get links."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from mesh.crypto import SigningKey
from mesh.errors import MeshError
from mesh.net import limits
from mesh.net.address import Address
from mesh.net.connect import connect
from mesh.net.credentials import Credentials
from mesh.net.dialler import Dialler
from mesh.net.finder import Finder
from mesh.net.interfaces import Interface, usable_interfaces
from mesh.net.link import Link
from mesh.net.links import Links, Serve
from mesh.net.listener import Listener, bind
from mesh.net.mdns import Announcement, Sighting
from mesh.net.race import Attempt, Race
from mesh.net.settings import NetSettings
from mesh.net.tasks import Tasks
from mesh.signals import Signal
from mesh.system import uptime

_CLONED = (
    "Another running node has this device's key, so its home folder was copied. Stop one of the "
    "two. If both are needed, delete the copy's home folder and join it as a new device."
)


class Network:
    """Nothing is opened before `start`, except for the length of a `dial` or `nearby`.

    `serve` is run for each link that is accepted, or dialled for `want` and `reach`. It settles
    membership, calls `adopt` and then reads the link, which closes when it returns.
    """

    def __init__(self, settings: NetSettings, home: Path, key: SigningKey, serve: Serve) -> None:
        self.addresses_changed: Signal[[]] = Signal()
        self._settings = settings
        self._credentials = Credentials(key)
        self._key = self._credentials.key
        self._boot = secrets.token_hex(8)
        self._links = Links(serve, self._key, self._boot)
        self._finder = Finder(settings, home)
        self._finder.mdns.sighted.connect(self._sighted)
        self._tasks = Tasks()
        self._mesh_id = ""
        self._wanted: frozenset[str] = frozenset()
        self._interfaces: tuple[Interface, ...] = ()
        self._dialler: Dialler | None = None
        self._listener: Listener | None = None
        self._listen_problem: tuple[str, str] | None = None

    @property
    def port(self) -> int | None:
        return self._listener.port if self._listener else None

    async def start(self, mesh_id: str) -> None:
        if self._dialler:
            return
        self._listen()
        self._mesh_id = mesh_id
        self._interfaces = usable_interfaces(self._settings)
        self._dialler = Dialler(self._key, self._links, self._dial_known)
        self._dialler.want(self._wanted)
        self._tasks.spawn(self._keep_alive())
        self._tasks.spawn(self._watch(self._dialler))
        self.addresses_changed.emit()

    async def stop(self) -> None:
        dialler, listener = self._dialler, self._listener
        self._dialler = self._listener = self._listen_problem = None
        self._links.close("stopping")
        await self._tasks.cancel()
        for part in (dialler, listener, self._finder.mdns):
            if part:
                await part.close()
        self._links.close("stopping")  # Handshakes that were under way have made some more.
        await self._links.wait_closed()

    def problems(self) -> list[tuple[str, str]]:
        found = [self._listen_problem] if self._listen_problem else []
        if self._dialler and self._finder.mdns.problem:
            found.append(("mdns_unavailable", self._finder.mdns.problem))
        if self._links.cloned:
            found.append(("cloned_identity", _CLONED))
        return found

    # Members

    def want(self, keys: Iterable[str]) -> None:
        """Keeps these keys linked from now on, and closes what it dialled for keys now left out."""
        before, self._wanted = self._wanted, frozenset(keys)
        for key in before - self._wanted:
            if (link := self.link(key)) and link.dialled:
                link.close("not_wanted")
        if self._dialler:
            self._dialler.want(self._wanted)

    def reach(self, key: str) -> None:
        """Dials once, unless there is a link."""
        if self._dialler:
            self._dialler.reach(key)

    async def adopt(self, link: Link) -> bool:
        """Accepts a link as a member's. False if it lost to another link to the same key."""
        if self._dialler is None:
            link.close("stopping")
        if not await self._links.adopt(link):
            return False
        if link.dialled:
            self._finder.book.note(link.key, [link.address], "worked")
        return True

    def link(self, key: str) -> Link | None:
        return self._links.get(key)

    # Addresses

    def addresses(self) -> list[Address]:
        """Where others might reach this device."""
        if (port := self.port) is None:
            return []
        return [Address(str(each.ip), port) for each in self._interfaces[: limits.MAX_ADDRESSES]]

    def learn(self, key: str, addresses: Iterable[Address], source: str = "gossip") -> None:
        """Remembers where a key may be, from `gossip` or from the `user`."""
        if (self._finder.book.note(key, addresses, source) or source == "user") and self._dialler:
            self._dialler.nudge(key)

    def known(self, key: str) -> list[Address]:
        """Where a key may be, the most promising first."""
        return list(self._finder.candidates(key))

    async def nearby(self, wait_s: float = 2.0) -> list[Sighting]:
        """The devices that announce themselves on the LAN."""
        async with self._finder.browsing():
            await asyncio.sleep(wait_s if self._settings.mdns else 0)
            return [each for each in self._finder.sightings() if each.key != self._key]

    async def tailnet(self) -> list[Address]:
        """Machines on the tailnet that might run a node."""
        return await self._finder.tailnet()

    # Dialling for a user who is waiting

    @asynccontextmanager
    async def dial(self, key: str | None, addresses: Sequence[Address] = ()) -> AsyncIterator[Link]:
        """A link for one short exchange: to `key` wherever it is, or to anyone at `addresses`."""
        race = self._race(key)
        if key is None:
            link = await race.first(lambda: dict.fromkeys(addresses, "user"))
        else:
            link = await self._finder.track_down(key, addresses, race)
        if link is None:
            raise race.failure()
        try:
            yield link
        finally:
            link.close()
            await link.wait_closed()

    async def probe(self, key: str) -> list[Attempt]:
        """Tries every address known for a key, and says how each one went."""
        race = self._race(key)
        candidates = self._finder.candidates(key)

        async def attempt(address: Address) -> None:
            if link := await race.attempt(address, candidates[address]):
                link.close("probe")
                self.reach(key)

        await asyncio.gather(*map(attempt, list(candidates)[: limits.MAX_RACED]))
        return sorted(race.attempts, key=lambda each: list(candidates).index(each.address))

    def _race(self, key: str | None) -> Race:
        return Race(partial(self._connect, key))

    async def _connect(self, key: str | None, address: Address) -> Link:
        link = await connect(address, key, self._credentials, self._boot, self._settings)
        return self._links.track(link)

    async def _dial_known(self, key: str) -> Link | None:
        return await self._race(key).first(partial(self._finder.candidates, key))

    def _sighted(self, sighting: Sighting) -> None:
        if sighting.key == self._key:
            self.reach(sighting.key)  # Only a handshake can show that it is a clone.
        elif self._dialler:
            self._dialler.nudge(sighting.key)

    # Upkeep

    def _listen(self) -> None:
        usual = self._settings.peer_port
        try:
            listening = bind(self._settings)
        except OSError as fault:
            # The address may be one that comes later, such as a VPN's.
            self._listen_problem = (
                "cannot_listen",
                f"Cannot accept links on {self._settings.listen or 'any address'}, port {usual} "
                f"({fault.strerror}). The node keeps trying. Check `--listen` and `--peer-port`.",
            )
            return
        self._listener = Listener(listening, self._credentials, self._boot, self._links)
        self._listen_problem = None
        if usual not in (0, self.port):
            self._listen_problem = (
                "peer_port_moved",
                f"Port {usual} was taken, so links use port {self.port}. "
                "Give that port with any address of this device.",
            )

    async def _keep_alive(self) -> None:
        while True:
            await asyncio.sleep(limits.TICK_S)
            for link in self._links:
                link.tick()

    async def _watch(self, dialler: Dialler) -> None:
        """Notices sleep and changes of address, and looks again for whoever is missing."""
        await self._announce()
        search_at = time.monotonic()
        while True:
            before = uptime()
            await asyncio.sleep(limits.WATCH_S)
            slept = uptime() - before > limits.WATCH_S + limits.SILENT_TICKS * limits.TICK_S
            interfaces = usable_interfaces(self._settings)
            if slept or interfaces != self._interfaces:
                await self._moved(dialler, interfaces)
                search_at = time.monotonic()
            if time.monotonic() >= search_at:
                search_at = time.monotonic() + limits.SEARCH_S
                await self._finder.mdns.check(ask_again=bool(dialler.missing()))
                if dialler.missing():
                    self._tasks.spawn(self._search_tailnet(dialler))

    async def _moved(self, dialler: Dialler, interfaces: tuple[Interface, ...]) -> None:
        lost = {each.ip for each in self._interfaces} - {each.ip for each in interfaces}
        self._interfaces = interfaces
        for link in self._links:
            if link.local_address.ip in lost:
                link.abort("address_changed")
        try:
            if self._listener is None:
                self._listen()
        except MeshError as fault:
            self._listen_problem = (fault.code, fault.message)
        self._finder.forget_survey()
        dialler.nudge_all()
        await self._announce()
        self._tasks.spawn(self._tell_addresses())

    async def _tell_addresses(self) -> None:
        # In a task of its own, so that a listener's failure (a full disk) cannot end the watch.
        self.addresses_changed.emit()

    async def _announce(self) -> None:
        if self._settings.mdns:
            own = Announcement(self._boot, self._key, self._mesh_id, self.port or 0)
            await self._finder.mdns.open(self._interfaces, own if self.port else None)

    async def _search_tailnet(self, dialler: Dialler) -> None:
        found = await self._finder.survey(partial(self._connect, None))
        for key in found.keys() & dialler.missing():
            self.learn(key, [found[key]], "tailscale")
