"""The other members, and waiting for a link to one."""

import asyncio
from collections.abc import Collection
from contextlib import suppress

from mesh.device import Device, DeviceId, Member

_LINK_S = 10.0


async def until_any_is_online(device: Device, members: Collection[DeviceId]) -> None:
    """Lets a dial become a link, so that an answer is not out of date. Gives up quietly."""
    changed = asyncio.Event()

    def notice(member: DeviceId) -> None:
        changed.set()

    device.presence_changed.connect(notice)
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(_LINK_S):
                while members and not any(map(device.online, members)):
                    await changed.wait()
                    changed.clear()
    finally:
        device.presence_changed.disconnect(notice)


def others(device: Device) -> list[Member]:
    """The other members, by name."""
    return sorted((m for m in device.members() if m.id != device.id), key=lambda m: m.name)
