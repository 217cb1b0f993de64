"""opencode's config, and the two plugins that stand in for hooks."""

import json
from dataclasses import dataclass
from itertools import dropwhile
from pathlib import Path
from typing import Any

from mcp_node.install import guidance
from mcp_node.install.approvals import PRE_APPROVED, SHELL_PATTERNS
from mcp_node.install.documents import Document
from mcp_node.install.parts import Defaults, Items, OwnFile, Part, Server
from mcp_node.install.target import Target


@dataclass
class Rules(Defaults):
    """Permission rules, of which the last that matches wins."""

    def _add(self, document: Document) -> None:
        # A bare "ask" is short for {"*": "ask"}.
        for depth in range(1, len(self.keys) + 1):
            if isinstance(action := document.get(self.keys[:depth]), str):
                document.put(self.keys[:depth], {"*": action})
        # Where the user denies everything, asking would be a step towards allowing.
        fallbacks = [document.get([*keys, "*"]) for keys in (self.keys, self.keys[:1])]
        if next(filter(None, fallbacks), None) == "deny":
            return
        rules, before = document.get(self.keys, dict) or {}, document.text
        super()._add(document)
        if document.text != before:
            self._keep_denials_last(document, rules)

    def _keep_denials_last(self, document: Document, rules: dict[str, Any]) -> None:
        """What the user has denied of ours, and their exceptions to that, must still win."""
        theirs = [(k, v) for k, v in rules.items() if "mesh" in k and self.members.get(k) != v]
        for key, action in dropwhile(lambda rule: rule[1] != "deny", theirs):
            document.remove([*self.keys, key])
            document.put([*self.keys, key], action)

    def _take_out(self, document: Document) -> None:
        if all(isinstance(document.get(keys), dict) for keys in (self.keys[:1], self.keys)):
            super()._take_out(document)


def parts(target: Target) -> list[Part]:
    folder = target.folder("opencode", ".opencode")
    config = _either(target.project or folder, "opencode")
    server = {"type": "local", "command": [target.program, "mcp"]}
    tools = {"mesh_*": "ask"} | {f"mesh_{tool}": "allow" for tool in PRE_APPROVED}
    return [
        Server(
            config, ["mcp", "mesh"], server | ({"environment": target.env} if target.env else {})
        ),
        Rules(config, ["permission"], tools),
        Rules(config, ["permission", "bash"], dict.fromkeys(SHELL_PATTERNS, "ask")),
        OwnFile(folder / "plugins/mesh.js", _plugin(target, "plugin.js")),
        OwnFile(folder / "mesh-tui.js", _plugin(target, "tui.js")),
        Items(_either(folder, "tui"), ["plugin"], ["./mesh-tui.js"]),
        *guidance.markdown_commands(folder / "commands"),
        *([guidance.instructions(target.project / "AGENTS.md")] if target.project else []),
    ]


def _either(folder: Path, name: str) -> Path:
    commented = folder / f"{name}.jsonc"
    return commented if commented.exists() else folder / f"{name}.json"


def _plugin(target: Target, name: str) -> str:
    head, body = (Path(__file__).with_name(each).read_text() for each in ("hook.js", name))
    return f"{head.replace('HOOK_COMMAND', json.dumps(target.hook_words('opencode')))}\n{body}"
