"""A running opencode. Our plugin marks each call with its session, and starts turns for us."""

import asyncio
from contextlib import closing
from typing import Any

from pydantic_core import to_json

from mcp_node.agents.caller import Client
from mcp_node.hosts.adapter import Adapter, Busy, NoRoute, Origin


class _Opencode(Adapter):
    def origin(self, client: Client, meta: dict[str, Any], arguments: dict[str, Any]) -> Origin:
        match arguments.pop("_origin", None):
            case {"session_id": str(session), **rest}:
                return Origin(session, subagent=bool(rest.get("agent_id")))
        return Origin()

    async def wake(self, client: Client, session: str, hint: str, *, urgent: bool) -> None:
        if not (path := client.env.get("MESH_OPENCODE_SOCKET")):
            raise NoRoute
        reader, writer = await asyncio.open_unix_connection(path)
        with closing(writer):
            writer.write(to_json({"session": session, "hint": hint, "urgent": urgent}) + b"\n")
            outcome = await reader.read(100)
        if outcome == b"busy":
            raise Busy
        if outcome == b"headless":
            raise NoRoute
        if outcome != b"posted":
            raise OSError("opencode did not take the hint")


# Its server runs many sessions at once. In a terminal, our plugin says which one is shown.
ADAPTER = _Opencode(prompts_show=False)
