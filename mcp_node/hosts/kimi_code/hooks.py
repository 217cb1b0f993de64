"""Kimi Code's hook events."""

import sys
from typing import Any

from mcp_node.hosts.events import Dialect


class _Kimi(Dialect):
    def prompt(self, payload: dict[str, Any]) -> str:
        parts = payload.get("prompt")
        if isinstance(parts, list):
            return "\n".join(part.get("text", "") for part in parts)
        return super().prompt(payload)

    def answer(self, event_name: str, text: str) -> int:
        if self.kinds[event_name] in ("tool", "stop"):  # only an exit status blocks
            print(text, file=sys.stderr)
            return 2
        return super().answer(event_name, text)


DIALECT = _Kimi()
