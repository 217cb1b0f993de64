import asyncio
from contextlib import suppress

import pytest

from mesh.crypto import SigningKey
from mesh.net import Address, LinkClosed, NetSettings, Network, limits

LOOPBACK = NetSettings(listen="127.0.0.1", peer_port=0, mdns=False)


class Peer:
    """A real network on loopback, under the least membership rule: say hello, and be adopted."""

    def __init__(self, home, signing_key, settings):
        self.home = home
        self.signing_key = signing_key
        self.key = signing_key.public.text
        self.network = Network(settings, home, signing_key, self.serve)
        self.welcoming = True
        self.reading = asyncio.Event()
        self.reading.set()
        self.served = []
        self.frames = []

    @property
    def address(self):
        return Address("127.0.0.1", self.network.port)

    def link_to(self, other):
        return self.network.link(other.key)

    def want(self, other, through=None):
        self.network.learn(other.key, [(through or other).address])
        self.network.want([other.key])

    async def serve(self, link):
        self.served.append(link)
        if link.dialled:
            link.send(b"hello")
        await link.receive()
        if not self.welcoming:
            link.close("not_a_member")
        elif not link.dialled:
            link.send(b"hello")
        if await self.network.adopt(link):
            with suppress(LinkClosed):
                while await self.reading.wait():
                    self.frames.append(await link.receive())


@pytest.fixture
async def peers(tmp_path):
    """Starts a peer. With `like`, it has another's key, and with `home` its files too."""
    started = []

    async def start(*, like=None, home=None, settings=LOOPBACK, in_mesh=True):
        home = home or tmp_path / str(len(started))
        home.mkdir(exist_ok=True)
        peer = Peer(home, like.signing_key if like else SigningKey.generate(), settings)
        started.append(peer)
        if in_mesh:
            await peer.network.start("test-mesh")
        return peer

    yield start
    for peer in started:
        peer.reading.set()
        await peer.network.stop()


@pytest.fixture
def until():
    async def wait(condition):
        async with asyncio.timeout(30):
            while not (value := condition()):  # noqa: ASYNC110
                await asyncio.sleep(0.01)
        return value

    return wait


@pytest.fixture
async def pair(peers, until):
    """Two linked peers, of which the first dialled."""
    a, b = await peers(), await peers()
    a.want(b)
    await until(lambda: a.link_to(b) and b.link_to(a))
    return a, b


@pytest.fixture
def quick_ticks(monkeypatch):
    monkeypatch.setattr(limits, "TICK_S", 0.15)


class Cable:
    """A TCP forwarder that can go dead without either end being told."""

    def __init__(self, target):
        self.target = target
        self.carried = 0
        self._connections = []
        self._dead = set()

    async def open(self):
        self._server = await asyncio.start_server(self._forward, "127.0.0.1", 0)
        self.address = Address(*self._server.sockets[0].getsockname())

    def cut(self):
        """Connections made so far stay open and carry nothing more."""
        self._dead.update(self._connections)

    def close(self):
        self._server.close()
        for writer in self._connections:
            writer.transport.abort()

    async def _forward(self, reader, writer):
        far_reader, far_writer = await asyncio.open_connection(self.target.host, self.target.port)
        self._connections += [writer, far_writer]
        await asyncio.gather(self._pump(reader, far_writer), self._pump(far_reader, writer))

    async def _pump(self, reader, writer):
        with suppress(ConnectionError):
            while data := await reader.read(65536):
                if writer not in self._dead:
                    self.carried += len(data)
                    writer.write(data)
        if writer not in self._dead:
            writer.close()


@pytest.fixture
async def cables():
    laid = []

    async def lay(target):
        laid.append(cable := Cable(target))
        await cable.open()
        return cable

    yield lay
    for cable in laid:
        cable.close()
