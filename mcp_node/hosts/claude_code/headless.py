"""Claude Code as a worker: `claude -p`, with JSON lines in both directions."""

import json
import uuid
from collections.abc import Mapping
from pathlib import Path

from mcp_node.hosts.claude_code import folder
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
_READING = "Read,Grep,Glob"
_EDITING = f"{_READING},Edit,Write,NotebookEdit"

# `--restricted` ignores every settings file. These keys say how to reach the model, and which.
_KEPT_SETTINGS = ("env", "apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "model")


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
        settings = _settings(self._launcher.environ, turn.cwd)
        if turn.writes and not turn.confined:
            # Commands run in the host's sandbox where it has one, or else by the user's own rules.
            tools = [f"--tools={_EDITING},Bash", "--setting-sources=user"]
            settings["sandbox"] = {
                "enabled": True,
                "autoAllowBashIfSandboxed": True,
                "allowUnsandboxedCommands": False,
            }
        else:
            tools = [f"--tools={_EDITING if turn.writes else _READING}", "--restricted"]
        if turn.confined:
            # The repository's status and log would name files outside a granted subfolder.
            settings["includeGitInstructions"] = False
        # A file, because the settings may hold a key, and every user can see a command line.
        settings_file = turn.scratch / "settings.json"
        settings_file.write_text(json.dumps(settings))
        options = {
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
        return [*_STREAM, *tools, *given, *(["--fork-session"] if turn.fork else [])]


def _settings(environ: Mapping[str, str], cwd: Path) -> Json:
    """The user's way to the model, and all that the user or the project forbids Claude to touch."""
    user = _read_settings(folder(environ) / "settings.json")
    projects = [
        _read_settings(place / ".claude" / name)
        for place in (cwd, *cwd.parents)
        for name in ("settings.json", "settings.local.json")
    ]
    # Nobody is there to be asked, so what needs asking is denied.
    denied = [
        rule
        for settings in (user, *projects)
        for kind in ("deny", "ask")
        for rule in settings.get("permissions", {}).get(kind, [])
    ]
    kept = {key: user[key] for key in _KEPT_SETTINGS if key in user}
    # A message from another session would start a turn that no job accounts for.
    return kept | {"permissions": {"deny": denied}, "crossSessionInbound": "refuse"}


def _read_settings(path: Path) -> Json:
    try:
        return dict(json.loads(path.read_bytes().strip() or b"{}"))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError, TypeError) as error:
        # Going on without it would drop the rules that it holds.
        raise HostFailed(f"Cannot read {path} ({error}). Its owner must repair it.") from error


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
