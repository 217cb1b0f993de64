"""Gemini CLI's hook events."""

from typing import Any

from mcp_node.hosts.events import Dialect


class _Gemini(Dialect):
    def reply(self, event_name: str, text: str) -> dict[str, Any]:
        if self.kinds[event_name] in ("tool", "stop"):
            return {"decision": "deny", "reason": text}
        return super().reply(event_name, text)


DIALECT = _Gemini(SessionStart="start", BeforeAgent="prompt", BeforeTool="tool", AfterAgent="stop")
