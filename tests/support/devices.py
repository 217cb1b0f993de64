"""Real devices in the test's own process, linked over loopback, without the layers above them."""

import asyncio

from mesh.device import Device, MeshSettings
from mesh.net import Address


async def until(condition, timeout_s=60):
    async with asyncio.timeout(timeout_s):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


class Devices:
    """Each device keeps messages of the topic `mail` in `.inbox`, and their fate in `.fates`."""

    def __init__(self, folder):
        self.folder = folder
        self._running = []

    async def open(self, name):
        """Opens the home of that name, new or not, without starting it."""
        home = self.folder / name
        home.mkdir(exist_ok=True)
        settings = MeshSettings(name=name, listen="127.0.0.1", peer_port=0, mdns=False)
        device = await Device.open(home, settings)
        device.home, device.inbox, device.fates = home, [], {}
        device.on_message("mail", device.inbox.append)
        device.on_progress(
            "mail", lambda ids, state, _: device.fates.update(dict.fromkeys(ids, state))
        )
        self._running.append(device)
        return device

    async def start(self, name):
        device = await self.open(name)
        await device.start()
        return device

    async def stop(self, device):
        self._running.remove(device)
        await device.close()

    async def mesh(self, *names):
        first, *others = devices = [await self.start(name) for name in names]
        await first.membership.found("team", first.name)
        for device in others:
            await self.join(device, first)
        await until(
            lambda: all(d.route(e.id) == d.member(e.id) is not None for d, e in _pairs(devices))
        )
        return devices

    async def join(self, device, admin):
        code, _ = admin.membership.admission.invite(1, 3600)
        address = Address("127.0.0.1", admin.peer_port)
        await device.membership.join(code, device.name, [address])

    async def __aenter__(self):
        return self

    async def __aexit__(self, *failure):
        for device in self._running:
            await device.close()


def _pairs(devices):
    return [(one, other) for one in devices for other in devices if one is not other]
