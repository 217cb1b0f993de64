"""MCP for one client, whatever carries its messages.

The SDK's `ServerRunner` does the protocol: negotiation, validation and the shape of results in
each version. A session hands it one request at a time, which costs a third of the SDK's own
stream loop, and can be resumed after a restart from a short text that the client side keeps.
"""

import asyncio
import base64
import secrets
from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import cached_property
from typing import Any, ClassVar

import mcp_types as types
from mcp.server.connection import Connection
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel.server import Server
from mcp.server.runner import ServerRunner, modern_error_data
from mcp.shared.exceptions import MCPError
from mcp.shared.inbound import InboundLadderRejection, classify_inbound_request
from mcp.shared.message import ServerMessageMetadata
from mcp.shared.transport_context import TransportContext
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS, LATEST_HANDSHAKE_VERSION
from msgspec import Raw, Struct
from pydantic_core import from_json, to_json

from mcp_node import __version__
from mcp_node.agents.caller import Caller, Client
from mcp_node.limits import MAX_RESULT_CHARACTERS
from mcp_node.operations import Json, Operation, Operations, find
from mcp_node.retries import Attempt
from mcp_node.serve.messages import Incoming, Reply, Request, error_reply, result_reply
from mcp_node.serve.tools import as_tool
from mesh.errors import MeshError

Identify = Callable[[Client, Json, Json, Attempt | None], Awaitable[Caller]]
"""Given the client, a call's `_meta`, its arguments and its number from the relay: who calls."""

_ONE_WAY = TransportContext(kind="teammesh", can_send_request=False)
_BLANK_RESULT: Json = {"content": [], "resultType": "complete"}


class Toolbox:
    """An MCP server that offers some of the node's operations."""

    def __init__(
        self, operations: Operations, offered: Iterable[Operation], about: str, identify: Identify
    ) -> None:
        self._operations = operations
        self._offered = {declared.name: declared for declared in offered}
        self._identify = identify
        self.server: Server[Any] = Server(
            "mesh",
            version=__version__,
            instructions=about,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
        )
        self.server.middleware.clear()  # OpenTelemetry, which has nobody to report to

    @cached_property
    def tools(self) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[as_tool(each) for each in self._offered.values()])

    async def _list_tools(self, context: object, params: object) -> types.ListToolsResult:
        return self.tools

    async def _call_tool(
        self, context: ServerRequestContext[Client, "_Call"], params: types.CallToolRequestParams
    ) -> Any:
        try:
            called = find(self._offered, params.name)
        except MeshError as error:
            raise MCPError(types.INVALID_PARAMS, error.message) from None
        arguments = params.arguments or {}
        meta = (context.params or {}).get("_meta") or {}
        call = context.request
        assert call
        self._operations.catch_up(context.lifespan_context)
        try:
            caller = await self._identify(context.lifespan_context, meta, arguments, call.relayed)
            call.answer(await self._operations.call(called, caller, arguments))
        except MeshError as error:
            call.answer(to_json(error.as_json()))
            return _BLANK_RESULT | {"isError": True}
        return _BLANK_RESULT


class _Runner(ServerRunner[Client]):
    """The SDK's runner, asked only once for each version how a blank result looks in it."""

    _blanks: ClassVar[dict[str, Json]] = {}

    def _serialize(self, method: str, version: str, result: Any) -> Json:
        if result is not _BLANK_RESULT:
            return super()._serialize(method, version, result)
        if version not in self._blanks:
            self._blanks[version] = super()._serialize(method, version, result)
        return self._blanks[version]


class Session:
    def __init__(self, toolbox: Toolbox, client: Client, ticket: str | None = None) -> None:
        """`ticket` resumes a session that an earlier node began. Else it raises ValueError."""
        self.client = client
        self._server = toolbox.server
        self._loop = asyncio.get_running_loop()
        self._calls: dict[types.RequestId, asyncio.Task[Any] | None] = {}
        self._cancelled: set[types.RequestId] = set()
        connection = Connection.from_envelope(LATEST_HANDSHAKE_VERSION, None, None)
        self._handshaken = _Runner(self._server, connection, client)
        if ticket:
            client.id, connection.protocol_version, client.program = _read_ticket(ticket)

    @property
    def ticket(self) -> str:
        """What `initialize` settled. It is no secret: the door has its own proof of the caller."""
        settled = [
            self.client.id,
            self._handshaken.connection.protocol_version,
            self.client.program,
        ]
        return base64.urlsafe_b64encode(to_json(settled)).decode()

    async def handle(
        self,
        message: Incoming,
        relayed: Attempt | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Reply | None:
        """The reply to a message, or None if it gets none. No two may share a task."""
        if type(message) is not Request:
            if isinstance(message, types.JSONRPCNotification):
                self._notice(message)
            return message if isinstance(message, Reply) else None
        self._calls[message.id] = asyncio.current_task(self._loop)
        call = _Call(relayed)
        try:
            exchange: Any = _Exchange(message.id, ServerMessageMetadata(request_context=call))
            result = await self._runner(message, headers).on_request(
                exchange, message.method, message.params
            )
        except asyncio.CancelledError:
            task = asyncio.current_task()
            if message.id not in self._cancelled or (task and task.uncancel()):
                raise
            return None
        except Exception as error:
            return error_reply(message.id, modern_error_data(error))
        finally:
            self._calls.pop(message.id, None)
            self._cancelled.discard(message.id)
        if message.method == "initialize":
            self._note_program((message.params or {}).get("clientInfo"))
            self.client.id = self.client.id or secrets.token_hex(12)
        return result_reply(message.id, call.filled(result))

    def runs_in(self, task: asyncio.Task[Any], message: Incoming) -> None:
        """Say which task to cancel, for a message whose handling began with none."""
        if isinstance(message, Request) and message.id in self._calls:
            self._calls[message.id] = task

    def _runner(self, request: Request, headers: Mapping[str, str] | None) -> ServerRunner[Client]:
        if headers is None and not request.is_sessionless:
            return self._handshaken
        body = {"method": request.method, "params": request.params}
        route = classify_inbound_request(body, headers=headers)
        if isinstance(route, InboundLadderRejection):
            raise MCPError(route.code, route.message, route.data)
        self._note_program(route.client_info)
        connection = Connection.from_envelope(
            route.protocol_version, route.client_info, route.client_capabilities
        )
        return _Runner(self._server, connection, self.client)

    def _notice(self, notification: types.JSONRPCNotification) -> None:
        request_id = (notification.params or {}).get("requestId")
        if notification.method != "notifications/cancelled" or not isinstance(
            request_id, int | str
        ):
            return
        # opencode cancels calls that have already succeeded. Those are not found, and stand.
        if (task := self._calls.get(request_id)) and request_id not in self._cancelled:
            self._cancelled.add(request_id)
            task.cancel()

    def _note_program(self, info: object) -> None:
        if isinstance(info, dict):
            self.client.program = str(info.get("name", ""))[:100]


class _Exchange(Struct):
    """As much of the SDK's `DispatchContext` as a server that never calls back needs."""

    request_id: types.RequestId
    message_metadata: ServerMessageMetadata
    transport = _ONE_WAY
    can_send_request = False
    progress_token = None


class _Call(Struct):
    """What passes between a session and its toolbox, around the SDK.

    The SDK shapes a blank result, and the content is put in afterwards. It has been through its
    own model, and the SDK would walk all of it twice more.
    """

    relayed: Attempt | None
    result: bytes = b""
    text: str = ""

    def answer(self, result: bytes) -> None:
        self.result, self.text = result, result.decode()
        if len(self.text) > MAX_RESULT_CHARACTERS:
            raise MeshError(
                "too_large",
                f"The call was carried out, but its result is over {MAX_RESULT_CHARACTERS:,} "
                "characters. Ask for less at a time.",
            )

    def filled(self, shaped: Json) -> Json:
        if not self.result:
            return shaped
        content = [{"type": "text", "text": self.text}]
        return {**shaped, "content": content, "structuredContent": Raw(self.result)}


def _read_ticket(ticket: str) -> tuple[str, str, str]:
    match from_json(base64.urlsafe_b64decode(ticket)):
        case [str(client_id), str(version), str(program)] if version in HANDSHAKE_PROTOCOL_VERSIONS:
            return client_id, version, program
    raise ValueError("not a session ticket")
