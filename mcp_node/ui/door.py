"""The dashboard's routes: its files, the trade of a link for a pass, and its calls.

A browser sends a cookie to every port of a host, so the pass is never one. The page keeps it in
storage, which belongs to one port, and sends it in a header.
"""

import sys
import time
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from aiohttp import web
from pydantic import Field, ValidationError

from mcp_node.agents.caller import Caller, Client
from mcp_node.core import Core
from mcp_node.operations import Args, Result, operation
from mcp_node.serve.http import HttpDoor, json_response
from mcp_node.ui.passes import CODE_LIFETIME_S, Passes
from mcp_node.validation import TeamName, explain
from mesh.errors import MeshError

Body = TypeVar("Body", bound=Args)

# All that a page may call. Keys, membership, grants and transcripts are not for a browser.
READS = frozenset(
    "await_change draw_mesh find_messages list_agents list_briefs list_conflicts "
    "list_conversations list_jobs list_leases list_plans list_tasks node_status read_job read_log "
    "show_messages summarise_teams".split()
)
ACTIONS = frozenset({"cancel_job", "mute"})
AS_THE_PERSON = frozenset({"get_inbox", "send_message_by_id"})

_STATIC = Path(__file__).parent / "static"
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_HEADERS = {
    # With no Trusted Types policy allowed, the browser itself refuses to parse text as markup.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Link(Result):
    url: str
    expires_in_s: int = CODE_LIFETIME_S


class _Entry(Args):
    code: str


class _Call(Args):
    operation: str
    arguments: dict[str, Any] = Field(default_factory=dict)
    team: TeamName | None = None
    """Where the person acts, for the operations that need an agent."""


class Door:
    def __init__(self, node: Core, http: HttpDoor) -> None:
        self._node = node
        self._http = http
        self._passes = Passes()
        http.route("GET", "/ui/{name:.*}", _file, token=False)
        http.route("POST", "/ui/enter", self._enter, token=False)
        http.route("POST", "/ui/call", self._call, token=False)

    @operation(read_only=True)
    def dashboard_link(self, caller: Caller, args: Args) -> Link:
        """A link that opens the dashboard once."""
        code = self._passes.new_code(time.time())
        return Link(url=f"http://127.0.0.1:{self._http.port}/ui/#code={code}")

    async def _enter(self, request: web.Request) -> web.Response:
        held = _shown_pass(request)
        entry = await _body(request, _Entry)
        return json_response({"pass": self._passes.trade(entry.code, held, time.time())})

    async def _call(self, request: web.Request) -> web.Response:
        self._passes.check(_shown_pass(request), time.time())
        call = await _body(request, _Call)
        caller = Caller(Client("ui"), room=sys.maxsize)
        if call.operation in AS_THE_PERSON:
            if call.team is None:
                raise MeshError("invalid_request", f"{call.operation} needs a `team` to act in.")
            caller.known_agent = await self._node.conversations.acting_as(None, call.team, None)
        elif call.operation not in READS | ACTIONS:
            raise MeshError("not_allowed", "The dashboard cannot do that. Use the command line.")
        operations = self._node.operations
        called = operations.find(call.operation)
        return json_response(await operations.call(called, caller, call.arguments))


def _shown_pass(request: web.Request) -> str:
    # The other routes take any loopback origin. Here another port is another site.
    if request.headers.get("Origin") != f"http://{request.host}":
        raise MeshError("not_allowed", "Only the dashboard's own page may call this.")
    return request.headers.get("Authorization", "").removeprefix("Bearer ")


async def _body(request: web.Request, model: type[Body]) -> Body:
    try:
        return model.model_validate_json(await request.read())
    except ValidationError as error:
        raise MeshError("invalid_request", explain(error, model)) from None


async def _file(request: web.Request) -> web.Response:
    name = request.match_info["name"] or "index.html"
    if name not in _files():
        raise web.HTTPNotFound
    return web.Response(
        body=_files()[name],
        content_type=_TYPES[Path(name).suffix],
        charset="utf-8",
        headers=_HEADERS,
    )


@cache
def _files() -> dict[str, bytes]:
    """Read together, so that an upgrade on disk cannot mix two versions in one page."""
    paths = (path for path in _STATIC.rglob("*") if path.suffix in _TYPES)
    return {path.relative_to(_STATIC).as_posix(): path.read_bytes() for path in paths}
