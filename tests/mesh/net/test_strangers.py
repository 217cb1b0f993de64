"""What someone who is not a member can do to the peer port."""

import asyncio
import ssl
from contextlib import suppress

import pytest
from aiohttp import web

from mesh.crypto import SigningKey
from mesh.errors import MeshError
from mesh.net import Address, LinkClosed, limits
from mesh.net.credentials import Credentials

UPGRADE = (
    b"GET /link HTTP/1.1\r\nHost: x\r\nUpgrade: websocket\r\nConnection: upgrade\r\n"
    b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"
    b"Sec-WebSocket-Protocol: teammesh.1\r\n\r\n"
)


async def answer(peer, context, request=UPGRADE):
    """The status that a request gets, or None if the connection is refused."""
    with suppress(OSError):
        reader, writer = await asyncio.open_connection("127.0.0.1", peer.network.port, ssl=context)
        writer.write(request)
        line = await reader.readline()
        writer.transport.abort()
        return int(line.split()[1]) if line.startswith(b"HTTP") else None
    return None


@pytest.fixture
def credentials():
    return Credentials(SigningKey.generate())


async def test_only_tls_1_3_with_a_device_key_gets_a_link(peers, credentials):
    peer = await peers()
    anonymous = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    anonymous.check_hostname, anonymous.verify_mode = False, ssl.CERT_NONE
    assert await answer(peer, None) is None
    assert await answer(peer, anonymous) is None
    assert await answer(peer, credentials.client, UPGRADE.replace(b"/link", b"/mcp")) == 404
    assert await answer(peer, credentials.client, UPGRADE.replace(b"mesh.1", b"mesh.2")) == 426
    assert peer.served == []

    assert await answer(peer, credentials.client) == 101
    credentials.client.minimum_version = ssl.TLSVersion.TLSv1_2
    credentials.client.maximum_version = ssl.TLSVersion.TLSv1_2
    assert await answer(peer, credentials.client) is None


async def test_a_large_frame_is_refused_before_membership_is_settled(peers):
    stranger, peer = await peers(in_mesh=False), await peers()
    async with stranger.network.dial(peer.key, [peer.address]) as link:
        link.send(bytes(limits.MAX_STRANGER_FRAME_BYTES + 1))
        with pytest.raises(LinkClosed):
            await link.receive()
    assert peer.served[0].reason == "frame_too_large"


async def test_a_link_that_never_settles_is_closed(peers, monkeypatch):
    monkeypatch.setattr(limits, "SETTLE_TIMEOUT_S", 0.1)
    stranger, peer = await peers(in_mesh=False), await peers()
    async with stranger.network.dial(peer.key, [peer.address]) as link:
        with pytest.raises(LinkClosed, match="not_settled"):
            await link.receive()


async def test_a_connection_that_says_nothing_is_closed(peers, monkeypatch):
    monkeypatch.setattr(limits, "HANDSHAKE_TIMEOUT_S", 0.1)
    reader, writer = await asyncio.open_connection("127.0.0.1", (await peers()).network.port)
    assert await reader.read() == b""
    writer.close()


async def test_idle_strangers_are_bounded_and_keep_no_member_out(pair, peers, until, monkeypatch):
    monkeypatch.setattr(limits, "MAX_STRANGERS", 8)
    monkeypatch.setattr(limits, "HANDSHAKE_TIMEOUT_S", 3600)
    member, peer = pair
    link = member.link_to(peer)
    crowd = [await asyncio.open_connection("127.0.0.1", peer.network.port) for _ in range(30)]
    await until(lambda: sum(not reader.at_eof() for reader, _ in crowd) == 8)

    newcomer = await peers()
    newcomer.want(peer)
    await until(lambda: newcomer.link_to(peer))
    assert not link.closed
    for _, writer in crowd:
        writer.close()


async def test_a_redirect_is_not_followed(peers, credentials):
    dialler, elsewhere = await peers(in_mesh=False), await peers()

    async def redirect(_):
        raise web.HTTPFound(f"https://{elsewhere.address}/link")

    loop = asyncio.get_running_loop()
    server = await loop.create_server(web.Server(redirect), "127.0.0.1", ssl=credentials.server)
    with pytest.raises(MeshError, match="not a mesh node"):
        async with dialler.network.dial(None, [Address(*server.sockets[0].getsockname())]):
            pass
    server.close()
    assert elsewhere.served == []
