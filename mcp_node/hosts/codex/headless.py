"""Codex as a worker: a private `codex app-server`, which unlike `codex exec` can be steered."""

import asyncio
import itertools
import re
from collections import deque
from pathlib import Path

from mcp_node import __version__
from mcp_node.hosts.codex import folder
from mcp_node.hosts.headless import (
    TOOL_SERVER,
    Catalog,
    Driver,
    HostFailed,
    Json,
    Launcher,
    Observer,
    Program,
    Turn,
    refuse_substitute,
)

# The sandbox binds the shell alone. Each of these can act outside it, or start more agents.
_FEATURES_OFF = ("apps", "plugins", "browser_use", "computer_use", "multi_agent", "goals")

_READING = {"type": "readOnly"}
_WRITING = {"type": "workspaceWrite", "excludeSlashTmp": True}

# Rules are a program. Only these lines, such as `mesh install` writes, are known to be harmless.
_ALLOWS_NOTHING = re.compile(rb'|#.*|prefix_rule\([^()#]*decision="(prompt|forbidden)"\)')


class _Server:
    """JSON-RPC with the app server. One task reads: either in `request` or in `notification`."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._numbers = itertools.count(1)
        self._replies: dict[int, asyncio.Future[Json]] = {}
        self._notifications: deque[Json] = deque()

    async def initialize(self) -> None:
        us = {"name": "teammesh", "version": __version__}
        await self.request("initialize", clientInfo=us, capabilities={"experimentalApi": True})
        self._program.send({"method": "initialized"})

    def post(self, method: str, **params: object) -> asyncio.Future[Json]:
        """Send a request whose reply the reading task will hand over."""
        number = next(self._numbers)
        self._replies[number] = asyncio.get_running_loop().create_future()
        self._program.send({"id": number, "method": method, "params": params})
        return self._replies[number]

    async def request(self, method: str, **params: object) -> Json:
        pending = self.post(method, **params)
        while not pending.done():
            await self._read()
        if error := pending.result().get("error"):
            raise HostFailed(f"Codex refused {method}: {error['message']}")
        return dict(pending.result()["result"])

    async def notification(self) -> Json:
        while not self._notifications:
            await self._read()
        return self._notifications.popleft()

    async def await_replies(self) -> None:
        while self._replies:
            await self._read()

    async def _read(self) -> None:
        match await self._program.receive():
            case {"id": number, "method": _}:
                refusal = {"code": -32601, "message": "Nobody is present to answer."}
                self._program.send({"id": number, "error": refusal})
            case {"id": number} as reply:
                if not (pending := self._replies.pop(number)).cancelled():
                    pending.set_result(reply)
            case notification:
                self._notifications.append(notification)


class Codex(Driver):
    can_steer = True

    def __init__(self, launcher: Launcher) -> None:
        super().__init__(launcher)
        self._running: tuple[_Server, str, str] | None = None

    @staticmethod
    def resume_arguments(session_id: str) -> list[str]:
        return ["resume", session_id]

    async def catalog(self, cwd: Path) -> Catalog:
        async with self._launcher.start(["app-server"], cwd) as program:
            server = _Server(program)
            await server.initialize()
            account = await server.request("account/read")
            config = (await server.request("config/read", cwd=str(cwd)))["config"]
            listed = (await server.request("model/list", limit=1000))["data"]
        if account["requiresOpenaiAuth"] and not account["account"]:
            raise HostFailed("Nobody is signed in to Codex. Its user can run: codex login")
        return Catalog(
            models={
                model["model"]: [e["reasoningEffort"] for e in model["supportedReasoningEfforts"]]
                for model in listed
            },
            default_model=config["model"]
            or next((m["model"] for m in listed if m["isDefault"]), None),
            other_models=None if config["model_provider"] in (None, "openai") else "",
        )

    async def run(self, turn: Turn, observer: Observer) -> str:
        # Builds need a temporary folder, and the shared one holds other programs' files.
        (temporary := turn.scratch / "tmp").mkdir(exist_ok=True)
        environ = {"TMPDIR": str(temporary)}
        # The thread has no plugins, but the server would still fetch and load them as it starts.
        arguments = ["app-server", "--disable=plugins"]
        async with self._launcher.start(arguments, turn.cwd, environ) as program:
            server = _Server(program)
            await server.initialize()
            opened = await _open_thread(server, turn, folder(self._launcher.environ))
            refuse_substitute("model", turn.model, opened["model"])
            thread = opened["thread"]["id"]
            started = await server.request(
                "turn/start",
                threadId=thread,
                input=[{"type": "text", "text": turn.prompt}],
                effort=turn.effort,
                sandboxPolicy=_WRITING if turn.writes else _READING,
            )
            try:
                answer = await self._follow(server, opened, started["turn"]["id"], observer)
            finally:
                self._running = None
            await server.await_replies()
            return answer

    async def steer(self, text: str) -> bool:
        if self._running is None:
            return False
        server, thread, turn = self._running
        words = [{"type": "text", "text": text}]
        reply = await server.post("turn/steer", threadId=thread, expectedTurnId=turn, input=words)
        return "error" not in reply

    async def _follow(self, server: _Server, opened: Json, turn: str, observer: Observer) -> str:
        thread, answer = opened["thread"]["id"], ""
        while True:
            notification = await server.notification()
            params = notification.get("params") or {}
            if params.get("threadId") != thread:
                continue
            match notification.get("method"), params:
                # Only with its first message is a thread stored, and so fit to be resumed.
                case "item/completed", {"item": {"type": "userMessage"}}:
                    self._running = server, thread, turn
                    observer.started(thread, opened["model"])
                case "item/completed", {"item": {"type": "agentMessage", "text": answer}}:
                    observer.said(answer)
                case "item/started", {"item": dict(item)}:
                    _report_tool(item, observer)
                case "model/rerouted", {"fromModel": wanted, "toModel": offered}:
                    refuse_substitute("model", wanted, offered)
                case "turn/completed", {"turn": {"status": "completed"}}:
                    return answer
                case "turn/completed", {"turn": dict(ended)}:
                    reason = (ended.get("error") or {}).get("message", ended["status"])
                    raise HostFailed(f"Codex failed: {reason}")


async def _open_thread(server: _Server, turn: Turn, home: Path) -> Json:
    # A thread opens read-only, and each turn sets its own sandbox. Codex would take a thread that
    # opens writable as the user's word that its folder is trusted, and save that in their config.
    settings: Json = {
        "cwd": str(turn.cwd),
        "model": turn.model,
        "approvalPolicy": "never",
        "sandbox": "read-only",
        "config": await _overrides(server, turn),
    }
    if _may_have_allow_rules(home, turn.cwd):
        # A command that a rule allows runs outside the sandbox, unless the thread's profile denies
        # some path. Such a profile is slow to start on Linux, so it is not always used.
        profile = {"filesystem": {":root": "read", str(turn.node_home): "deny"}}
        settings["config"] |= {"permissions": {"job": profile}, "default_permissions": "job"}
        settings |= {"sandbox": None, "permissions": "job"}
    if turn.session_id is None:
        return await server.request("thread/start", **settings)
    method = "thread/fork" if turn.fork else "thread/resume"
    return await server.request(method, threadId=turn.session_id, excludeTurns=True, **settings)


def _may_have_allow_rules(home: Path, cwd: Path) -> bool:
    """Codex reads them beside each of its config files: the system's, the user's, a project's."""
    layers = [Path("/etc/codex"), home, *(place / ".codex" for place in (cwd, *cwd.parents))]
    files = (file for layer in layers for file in layer.glob("rules/*") if file.is_file())
    lines = (line for file in files for line in file.read_bytes().splitlines())
    return not all(_ALLOWS_NOTHING.fullmatch(line.strip()) for line in lines)


async def _overrides(server: _Server, turn: Turn) -> Json:
    config = (await server.request("config/read", cwd=str(turn.cwd)))["config"]
    [found] = (await server.request("skills/list", cwds=[str(turn.cwd)]))["data"]
    command, *arguments = turn.tool_server
    ours = {
        "command": command,
        "args": arguments,
        "enabled": True,
        "required": True,
        "default_tools_approval_mode": "approve",
    }
    # The user's MCP servers run outside the sandbox, so a read-only worker could write with them.
    theirs = {name: {"enabled": False} for name in config.get("mcp_servers") or {}}
    return {
        "mcp_servers": theirs | {TOOL_SERVER: ours},
        # On its way out, Codex waits for up to two seconds on an MCP connection that is shared.
        "features": dict.fromkeys((*_FEATURES_OFF, "mcp_connection_sharing"), False),
        # `$name` in a prompt loads the skill of that name, unless it is disabled.
        "skills": {"config": [{"path": s["path"], "enabled": False} for s in found["skills"]]},
    }


def _report_tool(item: Json, observer: Observer) -> None:
    match item:
        case {"type": "commandExecution", "command": command}:
            observer.used_tool("shell", command)
        case {"type": "fileChange", "changes": changes}:
            observer.used_tool("apply_patch", [change["path"] for change in changes])
        case {"type": "mcpToolCall", "tool": tool, "arguments": arguments}:
            observer.used_tool(tool, arguments)


DRIVER = Codex
