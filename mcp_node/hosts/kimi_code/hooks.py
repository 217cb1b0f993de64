"""Kimi Code's hook events."""

import sys
from typing import Any

from mcp_node.hosts.events import Dialect


class _Kimi(Dialect):
    def read(self, payload: dict[str, Any]) -> dict[str, Any] | None:
        usual = {
            "agent_id": payload.get("agent_id", "main") != "main",
            "prompt": "\n".join(part.get("text", "") for part in payload.get("prompt") or ()),
        }
        return super().read(payload | usual)

    def answer(self, event_name: str, text: str) -> int:
        if self.kinds[event_name] in ("tool", "stop"):  # only an exit status blocks
            print(text, file=sys.stderr)
            return 2
        return super().answer(event_name, text)


DIALECT = _Kimi()
