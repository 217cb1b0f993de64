"""One authenticated connection to another device, carrying frames both ways."""

import asyncio
import re
from collections import deque
from collections.abc import Coroutine
from contextlib import suppress

from aiohttp import ClientWebSocketResponse, WSMessage, WSMsgType
from aiohttp.web import WebSocketResponse

from mesh.errors import PeerError
from mesh.net import limits
from mesh.net.address import Address, as_ip
from mesh.net.framing import FrameReader, framed
from mesh.signals import Signal

_CLONE_NOTICE = "cloned"
_PROBE = b"?"
_REASON = re.compile(r"[a-z_]{1,64}")


class LinkClosed(ConnectionError):
    """The link has ended, for a stable reason such as `silent` or `duplicate`."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class Link:
    """Frames arrive whole and in order until the link closes. The last ones sent may be lost.

    One task reads a link, and keeps reading: that is also what answers the peer's pings.
    """

    def __init__(
        self,
        socket: WebSocketResponse | ClientWebSocketResponse,
        transport: asyncio.Transport,
        *,
        key: str,
        boot: str,
        dialled: Address | None,
    ) -> None:
        self.key = key
        """The peer's key, which TLS has proved that it holds."""
        self.boot = boot
        """Random for each run of the peer. It tells a second link from a second process."""
        self.dialled = dialled is not None
        self.address = dialled or _address_of(transport, "peername")
        self.local_address = _address_of(transport, "sockname")
        self.reason: str | None = None
        """Why the link closed, once it has."""
        self.adopted = False
        self.clone_reported: Signal[[]] = Signal()
        self.ended: Signal[[]] = Signal()

        self._socket = socket
        self._transport = transport
        transport.set_write_buffer_limits(high=2 * limits.MAX_BACKLOG_BYTES)
        self._loop = asyncio.get_running_loop()
        self._reader = FrameReader(limits.MAX_STRANGER_FRAME_BYTES)
        self._received: deque[bytes] = deque()
        self._held = bytearray()
        self._holding = False
        self._sent_since_tick = False
        self._listening = False
        self._silent_ticks = 0
        self._answered = asyncio.Event()
        self._closing: asyncio.Task[None] | None = None
        self._ended = asyncio.Event()

    def __repr__(self) -> str:
        return f"<Link {'to' if self.dialled else 'from'} {self.key[:12]} at {self.address}>"

    @property
    def closed(self) -> bool:
        return self.reason is not None

    @property
    def backlog(self) -> int:
        """Bytes that were sent here and that the kernel has not taken yet."""
        if self.closed or self._transport.is_closing():
            return 0
        return len(self._held) + self._transport.get_write_buffer_size()

    def send(self, frame: bytes) -> None:
        """Sends a frame, or drops it if the link has closed.

        The first frame in a turn of the loop is written before this returns, so a lone message
        waits for nothing. The others are held until the next turn and share one write.
        """
        if len(frame) > limits.MAX_FRAME_BYTES:
            raise ValueError(f"A frame of {len(frame)} bytes is over the limit of a link.")
        if self.closed:
            return
        self._held += framed(frame)
        if not self._holding:
            self._holding = True
            self._flush()
            self._loop.call_soon(self._end_turn)
        elif len(self._held) >= limits.CHUNK_BYTES:
            self._flush()

    async def receive(self) -> bytes:
        """The next frame. Raises `LinkClosed` when there will be no more."""
        while self.reason is None:
            if self._received:
                return self._received.popleft()
            self._listening = True
            try:
                self._take(await self._socket.receive())
            except PeerError as fault:
                self.close(fault.reason)
            finally:
                self._listening = False
        raise LinkClosed(self.reason)

    def close(self, reason: str = "closed") -> None:
        """Delivers what was sent, then the reason. Nothing more is received."""
        self._flush()
        self._end(reason)

    def abort(self, reason: str) -> None:
        """Closes a link whose peer cannot be expected to hear of it."""
        self._cut()
        self._end(reason)

    async def wait_closed(self) -> None:
        await self._ended.wait()

    # The rest is for this package.

    def adopt(self) -> None:
        self.adopted = True
        self._reader.max_frame_bytes = limits.MAX_FRAME_BYTES

    def tick(self) -> None:
        """Gives a sign of life if none was given lately, and gives up on a peer that gives none."""
        # Silence is counted in ticks spent reading, so that a stall here is not blamed on the peer.
        self._silent_ticks += self._listening
        if self._silent_ticks >= limits.SILENT_TICKS:
            self.abort("silent")
        elif not self._sent_since_tick:
            # An unasked pong is WebSocket's one-way heartbeat (RFC 6455, 5.5.3).
            self._write(self._socket.pong())
        self._sent_since_tick = False

    async def answers(self) -> bool:
        """Whether the peer is there now, which an open socket does not show."""
        if not self.closed:
            self._answered.clear()
            self._write(self._socket.ping(_PROBE))
            with suppress(TimeoutError):
                async with asyncio.timeout(limits.PING_TIMEOUT_S):
                    await self._answered.wait()
        return self._answered.is_set() and not self.closed

    def report_clone(self) -> None:
        """Tells the peer that another process is using its key."""
        self._flush()
        self._write(self._socket.send_str(_CLONE_NOTICE))

    def _cut(self) -> None:
        with suppress(AttributeError):  # Python 3.11.2, as in Debian 12, if it is already closed
            self._transport.abort()

    def _end_turn(self) -> None:
        self._holding = False
        self._flush()

    def _flush(self) -> None:
        if not self._held:
            return
        stream = bytes(self._held)
        self._held.clear()
        for start in range(0, len(stream), limits.CHUNK_BYTES):
            self._write(self._socket.send_bytes(stream[start : start + limits.CHUNK_BYTES]))

    def _write(self, sending: Coroutine[object, None, None]) -> None:
        # aiohttp suspends a write only while the transport is over its high-water mark, which the
        # bound on the backlog keeps it under. So the write can be run to its end right here,
        # which saves a task and a turn of the loop.
        try:
            if not self.closed:
                sending.send(None)
        except StopIteration:
            pass
        except ConnectionError:
            pass  # The reader reports it, after any frames that came before.
        finally:
            sending.close()
        self._sent_since_tick = True
        if self.backlog > limits.MAX_BACKLOG_BYTES:
            self.abort("too_slow")

    def _take(self, message: WSMessage) -> None:
        self._silent_ticks = 0
        match message.type:
            case WSMsgType.BINARY:
                self._received += self._reader.feed(message.data)
            case WSMsgType.PING:
                self._write(self._socket.pong(message.data))
            case WSMsgType.PONG:
                if message.data == _PROBE:
                    self._answered.set()
            case WSMsgType.TEXT:
                if message.data == _CLONE_NOTICE and self.adopted:
                    self.clone_reported.emit()
            case WSMsgType.CLOSE:
                # The reason ends up in logs and terminals, so it has to look like one.
                self._end(
                    str(message.extra) if _REASON.fullmatch(message.extra or "") else "closed"
                )
            case _:
                self._end("connection_lost")

    def _end(self, reason: str) -> None:
        if self.reason is None:
            self.reason = reason
            self._answered.set()
            self._closing = self._loop.create_task(self._say_goodbye(reason))

    async def _say_goodbye(self, reason: str) -> None:
        try:
            with suppress(TimeoutError, ConnectionError):
                async with asyncio.timeout(limits.CLOSE_TIMEOUT_S):
                    await self._socket.close(message=reason.encode()[:64])
        finally:
            self._loop.call_later(limits.CLOSE_TIMEOUT_S, self._cut)
            self._ended.set()
            self.ended.emit()


def _address_of(transport: asyncio.Transport, which: str) -> Address:
    host, port, *_ = transport.get_extra_info(which)
    return Address(str(as_ip(host)), port)
