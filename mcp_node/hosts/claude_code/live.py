"""A running Claude Code."""

from pathlib import Path
from typing import Any

from mcp_node.agents.caller import Client
from mcp_node.hosts.adapter import Adapter, Busy, NoRoute, Origin, Unwakeable
from mcp_node.hosts.claude_code import folder
from mcp_node.hosts.claude_code.settings import read_json, refusal, settings_files

_INBOX = "CLAUDE_CODE_MESSAGING_SOCKET"


class _ClaudeCode(Adapter):
    def origin(self, client: Client, meta: dict[str, Any], arguments: dict[str, Any]) -> Origin:
        return Origin(_state(client).get("sessionId"), call_id=meta.get("claudecode/toolUseId"))

    async def wake(self, client: Client, session: str, hint: str, *, urgent: bool) -> None:
        if client.post is None or _INBOX not in client.env:
            raise NoRoute
        if reason := refusal(settings_files(folder(client.env), client.cwd)):
            raise Unwakeable(reason)
        state = _state(client)
        if state.get("sessionId", session) != session:
            raise Unwakeable("its terminal has moved on to another conversation")
        if state.get("status") == "waiting" or (state.get("status") == "busy" and not urgent):
            raise Busy
        if complaint := await client.post(hint):
            raise OSError(complaint)


def _state(client: Client) -> dict[str, Any]:
    """The session's own file. The id in the environment is wrong after `--continue` or `/clear`."""
    if "HOME" not in client.env:
        return {}
    # The inbox is named for Claude Code's process, which a launcher may keep from being our parent.
    pid = Path(client.env[_INBOX]).stem if _INBOX in client.env else client.host_pid
    return read_json(folder(client.env) / "sessions" / f"{pid}.json")


# A call that is still running at 120 s is moved to the background.
ADAPTER = _ClaudeCode(longest_wait_s=110)
