"""The events of our own plugins for opencode, which take an answer as plain text."""

from mcp_node.hosts.events import Dialect


class _Plugin(Dialect):
    def answer(self, event_name: str, text: str) -> int:
        print(text, end="")
        return 0


DIALECT = _Plugin(Shown="shown", UserPromptSubmit="prompt", PreToolUse="tool", Stop="stop")
