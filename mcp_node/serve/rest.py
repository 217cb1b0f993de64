"""REST for scripts. These routes never register an agent, or disturb its conversation."""

import sys
import time
from typing import Any

from aiohttp import web
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import from_json

from mcp_node import __version__
from mcp_node.agents.caller import Caller, Client
from mcp_node.agents.model import Agent
from mcp_node.core import Core
from mcp_node.limits import LONGEST_WAIT_S
from mcp_node.operations import Args
from mcp_node.serve.http import HttpDoor, json_response
from mcp_node.validation import explain
from mesh.errors import MeshError


class _From(Args):
    team: str
    name: str


class _To(Args):
    name: str | None = None
    team: str | None = None
    agent_id: str | None = None


class _Send(BaseModel):
    """The other fields are those of `send_message`, which checks them."""

    model_config = ConfigDict(extra="allow")

    sender: _From = Field(alias="from")
    to: _To = _To()


class Rest:
    def __init__(self, node: Core, door: HttpDoor) -> None:
        self._node = node
        self._started_at = time.monotonic()
        door.route("GET", "/health", self._health, token=False)
        door.route("POST", "/api/send", self._send)
        door.route("GET", "/api/inbox", self._inbox)
        door.route("GET", "/api/agents", self._agents)
        door.route("DELETE", "/api/agents/{agent_id}", self._delete_agent)

    async def _health(self, request: web.Request) -> web.Response:
        uptime = round(time.monotonic() - self._started_at)
        return json_response({"ok": True, "version": __version__, "uptime_seconds": uptime})

    async def _send(self, request: web.Request) -> web.Response:
        try:
            sent = _Send.model_validate_json(await request.read())
        except ValidationError as error:
            raise MeshError("invalid_request", explain(error, _To)) from None
        sender = self._known(sent.sender.team, sent.sender.name, "unknown_sender")
        draft = sent.model_extra or {}
        if sent.to.agent_id:
            arguments = draft | {"to_agent_id": sent.to.agent_id}
            return json_response(await self._call("send_message_by_id", sender, arguments))
        arguments = draft | {"to_agent_name": sent.to.name, "to_team": sent.to.team}
        return json_response(await self._call("send_message", sender, arguments))

    async def _inbox(self, request: web.Request) -> web.Response:
        arguments = dict(request.query)
        team, name = arguments.pop("team", None), arguments.pop("name", None)
        if not team or not name:
            raise MeshError("invalid_request", "Name the inbox: /api/inbox?team=TEAM&name=NAME.")
        owner = self._known(team, name, "unknown_owner")
        return json_response(await self._call("get_inbox", owner, arguments))

    async def _agents(self, request: web.Request) -> web.Response:
        return json_response(await self._call("list_agents", None, dict(request.query)))

    async def _delete_agent(self, request: web.Request) -> web.Response:
        removed = from_json(await self._call("delete_agent", None, dict(request.match_info)))
        return json_response({"deleted": removed.pop("ok"), **removed})

    def _known(self, team: str, name: str, code: str) -> Agent:
        if agent := self._node.agents.named_here(team, name):
            return agent
        raise MeshError(
            code,
            f"This device has no agent {name[:100]!r} in the team {team[:100]!r}. "
            "Register it first, for example with `mesh inbox --as NAME --team TEAM`.",
        )

    async def _call(self, name: str, agent: Agent | None, arguments: dict[str, Any]) -> bytes:
        caller = Caller(
            Client("rest"), known_agent=agent, longest_wait_s=LONGEST_WAIT_S, room=sys.maxsize
        )
        return await self._node.operations.call(self._node.operations.find(name), caller, arguments)
