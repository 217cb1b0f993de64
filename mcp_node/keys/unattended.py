"""Joining with `MESH_INVITE`, where nobody is there to try again."""

import asyncio
import logging
from contextlib import suppress

from mcp_node.agents.teams import Teams
from mcp_node.background import Background
from mcp_node.core import Problem
from mcp_node.keys.joining import split_invite
from mesh.device import Device
from mesh.errors import MeshError
from mesh.names import fold

logger = logging.getLogger(__name__)

_FIRST_ATTEMPT_S = 10.0
_FIRST_RETRY_S = 1.0
_LONGEST_RETRY_S = 30.0


class UnattendedJoin:
    def __init__(self, device: Device, teams: Teams, background: Background, invite: str) -> None:
        self._device = device
        self._teams = teams
        self._background = background
        self._invite = invite
        self._tried = asyncio.Event()
        # Teams from before, and any whose scope the user chooses meanwhile, stay as they are.
        self._settled = set(map(fold, teams.names()))
        teams.sharing_changed.connect(lambda team: self._settled.add(fold(team)))
        self._problem = ("joining", "Joining with MESH_INVITE.")

    def problems(self) -> list[Problem]:
        return [] if self._device.mesh else [self._problem]

    async def begin(self) -> None:
        """Returns once the first attempt is over or slow, so that `mesh up` is usually joined."""
        self._background.spawn(self._keep_trying())
        with suppress(TimeoutError):
            async with asyncio.timeout(_FIRST_ATTEMPT_S):
                await self._tried.wait()

    async def _keep_trying(self) -> None:
        delay_s = _FIRST_RETRY_S
        while not self._device.mesh:
            try:
                await self._join()
            except MeshError as error:
                self._problem = (error.code, f"Could not join with MESH_INVITE. {error.message}")
                logger.warning("%s", self._problem[1])
                if error.code not in ("unreachable", "storage_unavailable"):
                    return
            finally:
                self._tried.set()
            await asyncio.sleep(delay_s)
            delay_s = min(2 * delay_s, _LONGEST_RETRY_S)

    async def _join(self) -> None:
        code, addresses = split_invite(self._invite)
        await self._device.membership.join(code, self._device.name, addresses)
        # An agent that started this node to work in the mesh may have registered before the join.
        for team in self._teams.names():
            if fold(team) not in self._settled:
                self._teams.set_shared(team, True)
