"""Cursor's config. It keeps its approvals where they cannot be written from outside."""

from mcp_node.install import guidance
from mcp_node.install.parts import Items, Part, Server, Settings
from mcp_node.install.target import Target

AFTERWARDS = "Cursor asks before each tool's first use. Nothing can be approved for it ahead."


def parts(target: Target) -> list[Part]:
    folder = target.folder("cursor", ".cursor")
    hooks, hook = folder / "hooks.json", {"command": target.hook("cursor")}
    return [
        Server(folder / "mcp.json", ["mcpServers", "mesh"], target.server()),
        _Version(hooks, [], {"version": 1}),
        *(Items(hooks, ["hooks", event], [hook]) for event in ("beforeSubmitPrompt", "stop")),
        *guidance.skills(folder / "skills"),
        *([guidance.instructions(target.project / "AGENTS.md")] if target.project else []),
    ]


class _Version(Settings):
    def take_out(self, text: str) -> str:
        """The user's own hooks need it too."""
        return text if self.document(text).get(["hooks"]) else super().take_out(text)
