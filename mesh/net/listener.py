"""Accepting links, from anyone, without letting strangers use up the node."""

import asyncio
import errno
import logging
import socket
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

from aiohttp import web

from mesh.errors import MeshError, PeerError
from mesh.net import limits
from mesh.net.connect import BOOT_HEADER, PATH, SUBPROTOCOL
from mesh.net.credentials import Credentials, peer_key
from mesh.net.link import Link
from mesh.net.links import Links
from mesh.net.settings import NetSettings
from mesh.net.tasks import Tasks

log = logging.getLogger(__name__)

# aiohttp logs a traceback for each malformed request, which would let anyone fill the log.
_quiet = logging.getLogger(f"{__name__}.http")
_quiet.disabled = True

_ACCEPT_PAUSE_S = 0.5


def bind(settings: NetSettings) -> socket.socket:
    """The listening socket: on another port if the usual one is taken and was not chosen."""
    try:
        return _bind(settings, settings.peer_port)
    except OSError as fault:
        if fault.errno != errno.EADDRINUSE:
            raise
    if settings.peer_port_chosen:
        raise MeshError(
            "port_in_use",
            f"Another program is using the peer port {settings.peer_port}. "
            "Stop it, or choose another port with `mesh up --peer-port N`.",
        )
    return _bind(settings, 0)


def _bind(settings: NetSettings, port: int) -> socket.socket:
    if ip := settings.confined_to:
        family = socket.AF_INET if ip.version == 4 else socket.AF_INET6
        return socket.create_server((str(ip), port), family=family)
    if settings.listen != "0.0.0.0" and socket.has_dualstack_ipv6():
        return socket.create_server(("::", port), family=socket.AF_INET6, dualstack_ipv6=True)
    return socket.create_server(("0.0.0.0", port))


@dataclass(eq=False)
class _Caller:
    """An accepted connection, from before its handshake until it ends."""

    host: str
    socket: socket.socket
    link: Link | None = None
    done: asyncio.Event = field(default_factory=asyncio.Event)

    def hang_up(self) -> None:
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        self.done.set()


class Listener:
    def __init__(
        self,
        listening: socket.socket,
        credentials: Credentials,
        boot: str,
        links: Links,
    ) -> None:
        self.port: int = listening.getsockname()[1]
        self._socket = listening
        self._credentials = credentials
        self._boot = boot
        self._links = links
        self._callers: list[_Caller] = []
        self._tasks = Tasks()
        listening.setblocking(False)
        self._tasks.spawn(self._accept())

    async def close(self) -> None:
        await self._tasks.cancel()
        self._socket.close()

    async def _accept(self) -> None:
        # Accepting by hand counts a connection before its handshake, which a server does not.
        while True:
            try:
                accepted, (host, *_) = await asyncio.get_running_loop().sock_accept(self._socket)
            except OSError as fault:
                log.warning("Cannot accept a link: %s", fault)
                await asyncio.sleep(_ACCEPT_PAUSE_S)
                continue
            self._make_room()
            caller = _Caller(host, accepted)
            self._callers.append(caller)
            self._tasks.spawn(self._attend(caller))
            await asyncio.sleep(0)  # A queue of callers must not keep members waiting.

    def _make_room(self) -> None:
        """Drops the oldest stranger of the host that has most, so no host can lock others out."""
        strangers = [
            caller
            for caller in self._callers
            if not caller.done.is_set() and not (caller.link and caller.link.adopted)
        ]
        if len(strangers) >= limits.MAX_STRANGERS:
            [(busiest, _)] = Counter(caller.host for caller in strangers).most_common(1)
            next(caller for caller in strangers if caller.host == busiest).hang_up()

    async def _attend(self, caller: _Caller) -> None:
        loop = asyncio.get_running_loop()
        http = web.Server(
            lambda request: self._upgrade(caller, request), access_log=None, logger=_quiet
        )
        deadline = loop.call_later(limits.HANDSHAKE_TIMEOUT_S, self._unless_linked, caller)
        try:
            with suppress(OSError):
                # The end of a handshake is several small writes, which Nagle's algorithm delays.
                caller.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                await loop.connect_accepted_socket(
                    http, caller.socket, ssl=self._credentials.server
                )
                await caller.done.wait()
        finally:
            deadline.cancel()
            self._callers.remove(caller)
            if caller.link is None:
                caller.hang_up()

    def _unless_linked(self, caller: _Caller) -> None:
        if caller.link is None:
            caller.hang_up()

    async def _upgrade(self, caller: _Caller, request: web.BaseRequest) -> web.StreamResponse:
        websocket = web.WebSocketResponse(
            protocols=[SUBPROTOCOL],
            autoping=False,
            compress=False,
            max_msg_size=limits.CHUNK_BYTES + 1,
        )
        transport = request.transport
        if transport is None or caller.done.is_set() or request.path != PATH:
            raise web.HTTPNotFound
        if SUBPROTOCOL not in request.headers.get("Sec-WebSocket-Protocol", ""):
            raise web.HTTPUpgradeRequired
        try:
            key = peer_key(transport)
        except PeerError:
            raise web.HTTPForbidden from None
        websocket.headers.update({BOOT_HEADER: self._boot, "Server": "teammesh"})
        await websocket.prepare(request)
        boot = request.headers.get(BOOT_HEADER, "")
        caller.link = Link(websocket, transport, key=key, boot=boot, dialled=None)
        try:
            await self._links.run(self._links.track(caller.link))
        finally:
            caller.done.set()
        return websocket
