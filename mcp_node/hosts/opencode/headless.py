"""opencode as a worker: `opencode run`, with the prompt on standard input, where it stays literal.

It is not offered to other devices, because its read tool follows a symlink out of the folder.
"""

import json
import re
from pathlib import Path

from mcp_node.hosts.headless import TOOL_SERVER, Catalog, Driver, HostFailed, Json, Observer, Turn

# An agent of our own, whose rules come last. The built-in `plan` agent can write through its shell.
_AGENT = "mesh-worker"

# A project's config can start programs and load plugins, and opencode asks nobody first.
_ENVIRON = {"OPENCODE_DISABLE_PROJECT_CONFIG": "1"}

# `opencode models --verbose` prints each model's name on a line, then its indented JSON.
_LISTED_MODEL = re.compile(r"^(\S+)\n(\{\n.*?\n\})$", re.MULTILINE | re.DOTALL)


class Opencode(Driver):
    @staticmethod
    def resume_arguments(session_id: str) -> list[str]:
        return ["--session", session_id]

    async def catalog(self, cwd: Path) -> Catalog:
        async with self._launcher.start(["models", "--verbose"], cwd, _ENVIRON) as program:
            listed = _LISTED_MODEL.findall(await program.output())
        if not listed:
            raise HostFailed("opencode has no model. Its user can run: opencode auth login")
        return Catalog(
            models={name: list(json.loads(about).get("variants", {})) for name, about in listed}
        )

    async def run(self, turn: Turn, observer: Observer) -> str:
        environ = _ENVIRON | {"OPENCODE_CONFIG_CONTENT": json.dumps(_config(turn))}
        async with self._launcher.start(_arguments(turn), turn.cwd, environ) as program:
            program.write(turn.prompt)
            program.close_input()
            texts: list[str] = []
            # No event ends a run, and the exit status is 0 even without an answer.
            last_reason = None
            while event := await program.next_event():
                match event:
                    case {"type": "step_start", "sessionID": session}:
                        observer.started(session, turn.model)
                        texts, last_reason = [], None
                    case {"type": "text", "part": {"text": text}}:
                        observer.said(text)
                        texts.append(text)
                    case {"type": "tool_use", "part": {"tool": tool, "state": state}}:
                        observer.used_tool(tool, state.get("input"))
                    case {"type": "step_finish", "part": {"reason": reason}}:
                        last_reason = reason
                    case {"type": "error", "error": error}:
                        detail = error.get("data", {}).get("message") or error.get("name")
                        raise HostFailed(f"opencode failed: {detail}")
            if last_reason != "stop":
                raise await program.failure()
            return "\n\n".join(texts)


def _arguments(turn: Turn) -> list[str]:
    options = {
        "--format": "json",
        "--agent": _AGENT,
        "--dir": turn.cwd,
        "--model": turn.model,
        "--variant": turn.effort,
        "--session": turn.session_id,
        "--title": None if turn.session_id else turn.title,
    }
    given = [f"{flag}={value}" for flag, value in options.items() if value]
    return ["run", *given, *(["--fork"] if turn.fork else [])]


def _config(turn: Turn) -> Json:
    # There is no shell even with writes: opencode has no sandbox to keep one in the folder.
    tools = ["grep", "glob", f"{TOOL_SERVER}_*", *(["edit"] if turn.writes else [])]
    # By default opencode asks before it reads these, and here nobody can be asked.
    read = {"*": "allow", "*.env": "deny", "*.env.*": "deny", "*.env.example": "allow"}
    permission = {"*": "deny", "read": read, **dict.fromkeys(tools, "allow")}
    return {
        "agent": {_AGENT: {"mode": "primary", "permission": permission}},
        "mcp": {TOOL_SERVER: {"type": "local", "command": list(turn.tool_server)}},
        "share": "disabled",
        # Snapshots let a person undo edits, and cost several runs of git at each step.
        **({} if turn.writes else {"snapshot": False}),
    }


DRIVER = Opencode
