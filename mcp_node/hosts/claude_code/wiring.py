"""Claude Code's config."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mcp_node.hosts.claude_code import folder
from mcp_node.hosts.claude_code.settings import refusal, settings_files
from mcp_node.install import guidance
from mcp_node.install.approvals import PRE_APPROVED, SHELL_PATTERNS
from mcp_node.install.documents import Document
from mcp_node.install.parts import Items, Part, Server, SharedServer
from mcp_node.install.target import Target

# Only a hook can tell a subagent's call from its parent's, and for these three that matters.
_WATCHED_TOOLS = "Edit|Write|MultiEdit|NotebookEdit|" + "|".join(
    f"mcp__mesh__{tool}" for tool in ("get_inbox", "register_agent", "unregister_self")
)
_EVENTS = {
    "SessionStart": None,
    "UserPromptSubmit": None,
    "PreToolUse": _WATCHED_TOOLS,
    "Stop": None,
}


class _UserServer(SharedServer):
    def _servers(self, document: Document) -> dict[str, Any]:
        """With those of single projects, which is where `claude mcp add` puts one by default."""
        servers = super()._servers(document)
        for project in (document.get(["projects"], dict) or {}).values():
            match project:
                case {"mcpServers": dict(own)}:
                    servers |= own
        return servers


def parts(target: Target) -> list[Part]:
    config = target.folder("claude-code", ".claude")
    settings = config / "settings.json"
    return [
        *_server(target, settings),
        Items(settings, ["permissions", "allow"], [f"mcp__mesh__{tool}" for tool in PRE_APPROVED]),
        Items(settings, ["permissions", "ask"], [f"Bash({each})" for each in SHELL_PATTERNS]),
        *(
            Items(settings, ["hooks", event], [target.hook_group("claude-code", matcher)])
            for event, matcher in _EVENTS.items()
        ),
        *guidance.markdown_commands(config / "commands"),
    ]


def _server(target: Target, settings: Path) -> list[Part]:
    keys, entry = ["mcpServers", "mesh"], {"type": "stdio", **target.server()}
    if target.project:
        return [
            Server(target.project / ".mcp.json", keys, entry),
            Items(settings, ["enabledMcpjsonServers"], ["mesh"]),
            # A new CLAUDE.md would stop Claude Code from reading an AGENTS.md that is there.
            guidance.instructions(_instructions_file(target.project)),
        ]
    state = Path(target.environ.get("CLAUDE_CONFIG_DIR") or target.environ["HOME"], ".claude.json")
    adder, remover = (
        ["claude", "mcp", verb, "--scope", "user", "mesh"] for verb in ("add-json", "remove")
    )
    return [_UserServer(state, keys, entry, adder, remover)]


def _instructions_file(project: Path) -> Path:
    own, shared = project / "CLAUDE.md", project / "AGENTS.md"
    return shared if shared.exists() and not own.exists() else own


def check(target: Target) -> Iterator[tuple[str, str]]:
    files = settings_files(folder(target.environ), Path.cwd())
    if reason := refusal(files):
        yield f"Mail wakes nobody: {reason}.", "If it should, remove that from your settings."
    if any(settings.get("disableAllHooks") for settings in files):
        yield "`disableAllHooks` is set, so no edit is stopped.", "Remove it from your settings."
