"""What `mesh doctor` asks the node about the other devices."""

import asyncio

from mcp_node.agents.caller import Caller
from mcp_node.core import Core
from mcp_node.operations import Args, Result, operation
from mesh.device import Member
from mesh.errors import MeshError


class Peer(Result):
    name: str
    round_trip_s: float | None
    """None if it did not answer."""
    skew_s: float | None


class Survey(Result):
    mdns: bool
    peers: list[Peer]


class Surveyor:
    def __init__(self, node: Core) -> None:
        self._device = node.device
        self._mdns = node.settings.options.mdns

    @operation(read_only=True)
    async def survey_peers(self, caller: Caller, args: Args) -> Survey:
        """Whether each other device answers, and how far off its clock is."""
        others = [member for member in self._device.members() if member.id != self._device.id]
        return Survey(mdns=self._mdns, peers=await asyncio.gather(*map(self._ask, others)))

    async def _ask(self, member: Member) -> Peer:
        try:
            round_trip_s = await self._device.ping(member.id)
        except MeshError:
            round_trip_s = None
        return Peer(
            name=member.name, round_trip_s=round_trip_s, skew_s=self._device.skew_s(member.id)
        )
