"""Announcing this device on the LAN, and seeing others there.

An announcement holds a key, a mesh id, addresses and a port. Its instance and host are named by
the random boot id, so it gives away no name. Anyone can forge one: it only says where to dial.
"""

import logging
import re
import socket
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from zeroconf import Error as ZeroconfError
from zeroconf import ServiceStateChange
from zeroconf.asyncio import AsyncServiceBrowser, AsyncServiceInfo, AsyncZeroconf

from mesh.errors import MeshError
from mesh.net import limits
from mesh.net.address import Address
from mesh.net.interfaces import Interface
from mesh.net.tasks import Tasks
from mesh.signals import Signal
from mesh.system import MULTICAST_ADVICE, confine_to_interface

log = logging.getLogger(__name__)

# zeroconf warns, with a traceback, of each change of Wi-Fi and each odd packet on the LAN.
logging.getLogger("zeroconf").setLevel(logging.ERROR)

SERVICE = "_teammesh._tcp.local."
VERSION = "1"

_GROUP = ("224.0.0.251", 5353)
_EMPTY_QUERY = bytes(12)
_RESOLVE_MS = 3000
_KEY_TEXT = re.compile(r"[!-~]{1,200}")


@dataclass(frozen=True)
class Sighting:
    """What a device on the LAN says of itself. None of it is proved until a link opens."""

    key: str
    mesh: str
    addresses: tuple[Address, ...]


@dataclass(frozen=True)
class Announcement:
    boot: str
    key: str
    mesh: str
    port: int


class Mdns:
    """A failure is kept in `problem` and never raised: typed addresses work without mDNS."""

    def __init__(self, *, confined: bool) -> None:
        self.sighted: Signal[[Sighting]] = Signal()
        self.problem: str | None = None
        self._confined = confined
        self._interfaces: Sequence[Interface] = ()
        self._announcement: Announcement | None = None
        self._sightings: dict[str, Sighting] = {}
        self._zeroconf: AsyncZeroconf | None = None
        self._browser: AsyncServiceBrowser | None = None
        self._resolving = Tasks()

    def sightings(self) -> list[Sighting]:
        """The newest first."""
        return list(reversed(self._sightings.values()))

    async def open(
        self, interfaces: Sequence[Interface], announcement: Announcement | None
    ) -> None:
        """Starts afresh: a browser does not notice interfaces that came after it."""
        await self.close()
        self._interfaces = [each for each in interfaces if each.multicast]
        self._announcement = announcement
        self.problem = None
        if not self._interfaces:
            return
        try:
            self._check_sending()
            await self._open()
        except (OSError, ZeroconfError, RuntimeError) as fault:
            await self.close()
            self._fail(fault)

    async def check(self, *, ask_again: bool) -> None:
        """Notices that multicast has stopped or started working."""
        try:
            self._check_sending()
        except OSError as fault:
            self._fail(fault)
            return
        if self.problem:
            await self.open(self._interfaces, self._announcement)
        elif ask_again:
            await self._browse()

    async def close(self) -> None:
        browser, zeroconf = self._browser, self._zeroconf
        self._browser = self._zeroconf = None
        if browser:
            await browser.async_cancel()
        await self._resolving.cancel()
        if zeroconf:
            await zeroconf.async_close()
        self._sightings.clear()

    async def _open(self) -> None:
        version = min(each.ip.version for each in self._interfaces)
        self._zeroconf = AsyncZeroconf(
            interfaces=[str(each.ip) for each in self._interfaces if each.ip.version == version]
        )
        await self._zeroconf.zeroconf.async_wait_for_start()
        if self._confined:
            # One socket is bound to the wildcard address, and would answer queries from anywhere.
            for reader in self._zeroconf.zeroconf.engine.readers:
                confine_to_interface(reader.sock, self._interfaces[0].name)
        if own := self._announcement:
            service = AsyncServiceInfo(
                SERVICE,
                f"{own.boot}.{SERVICE}",
                server=f"{own.boot}.local.",
                port=own.port,
                properties={"v": VERSION, "key": own.key, "mesh": own.mesh},
                addresses=[each.ip.packed for each in self._interfaces[: limits.MAX_ADDRESSES]],
            )
            # A random name needs no probing for conflicts, which would take a second.
            await self._zeroconf.async_register_service(service, cooperating_responders=True)
        await self._browse()

    async def _browse(self) -> None:
        if self._browser:
            await self._browser.async_cancel()
        if self._zeroconf:
            self._browser = AsyncServiceBrowser(
                self._zeroconf.zeroconf, SERVICE, handlers=[self._changed]
            )

    def _changed(self, name: str, state_change: ServiceStateChange, **_: object) -> None:
        if self._announcement and name.startswith(self._announcement.boot):
            return
        if state_change is ServiceStateChange.Removed:
            self._sightings.pop(name, None)
        elif self._zeroconf and len(self._resolving) < limits.MAX_SIGHTINGS:
            self._resolving.spawn(self._resolve(self._zeroconf, name))

    async def _resolve(self, zeroconf: AsyncZeroconf, name: str) -> None:
        try:
            service = AsyncServiceInfo(SERVICE, name)
            await service.async_request(zeroconf.zeroconf, _RESOLVE_MS)
        except ZeroconfError:
            return
        sighting = _read(service)
        if sighting is None or sighting == self._sightings.get(name):
            return
        self._sightings[name] = sighting
        if len(self._sightings) > limits.MAX_SIGHTINGS:
            del self._sightings[next(iter(self._sightings))]
        self.sighted.emit(sighting)

    def _check_sending(self) -> None:
        """Raises if no interface can send multicast. zeroconf would only log that, once."""
        faults = []
        senders = [each.ip for each in self._interfaces if each.ip.version == 4]
        for ip in senders:
            try:
                with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
                    probe.setblocking(False)
                    probe.bind((str(ip), 0))
                    probe.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, ip.packed)
                    probe.sendto(_EMPTY_QUERY, _GROUP)
                return
            except OSError as fault:
                faults.append(fault)
        if faults:
            raise faults[0]

    def _fail(self, fault: Exception) -> None:
        problem = (
            f"mDNS does not work here ({fault}), so devices on this network are not found by "
            f"themselves. {MULTICAST_ADVICE} Until then, `mesh peer address NAME HOST:PORT` and "
            "`mesh join --address HOST:PORT` work without it."
        )
        if problem != self.problem:
            log.warning("%s", problem)
        self.problem = problem


def _read(service: AsyncServiceInfo) -> Sighting | None:
    text = service.decoded_properties
    key, mesh = text.get("key") or "", text.get("mesh") or ""
    if text.get("v") != VERSION or not (_KEY_TEXT.fullmatch(key) and _KEY_TEXT.fullmatch(mesh)):
        return None
    addresses = []
    for host in service.parsed_addresses()[: limits.MAX_ADDRESSES]:
        with suppress(MeshError):
            addresses.append(Address.parse(str(Address(host, service.port or 0))))
    return Sighting(key, mesh, tuple(addresses)) if addresses else None
