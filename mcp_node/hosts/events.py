"""Hook events, read from a host's words into ours, and our answers written back in its words.

A host's `hooks` facet has a `DIALECT`. Most hosts have copied Claude Code's, which is the default.
This runs in `mesh hook`, on every prompt, so it imports next to nothing.

| Kind | When | What an answer does |
|---|---|---|
| `start` | a conversation opens, is cleared or is compacted | adds context |
| `shown` | the same, where the model would not see an answer | nothing |
| `prompt` | a prompt is submitted | adds context |
| `tool` | before an edit, or a call that a subagent must not make as its parent | stops it |
| `stop` | a turn is about to end | keeps it going |
"""

import json
from typing import Any

PREFIX = "[mesh]"
"""Starts all that we say to a model outside a tool result."""

_USUAL_KINDS = {
    "SessionStart": "start",
    "UserPromptSubmit": "prompt",
    "PreToolUse": "tool",
    "Stop": "stop",
}
_PATCH_HEADERS = ("*** Add File: ", "*** Update File: ", "*** Delete File: ", "*** Move to: ")


class Dialect:
    def __init__(self, **kinds: str) -> None:
        """Takes the host's name for each event, if those are not Claude Code's."""
        self.kinds = kinds or _USUAL_KINDS

    def read(self, payload: dict[str, Any]) -> dict[str, Any] | None:
        """The fields of `mcp_node.wake.gates.Event`, or None if the node need not hear of it."""
        kind = self.kinds.get(payload["hook_event_name"])
        paths = edited_paths(payload.get("tool_input") or {}) if kind == "tool" else []
        subagent = bool(payload.get("agent_id"))
        if kind is None or (kind == "tool" and not paths and not subagent):
            return None
        prompt = str(payload.get("prompt") or "").lstrip()
        return {
            "kind": kind,
            "session": payload["session_id"],
            "cwd": payload.get("cwd"),
            "source": payload.get("source"),
            "subagent": subagent,
            "call_id": payload.get("tool_use_id"),
            "paths": paths,
            "hint": PREFIX in prompt,
            # Hosts wrap in tags what they submit by themselves, such as the end of a task.
            "typed": bool(prompt) and PREFIX not in prompt and not prompt.startswith("<"),
            "continued": bool(payload.get("stop_hook_active")),
        }

    def answer(self, event_name: str, text: str) -> int:
        """Print the answer, and return the exit status."""
        print(json.dumps(self.reply(event_name, text)))
        return 0

    def reply(self, event_name: str, text: str) -> dict[str, Any]:
        if self.kinds[event_name] == "stop":
            return {"decision": "block", "reason": text}
        specific = {"additionalContext": text}
        if self.kinds[event_name] == "tool":
            specific = {"permissionDecision": "deny", "permissionDecisionReason": text}
        return {"hookSpecificOutput": {"hookEventName": event_name, **specific}}


def edited_paths(arguments: dict[str, Any]) -> list[str]:
    named = [arguments.get(key) for key in ("file_path", "filePath", "notebook_path", "path")]
    patch = str(arguments.get("patchText") or arguments.get("command") or "")
    # Not `splitlines`, which also splits at characters that a file's name may hold.
    lines = (line.strip() for line in patch.split("\n"))
    patched = [line.partition(": ")[2] for line in lines if line.startswith(_PATCH_HEADERS)]
    return [path for path in (*named, *patched) if path and isinstance(path, str)]
