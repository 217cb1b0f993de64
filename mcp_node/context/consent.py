"""Which conversations another device may read, and the record of what it has read.

It takes two consents: the conversation's, by `share_session`, and the owner's `read` grant for
the team. Both are looked up afresh for every request.
"""

import time
from collections.abc import Iterator

from mcp_node.activity import Entry
from mcp_node.agents.model import Agent
from mcp_node.core import Core
from mcp_node.grants import Grants
from mesh.device import Member
from mesh.names import fold

_SCHEMA = [
    """
    CREATE TABLE shares (agent_id TEXT PRIMARY KEY, session_id TEXT NOT NULL);
    CREATE TABLE reads (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        at REAL NOT NULL,
        device_name TEXT NOT NULL,
        team TEXT NOT NULL,
        action TEXT NOT NULL,
        text TEXT NOT NULL
    );
    """
]
# Not a count of rows, by which a reader could push its own reads out of the record.
_READS_KEPT_S = 90 * 86_400


class Consent:
    def __init__(self, node: Core, grants: Grants) -> None:
        self._node = node
        self._store = node.store
        self.grants = grants
        self._store.migrate("context.consent", _SCHEMA)
        node.agents.changed.connect(self._end_if_moved_on)
        node.agents.removed.connect(self.unshare)
        node.teams.sharing_changed.connect(self._end_if_local)

    def share(self, agent: Agent, session_id: str) -> None:
        self._store.execute("INSERT OR REPLACE INTO shares VALUES (?, ?)", (agent.id, session_id))

    def unshare(self, agent: Agent) -> None:
        self._store.execute("DELETE FROM shares WHERE agent_id = ?", (agent.id,))

    def unshare_team(self, team: str) -> int:
        ending = [agent for agent in self.shared().values() if fold(agent.team) == fold(team)]
        for agent in ending:
            self.unshare(agent)
        return len(ending)

    def shared(self) -> dict[str, Agent]:
        """By session id."""
        return {
            row["session_id"]: agent
            for row in self._store.all("SELECT * FROM shares")
            if (agent := self._node.agents.get(row["agent_id"]))
            and agent.conversation
            and agent.conversation.id == row["session_id"]
        }

    def visible_to(self, asker: Member) -> dict[str, Agent]:
        return {
            session_id: agent
            for session_id, agent in self.shared().items()
            if self._node.teams.is_shared(agent.team) and self.grants.may_read(asker, agent.team)
        }

    def record(self, asker: Member, team: str | None, action: str, text: str) -> None:
        with self._store.transaction():
            self._store.execute(
                "INSERT INTO reads VALUES (NULL, ?, ?, ?, ?, ?)",
                (time.time(), asker.name, fold(team or ""), action, text),
            )

    def log_entries(self, team: str | None, limit: int) -> Iterator[Entry]:
        for row in self._store.all(
            "SELECT * FROM reads WHERE ?1 IS NULL OR team = ?1 ORDER BY number DESC LIMIT ?2",
            (team and fold(team), limit),
        ):
            yield Entry(id=f"read-{row['number']}", actor=row["device_name"], **row)

    def prune(self) -> None:
        with self._store.transaction():
            self._store.execute("DELETE FROM reads WHERE at < ?", (time.time() - _READS_KEPT_S,))

    def _end_if_moved_on(self, agent: Agent) -> None:
        """After `/clear` or a takeover, going back to the old conversation does not share it."""
        if self._node.agents.is_local(agent):
            self._store.execute(
                "DELETE FROM shares WHERE agent_id = ? AND session_id IS NOT ?",
                (agent.id, agent.conversation and agent.conversation.id),
            )

    def _end_if_local(self, team: str) -> None:
        if not self._node.teams.is_shared(team):
            self.unshare_team(team)
