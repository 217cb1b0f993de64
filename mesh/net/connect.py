"""Opening one link to one address, and saying in plain words why that failed."""

import asyncio
import errno
import os
import socket
import ssl
from collections.abc import Mapping
from functools import partial
from typing import Any

import aiohttp
from aiohttp.connector import Connection
from yarl import URL

from mesh.errors import PeerError
from mesh.net import limits
from mesh.net.address import Address
from mesh.net.credentials import Credentials, peer_key
from mesh.net.interfaces import usable_interfaces
from mesh.net.link import Link
from mesh.net.settings import NetSettings
from mesh.system import confine_to_interface

PATH = "/link"
SUBPROTOCOL = "teammesh.1"
BOOT_HEADER = "Teammesh-Boot"

WRONG_KEY = "another device answers there"

_CAUSES = {
    errno.ECONNREFUSED: "refused: no node listens on that port",
    errno.ECONNRESET: "the connection was cut",
    errno.EHOSTUNREACH: "the host is not reachable",
    errno.ENETUNREACH: "this device has no route to that network",
    errno.EPERM: "a firewall on this device blocks it",
}


class DialError(Exception):
    """One address did not work. The text is a phrase for a person."""


async def connect(
    address: Address, key: str | None, credentials: Credentials, boot: str, settings: NetSettings
) -> Link:
    """A link to whoever holds `key` at `address`, or to anyone there if `key` is None."""
    url = URL.build(scheme="wss", host=_host(address, settings), port=address.port, path=PATH)
    connector = _PinningConnector(key, credentials, settings)
    # The session owns no connector, so the WebSocket outlives it.
    session = aiohttp.ClientSession(
        connector=connector,
        connector_owner=False,
        middlewares=[connector.note_answer],
        skip_auto_headers=["User-Agent", "Accept", "Accept-Encoding"],
        timeout=aiohttp.ClientTimeout(sock_connect=limits.CONNECT_TIMEOUT_S),
    )
    try:
        async with session, asyncio.timeout(limits.HANDSHAKE_TIMEOUT_S):
            websocket = await session.ws_connect(
                url,
                protocols=[SUBPROTOCOL],
                headers={BOOT_HEADER: boot},
                autoping=False,
                max_msg_size=limits.CHUNK_BYTES + 1,
            )
        if websocket.protocol != SUBPROTOCOL or connector.transport.is_closing():
            raise DialError("it hung up")
    except BaseException as fault:
        await connector.close()
        if isinstance(fault, aiohttp.ClientError | OSError | PeerError):
            raise DialError(_cause(fault)) from fault
        raise
    peer_boot = connector.answer.get(BOOT_HEADER, "")
    return Link(websocket, connector.transport, key=connector.key, boot=peer_boot, dialled=address)


def _host(address: Address, settings: NetSettings) -> str:
    """The host to connect to, if `listen` allows it."""
    own, ip = settings.confined_to, address.ip
    if own is None:
        return address.host
    if own.is_loopback:
        # Looking up any other name would itself leave the machine.
        if address.host == "localhost":
            return "127.0.0.1" if own.version == 4 else "::1"
        allowed = ip is not None and ip.is_loopback
    else:
        allowed = ip is None or ip.version == own.version
    if not allowed:
        raise DialError(f"not tried: this node is confined to {own} by its `listen` setting")
    return address.host


def _confined_socket(settings: NetSettings, destination: aiohttp.AddrInfoType) -> socket.socket:
    """A source address alone would not keep packets off the other interfaces."""
    interfaces = usable_interfaces(settings)
    if not interfaces:
        raise DialError(f"not tried: this device does not have {settings.listen} at present")
    confined = socket.socket(*destination[:3])
    confine_to_interface(confined, interfaces[0].name)
    return confined


class _PinningConnector(aiohttp.TCPConnector):
    """Makes one connection, and checks the server's key before anything is said over it."""

    key: str
    transport: asyncio.Transport
    answer: Mapping[str, str]

    def __init__(self, expected: str | None, credentials: Credentials, settings: NetSettings):
        source = None if settings.loopback_only else settings.confined_to
        super().__init__(
            ssl=credentials.client,
            local_addr=(str(source), 0) if source else None,
            socket_factory=partial(_confined_socket, settings) if source else None,
            force_close=True,
        )
        self._expected = expected
        self._used = False

    async def connect(self, *args: Any, **kwargs: Any) -> Connection:
        if self._used:
            # A redirect would let the other end choose where this device connects.
            raise DialError("it hung up or redirected, so it is not a mesh node")
        self._used = True
        connection = await super().connect(*args, **kwargs)
        try:
            if connection.transport is None:
                raise DialError("it hung up")
            self.transport = connection.transport
            self.key = peer_key(self.transport)
            if self._expected not in (None, self.key):
                raise DialError(WRONG_KEY)
        except BaseException:
            connection.close()
            raise
        return connection

    async def note_answer(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        response = await send(request)
        self.answer = response.headers
        return response


def _cause(fault: BaseException) -> str:
    if isinstance(fault, aiohttp.ClientConnectorError):
        fault = fault.os_error
    match fault:
        case TimeoutError():
            return "no answer: the device is off or asleep, or a firewall drops the connection"
        case socket.gaierror():
            return "the name does not resolve"
        case aiohttp.WSServerHandshakeError(status=426):
            return "its version of teammesh cannot talk to this one: upgrade the older"
        case ssl.SSLError() | PeerError() | aiohttp.ClientResponseError():
            return "what answers there is not a mesh node's peer port"
        case OSError(errno=int(number)):
            return _CAUSES.get(number, os.strerror(number))
    return "it hung up"
