"""Cursor's hook events. Its prompt hook can add nothing, so it only says who is in the terminal."""

from typing import Any

from mcp_node.hosts.events import Dialect


class _Cursor(Dialect):
    def read(self, payload: dict[str, Any]) -> dict[str, Any] | None:
        if payload.get("status") == "aborted":
            return None
        usual = {
            "session_id": payload["conversation_id"],
            "stop_hook_active": payload.get("loop_count"),
        }
        return super().read(payload | usual)

    def reply(self, event_name: str, text: str) -> dict[str, Any]:
        return {"followup_message": text}


DIALECT = _Cursor(beforeSubmitPrompt="shown", stop="stop")
