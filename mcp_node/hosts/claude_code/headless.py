"""Claude Code as a worker: `claude -p`, with JSON lines in both directions."""

import json
import uuid
from pathlib import Path

from mcp_node.hosts.claude_code.worker_rights import tools, worker_settings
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

_STREAM = [
    "--print",
    "--verbose",
    "--input-format=stream-json",
    "--output-format=stream-json",
    "--replay-user-messages",
    "--strict-mcp-config",
    "--disable-slash-commands",
    "--permission-prompts=none",
]


class ClaudeCode(Driver):
    can_steer = True
    can_confine = True

    def __init__(self, launcher: Launcher) -> None:
        super().__init__(launcher)
        self._program: Program | None = None
        self._untaken: set[str] = set()

    @staticmethod
    def resume_arguments(session_id: str) -> list[str]:
        return ["--resume", session_id]

    async def catalog(self, cwd: Path) -> Catalog:
        quiet = ["--setting-sources=user", "--safe-mode", "--no-session-persistence"]
        async with self._launcher.start([*_STREAM, *quiet], cwd) as program:
            about = await _control(program, "initialize")
            default = (await _control(program, "get_settings"))["applied"]["model"]
        account = about["account"]
        first_party = account.get("apiProvider") == "firstParty"
        if first_party and account.get("tokenSource") == "none" and not account.get("apiKeySource"):
            raise HostFailed(
                "Nobody is signed in to Claude Code. Its user can run: claude auth login"
            )
        models = {
            name: model.get("supportedEffortLevels", [])
            for model in about["models"]
            for name in (model["value"], model.get("resolvedModel"))
            if name and name != "default"
        }
        other_models = "claude-" if first_party else ""
        return Catalog(models=models, default_model=default, other_models=other_models)

    async def run(self, turn: Turn, observer: Observer) -> str:
        async with self._launcher.start(self._arguments(turn), turn.cwd) as program:
            if turn.model or turn.effort:
                await _check_route(program, turn)
            self._program = program
            try:
                await self.steer(turn.prompt)
                return await self._follow(program, observer)
            finally:
                self._program = None

    async def steer(self, text: str) -> bool:
        if self._program is None:
            return False
        self._untaken.add(identifier := str(uuid.uuid4()))
        message = {"role": "user", "content": text}
        # `client_composed` keeps `@file` from being inlined and `/command` from being run.
        self._program.send(
            {"type": "user", "message": message, "uuid": identifier, "client_composed": True}
        )
        return True

    async def _follow(self, program: Program, observer: Observer) -> str:
        # Text that steers too late for one result gets a result of its own.
        answers = []
        while True:
            match await program.receive():
                case {"type": "system", "subtype": "init", "session_id": session, "model": model}:
                    observer.started(session, model)
                case {"type": "user", "isReplay": True, "uuid": identifier}:
                    self._untaken.discard(identifier)
                case {"type": "assistant", "message": {"content": [*blocks]}}:
                    _report(blocks, observer)
                case {"type": "result", "is_error": False, "result": str(answer)}:
                    answers.append(answer)
                    if not self._untaken:
                        return "\n\n".join(answers)
                case {"type": "result"} as result:
                    reason = result.get("result") or " ".join(result.get("errors", []))
                    raise HostFailed(f"Claude Code failed: {reason or result.get('subtype')}")

    def _arguments(self, turn: Turn) -> list[str]:
        command, *rest = turn.tool_server
        server = {"type": "stdio", "command": command, "args": rest, "alwaysLoad": True}
        # A file, because the settings may hold a key, and every user can see a command line.
        settings_file = turn.scratch / "settings.json"
        settings_file.write_text(json.dumps(worker_settings(self._launcher.environ, turn)))
        options = {
            "--tools": ",".join(tools(turn)),
            "--permission-mode": "acceptEdits" if turn.writes else "dontAsk",
            "--settings": settings_file,
            "--mcp-config": json.dumps({"mcpServers": {TOOL_SERVER: server}}),
            "--allowedTools": f"mcp__{TOOL_SERVER}",
            "--model": turn.model,
            "--effort": turn.effort,
            "--resume": turn.session_id,
            "--name": turn.title if turn.fork or not turn.session_id else None,
        }
        given = [f"{flag}={value}" for flag, value in options.items() if value]
        return [*_STREAM, "--restricted", *given, *(["--fork-session"] if turn.fork else [])]


async def _check_route(program: Program, turn: Turn) -> None:
    applied = (await _control(program, "get_settings"))["applied"]
    # An alias such as `sonnet` means whichever model the host says that it does.
    if turn.model and "claude" in turn.model:
        refuse_substitute("model", turn.model, applied["model"])
    refuse_substitute("effort", turn.effort, applied["effort"])


async def _control(program: Program, subtype: str) -> Json:
    program.send(
        {"type": "control_request", "request_id": subtype, "request": {"subtype": subtype}}
    )
    while True:
        match await program.receive():
            case {"type": "control_response", "response": {"response": dict(response)}}:
                return response
            case {"type": "control_response", "response": {"error": error}}:
                raise HostFailed(
                    f"Claude Code refused `{subtype}` ({error}). It may need an update."
                )
            case {"type": "result", "errors": [*errors]}:
                raise HostFailed(f"Claude Code failed: {' '.join(errors)}")


def _report(blocks: list[Json], observer: Observer) -> None:
    for block in blocks:
        match block:
            case {"type": "text", "text": text}:
                observer.said(text)
            case {"type": "tool_use", "name": name, "input": arguments}:
                observer.used_tool(name, arguments)


DRIVER = ClaudeCode
