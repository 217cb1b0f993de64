"""Gemini CLI's config. `gemini mcp add` would trust all tools or none, so it is not used."""

import tomlkit

from mcp_node.install import guidance
from mcp_node.install.approvals import GUARDED_COMMANDS, PRE_APPROVED
from mcp_node.install.parts import MARK, Items, OwnFile, Part, Server
from mcp_node.install.target import HOOK_TIMEOUT_S, Target

_EVENTS = {
    "SessionStart": None,
    "BeforeAgent": None,
    "BeforeTool": "write_file|replace",
    "AfterAgent": None,
}


def parts(target: Target) -> list[Part]:
    folder = target.folder("gemini", ".gemini")
    settings, timeout_ms = folder / "settings.json", HOOK_TIMEOUT_S * 1000
    return [
        Server(settings, ["mcpServers", "mesh"], target.server()),
        *(
            Items(settings, ["hooks", event], [target.hook_group("gemini", matcher, timeout_ms)])
            for event, matcher in _EVENTS.items()
        ),
        OwnFile(folder / "policies/mesh.toml", _policy()),
        *guidance.toml_commands(folder / "commands"),
    ]


def _policy() -> str:
    guarded = f".*mesh ({'|'.join(GUARDED_COMMANDS)})"
    rules = [
        {"mcpName": "mesh", "toolName": list(PRE_APPROVED), "decision": "allow", "priority": 100},
        {
            "toolName": "run_shell_command",
            "commandRegex": guarded,
            "decision": "ask_user",
            "priority": 900,
        },
    ]
    return f"# {MARK}\n{tomlkit.dumps({'rule': rules})}"
