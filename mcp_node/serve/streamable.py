"""MCP's Streamable HTTP transport, on `/mcp`.

Every reply is plain JSON. A session's id is its ticket, so the session outlives the node. A
client is online while a request or stream of its own is open, and for a while after the last.
"""

import asyncio
import time
from dataclasses import dataclass, field

import mcp_types as types
from aiohttp import web
from mcp.shared.inbound import ERROR_CODE_HTTP_STATUS
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS

from mcp_node.agents.caller import Client
from mcp_node.core import Core
from mcp_node.serve.http import Handler, json_response
from mcp_node.serve.mcp import Session
from mcp_node.serve.messages import Reply, Request, error_reply, parse
from mcp_node.serve.toolboxes import Toolboxes
from mesh.names import checked_name, fold

_SESSION = "Mcp-Session-Id"
_ONLINE_AFTER_LAST_CALL_S = 300
_ENDED_REMEMBERED = 10_000


@dataclass
class _Visitor:
    session: Session
    open_requests: int = 0
    last_request_at: float = field(default_factory=time.monotonic)

    def __enter__(self) -> None:
        self.open_requests += 1

    def __exit__(self, *_: object) -> None:
        self.open_requests -= 1
        self.last_request_at = time.monotonic()


class StreamableHttp:
    def __init__(self, node: Core, toolboxes: Toolboxes) -> None:
        self._conversations = node.conversations
        self._toolboxes = toolboxes
        self._visitors: dict[str, _Visitor] = {}
        self._ended: dict[str, None] = {}
        self.handlers: dict[str, Handler] = {
            "POST": self._post,
            "GET": self._listen,
            "DELETE": self._end,
        }
        node.every(30, self._forget_the_silent)

    async def _post(self, request: web.Request) -> web.Response:
        if request.content_type != "application/json":
            return _refusal(415, "Send the message with Content-Type: application/json.")
        message = parse(await request.read())
        if isinstance(message, Reply):
            return json_response(message.encoded, 400)
        version = request.headers.get("MCP-Protocol-Version")
        modern = version is not None and version not in HANDSHAKE_PROTOCOL_VERSIONS
        initializing = False
        if isinstance(message, Request) and not modern:
            modern, initializing = message.is_sessionless, message.method == "initialize"

        ticket = None if modern or initializing else request.headers.get(_SESSION)
        visitor = self._visitor(request, ticket)
        if visitor is None:
            return _refusal(404, "That session has ended. Send initialize again.")
        with visitor:
            reply = await visitor.session.handle(message, None, request.headers if modern else None)
        if reply is None:
            return web.Response(status=202)
        response = json_response(reply.encoded, _status(reply) if modern else 200)
        if initializing and reply.error_code is None:
            response.headers[_SESSION] = visitor.session.ticket
        return response

    async def _listen(self, request: web.Request) -> web.StreamResponse:
        """The server has nothing to push. The open stream shows that the client is still there."""
        if _SESSION not in request.headers:
            return web.Response(status=405, headers={"Allow": "POST"})
        visitor = self._visitor(request, request.headers[_SESSION])
        if visitor is None:
            return _refusal(404, "That session has ended. Send initialize again.")
        stream = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await stream.prepare(request)
        try:
            with visitor:
                while True:
                    await stream.write(b": still here\n\n")
                    await asyncio.sleep(15)
        except ConnectionError:
            return stream
        finally:
            if not visitor.open_requests:
                self._conversations.disconnected(visitor.session.client)

    async def _end(self, request: web.Request) -> web.Response:
        ticket = request.headers.get(_SESSION)
        if ticket is None:
            return web.Response(status=405, headers={"Allow": "POST"})
        visitor = self._visitor(request, ticket)
        if visitor is None:
            return _refusal(404, "That session has already ended.")
        self._conversations.disconnected(visitor.session.client)
        self._ended[ticket] = None
        if len(self._ended) > _ENDED_REMEMBERED:
            del self._ended[next(iter(self._ended))]
        return web.Response()

    def _visitor(self, request: web.Request, ticket: str | None) -> _Visitor | None:
        if ticket in self._ended:
            return None
        if ticket and (known := self._visitors.get(ticket)):
            return known
        client = self._client(request)
        try:
            visitor = _Visitor(Session(self._toolboxes[request.query.get("tools")], client, ticket))
        except ValueError:
            return None
        if not client.id:
            return visitor
        # Requests without a session that name one agent count as one visitor.
        return self._visitors.setdefault(ticket or request.query_string, visitor)

    def _client(self, request: web.Request) -> Client:
        """All connections that name one agent in the URL are one conversation."""
        name, team = request.query.get("name"), request.query.get("team")
        team = checked_name(team, "team") if team else None
        if not name:
            return Client("http", team=team)
        name = checked_name(name, "agent")
        return Client("http", id=f"{fold(team or 'default')}:{fold(name)}", name=name, team=team)

    def _forget_the_silent(self) -> None:
        since = time.monotonic() - _ONLINE_AFTER_LAST_CALL_S
        for key, visitor in list(self._visitors.items()):
            if not visitor.open_requests and visitor.last_request_at < since:
                del self._visitors[key]
                self._conversations.disconnected(visitor.session.client)


def _status(reply: Reply) -> int:
    return 200 if reply.error_code is None else ERROR_CODE_HTTP_STATUS.get(reply.error_code, 200)


def _refusal(status: int, message: str) -> web.Response:
    error = types.ErrorData(code=types.INVALID_REQUEST, message=message)
    return json_response(error_reply(None, error).encoded, status)
