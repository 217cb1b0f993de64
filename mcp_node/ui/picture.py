"""The devices and their links, and the wait that keeps a page live."""

import asyncio
import time

from mcp_node.agents.caller import Caller
from mcp_node.operations import Args, Result, operation
from mcp_node.system import login_name
from mesh.device import Device
from mesh.names import as_name

# An open page looks for changes, so that the code that makes them need not announce them.
_LOOK_EVERY_S = 0.25
# Some things change with no write: a lease runs out, a problem appears.
_LONGEST_QUIET_S = 5


class DeviceView(Result):
    name: str
    key: str
    admin: bool
    here: bool
    online: bool
    via: str | None
    """The member that relays to it, where there is no direct link."""


class Drawing(Result):
    person: str
    """The name under which this device's user sends mail."""
    devices: list[DeviceView]
    links: list[tuple[int, int]]
    """Positions in `devices`."""


class Seen(Args):
    mark: str | None = None


class Mark(Result):
    mark: str


class Picture:
    def __init__(self, device: Device) -> None:
        self._device = device

    @operation(read_only=True)
    def draw_mesh(self, caller: Caller, args: Args) -> Drawing:
        """The members, this device first, and the links that are up among them."""
        device = self._device
        members = sorted(device.members(), key=lambda m: (m.id != device.id, m.name))
        place = {member.id: number for number, member in enumerate(members)}
        hops = {member.id: device.route(member.id) or member for member in members}
        return Drawing(
            person=as_name(login_name()),
            devices=[
                DeviceView(
                    name=member.name,
                    key=member.key,
                    admin=member.admin,
                    here=member.id == device.id,
                    online=device.online(member.id),
                    via=None if hops[member.id].id == member.id else hops[member.id].name,
                )
                for member in members
            ],
            links=[(place[a], place[b]) for a, b in device.links() if a in place and b in place],
        )

    @operation(read_only=True)
    async def await_change(self, caller: Caller, args: Seen) -> Mark:
        """Return when the node may differ from how it was at `mark`, or after a few seconds."""
        deadline = time.monotonic() + _LONGEST_QUIET_S
        while args.mark == self._mark() and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(_LOOK_EVERY_S)
        return Mark(mark=self._mark())

    def _mark(self) -> str:
        device = self._device
        presence = tuple((member.id, device.online(member.id)) for member in device.members())
        return f"{device.store.connection.total_changes}.{hash(presence)}"
