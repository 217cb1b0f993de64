"""Kimi Code's config. Hooks and approvals are its user's alone, so a repository gets neither."""

from mcp_node.install import guidance
from mcp_node.install.approvals import PRE_APPROVED, SHELL_PATTERNS
from mcp_node.install.parts import Items, Part, Server
from mcp_node.install.target import HOOK_TIMEOUT_S, Target

_EVENTS = {"SessionStart": "", "UserPromptSubmit": "", "PreToolUse": "^(Edit|Write)$", "Stop": ""}

# It matches a command as if it were a path, so `*` would stop at a slash.
_ANYTHING = r"(|[\s\S]+)"


def parts(target: Target) -> list[Part]:
    folder = target.folder("kimi-code", ".kimi-code")
    common = [
        Server(folder / "mcp.json", ["mcpServers", "mesh"], target.server()),
        *guidance.skills(folder / "skills"),
    ]
    if target.project:
        return [*common, guidance.instructions(target.project / "AGENTS.md")]
    hooks = [
        {"event": event, "command": target.hook("kimi-code"), "timeout": HOOK_TIMEOUT_S}
        | ({"matcher": matcher} if matcher else {})
        for event, matcher in _EVENTS.items()
    ]
    rules = [{"decision": "allow", "pattern": f"mcp__mesh__{tool}"} for tool in PRE_APPROVED]
    guarded = (pattern.replace("*", _ANYTHING) for pattern in SHELL_PATTERNS)
    rules += [{"decision": "ask", "pattern": f"Bash({pattern})"} for pattern in guarded]
    config = folder / "config.toml"
    return [*common, Items(config, ["hooks"], hooks), Items(config, ["permission", "rules"], rules)]
