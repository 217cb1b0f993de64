"""Founding a mesh, and the ways into one."""

from typing import Annotated

from pydantic import Field

from mcp_node.agents.caller import Caller
from mcp_node.agents.teams import Teams
from mcp_node.control import Control, NodeStatus
from mcp_node.keys.presence import others, until_any_is_online
from mcp_node.operations import Args, Result, operation
from mcp_node.validation import DeviceName
from mesh.device import Device
from mesh.membership import (
    Address,
    InviteCode,
)

Timeout = Annotated[float, Field(ge=0, le=7 * 86_400)]


class Found(Args):
    name: str
    device: DeviceName | None = None


class Founded(Result):
    id: str
    name: str
    device: str
    fingerprint: str
    recovery_phrase: str


class Search(Args):
    addresses: list[str] = Field(default=[], max_length=16)

    @property
    def parsed_addresses(self) -> list[Address]:
        return [Address.parse(text) for text in self.addresses]


class Entry(Search):
    device: DeviceName | None = None


class WithCode(Entry):
    code: str


class WithKnock(Entry):
    mesh: str
    timeout_s: Timeout = 0


class WithPhrase(Entry):
    phrase: str


class NearbyMesh(Result):
    id: str
    fingerprint: str
    devices: int


class Nearby(Result):
    meshes: list[NearbyMesh]


def split_invite(text: str) -> tuple[InviteCode, list[Address]]:
    """Reads `CODE` or `CODE@HOST:PORT`, the form for where there is room for one value only."""
    code, *addresses = text.split("@")
    return InviteCode.parse(code), [Address.parse(address) for address in addresses]


class Joining:
    def __init__(self, device: Device, teams: Teams, control: Control) -> None:
        self._device = device
        self._membership = device.membership
        self._teams = teams
        self._control = control

    @operation()
    async def found_mesh(self, caller: Caller, args: Found) -> Founded:
        """Found a mesh with this device as its admin."""
        phrase = await self._membership.found(args.name, args.device or self._device.name)
        roster = self._membership.keyring.joined_roster
        self._mention_local_teams(caller)
        return Founded(
            id=roster.mesh.text,
            name=roster.name,
            device=self._device.name,
            fingerprint=roster.mesh.fingerprint,
            recovery_phrase=phrase,
        )

    @operation()
    async def join_with_code(self, caller: Caller, args: WithCode) -> NodeStatus:
        """Join the mesh of an invite's issuer."""
        code, addresses = split_invite(args.code)
        name = args.device or self._device.name
        await self._membership.join(code, name, args.parsed_addresses + addresses)
        return await self._joined(caller)

    @operation(read_only=True)
    async def nearby_meshes(self, caller: Caller, args: Search) -> Nearby:
        """The meshes at the given addresses, or else on the LAN and the tailnet."""
        self._membership.check_in_no_mesh()
        found = await self._membership.joiner.meshes(args.parsed_addresses)
        return Nearby(
            meshes=[
                NearbyMesh(id=mesh.text, fingerprint=mesh.fingerprint, devices=len(contacts))
                for mesh, contacts in sorted(found.items())
            ]
        )

    @operation()
    async def join_with_knock(self, caller: Caller, args: WithKnock) -> NodeStatus:
        """Ask to join a mesh, and wait until an admin has approved or added this device's key."""
        name = args.device or self._device.name
        await self._membership.knock(args.mesh, name, args.parsed_addresses, args.timeout_s)
        return await self._joined(caller)

    @operation()
    async def recover_mesh(self, caller: Caller, args: WithPhrase) -> NodeStatus:
        """Make this device an admin of the mesh whose recovery phrase is given."""
        name = args.device or self._device.name
        was_in_mesh = self._device.mesh is not None
        await self._membership.recover(args.phrase, name, args.parsed_addresses)
        if admins := [member.name for member in others(self._device) if member.admin]:
            caller.notes.append(
                f"Also an admin: {', '.join(admins)}. "
                "End one that is lost or stolen with `mesh key revoke NAME`."
            )
        return self._control.status() if was_in_mesh else await self._joined(caller)

    async def _joined(self, caller: Caller) -> NodeStatus:
        await until_any_is_online(self._device, [member.id for member in others(self._device)])
        self._mention_local_teams(caller)
        return self._control.status()

    def _mention_local_teams(self, caller: Caller) -> None:
        if local := [name for name in self._teams.names() if not self._teams.is_shared(name)]:
            caller.notes.append(
                f"These teams stay on this device: {', '.join(sorted(local))}. "
                "To let the mesh see one, run `mesh team share NAME`."
            )
