"""The local HTTP server, and the guard in front of all its routes.

Loopback is reachable from browsers, from other users and from userspace Tailscale, so an address
proves nothing: a caller shows the token, and names a loopback host.
"""

import errno
import hmac
import secrets
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import lru_cache
from pathlib import Path

from aiohttp import web
from pydantic_core import to_json
from yarl import URL

from mcp_node.limits import MAX_REQUEST_BYTES
from mesh.errors import MeshError
from mesh.files import write_private

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]

_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_STATUS = {
    "unauthorized": 401,
    "not_allowed": 403,
    "unknown_agent": 404,
    "unknown_message": 404,
    "unknown_owner": 404,
    "unknown_recipient": 404,
    "unknown_sender": 404,
    "too_large": 413,
    "internal_error": 500,
    "storage_unavailable": 503,
    "unreachable": 503,
}


def json_response(value: object, status: int = 200) -> web.Response:
    """`value` is JSON already if it is bytes."""
    body = value if isinstance(value, bytes) else to_json(value)
    return web.Response(body=body, status=status, content_type="application/json")


class HttpDoor:
    def __init__(self, token_file: Path) -> None:
        if not token_file.exists() or not token_file.read_text().strip():
            write_private(token_file, secrets.token_urlsafe(32).encode())
        self.token = token_file.read_text().strip()
        self.port = 0
        self._app = web.Application(client_max_size=MAX_REQUEST_BYTES)

    def route(self, method: str, path: str, handler: Handler, *, token: bool = True) -> None:
        """Add a route. Without `token` it must be harmless, or check a proof of its own."""

        async def guarded(request: web.Request) -> web.StreamResponse:
            try:
                _check_place(request)
                if token:
                    self._check_token(request)
                return await handler(request)
            except web.HTTPRequestEntityTooLarge:
                refusal = MeshError(
                    "too_large", f"A request is {MAX_REQUEST_BYTES:,} bytes at most."
                )
            except MeshError as error:
                refusal = error
            return json_response(refusal.as_json(), _STATUS.get(refusal.code, 400))

        self._app.router.add_route(method, path, guarded)

    @asynccontextmanager
    async def serving(self, port: int, *, chosen: bool) -> AsyncIterator[None]:
        listener = _listen(port, chosen=chosen)
        self.port = listener.getsockname()[1]
        runner = web.AppRunner(
            self._app, access_log=None, handler_cancellation=True, shutdown_timeout=0.05
        )
        await runner.setup()
        try:
            await web.SockSite(runner, listener).start()
            yield
        finally:
            await runner.cleanup()

    def _check_token(self, request: web.Request) -> None:
        scheme, _, shown = request.headers.get("Authorization", "").partition(" ")
        matches = hmac.compare_digest(shown.encode(errors="replace"), self.token.encode())
        if scheme.lower() != "bearer" or not matches:
            raise MeshError(
                "unauthorized", "Send `Authorization: Bearer TOKEN`. `mesh token` prints the token."
            )


def _check_place(request: web.Request) -> None:
    origin = request.headers.get("Origin")
    host = request.headers.get("Host", "")
    if not _is_loopback(f"http://{host}") or (origin is not None and not _is_loopback(origin)):
        raise MeshError("not_allowed", "Host and Origin must be 127.0.0.1 or localhost.")


@lru_cache(maxsize=16)
def _is_loopback(url: str) -> bool:
    try:
        return URL(url).host in _LOOPBACK
    except ValueError:
        return False


def _listen(port: int, *, chosen: bool) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        if error.errno == errno.EADDRINUSE and not chosen:
            return socket.create_server(("127.0.0.1", 0))
        raise MeshError(
            "port_in_use",
            f"Cannot listen on port {port}: {errno.errorcode.get(error.errno or 0)}. "
            "Stop the program that has it, or choose another with `mesh up --port N`.",
        ) from error
