"""A running Codex. Its terminals share a daemon, which is asked over its control socket."""

import asyncio
import tomllib
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from typing import Any

import aiohttp
import psutil

from mcp_node import __version__
from mcp_node.agents.caller import Client
from mcp_node.hosts.adapter import Busy, NoRoute, Origin, SharedProcess, Unwakeable
from mcp_node.hosts.codex import folder

Ask = Callable[..., Awaitable[dict[str, Any]]]

_TIMEOUT_S = 10


class _Codex(SharedProcess):
    def origin(self, client: Client, meta: dict[str, Any], arguments: dict[str, Any]) -> Origin:
        thread = meta.get("threadId")
        root = meta.get("sessionId", thread)
        return Origin(root, subagent=root != thread)

    async def wake(self, client: Client, session: str, hint: str, *, urgent: bool) -> None:
        if not self.in_daemon(client):
            raise NoRoute
        if not self.sees_closing(client.env):
            raise Unwakeable("Codex might run the turn unseen; its user must run `mesh install`")
        async with _daemon(client.env) as ask:
            status = (await ask("thread/read", threadId=session))["thread"]["status"]["type"]
            # Joining a turn would abandon its request in flight, and a queued hint would run even
            # if the terminal closed meanwhile.
            if status in ("active", "notLoaded"):
                raise Busy
            await ask("turn/start", threadId=session, input=[{"type": "text", "text": hint}])

    async def open_sessions(self, env: Mapping[str, str]) -> set[str]:
        try:
            async with _daemon(env) as ask:
                return set((await ask("thread/loaded/list"))["data"])
        except (FileNotFoundError, aiohttp.ClientConnectorError):
            return set()

    def in_daemon(self, client: Client) -> bool:
        if client.host_pid is None:
            return bool(client.env)  # a stand-in has the daemon's, and a caller over HTTP has none
        try:
            return "unix://" in psutil.Process(client.host_pid).cmdline()
        except psutil.Error:
            return False

    def sees_closing(self, env: Mapping[str, str]) -> bool:
        try:
            config = tomllib.loads((folder(env) / "config.toml").read_text("utf-8-sig"))
        except (OSError, ValueError, KeyError):
            return False
        return config.get("thread_unload_delay_secs") == 0

    def created_at(self, session: str) -> float:
        """A thread's id is a UUID of version 7, which starts with the time in milliseconds."""
        try:
            return (uuid.UUID(session).int >> 80) / 1000
        except ValueError:
            return 0


@asynccontextmanager
async def _daemon(env: Mapping[str, str]) -> AsyncIterator[Ask]:
    if "HOME" not in env:
        raise FileNotFoundError
    # It is a link, because its own path may be too long for a socket.
    path = (folder(env) / "app-server-control/app-server-control.sock").resolve(strict=True)

    async def ask(method: str, **params: Any) -> dict[str, Any]:
        await socket.send_json({"id": method, "method": method, "params": params})
        async for message in socket:
            reply = message.json()
            if reply.get("id") == method and "result" in reply:
                return dict(reply["result"])
            if reply.get("id") == method:
                break
        raise OSError(f"Codex refused {method}")

    async with (
        asyncio.timeout(_TIMEOUT_S),
        aiohttp.ClientSession(connector=aiohttp.UnixConnector(str(path))) as http,
    ):
        try:
            socket = await http.ws_connect("http://localhost/")
        except (aiohttp.ClientResponseError, aiohttp.ServerConnectionError) as error:
            raise OSError("Codex refused the connection") from error
        async with socket:
            await ask("initialize", clientInfo={"name": "teammesh", "version": __version__})
            await socket.send_json({"method": "initialized"})
            yield ask


# The default wait stands: a call times out at 300 s, but at 60 s in older versions.
ADAPTER = _Codex(prompts_show=False)
