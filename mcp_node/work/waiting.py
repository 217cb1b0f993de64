"""Agents that were refused, and are owed a notice when they may ask again."""

import json
import time
from collections.abc import Iterable

from mcp_node.agents.model import Agent
from mcp_node.mail.post import Post
from mcp_node.work import limits
from mcp_node.work.desk import Desk
from mcp_node.work.events import Hold, Task
from mesh.store import Row

_SCHEMA = [
    """
    CREATE TABLE work_waiting (
        agent TEXT NOT NULL,
        resources TEXT NOT NULL,
        wanted TEXT NOT NULL,
        blockers TEXT NOT NULL,
        since REAL NOT NULL,
        UNIQUE (agent, resources)
    );
    """
]

# A refusal can name a hold whose record is still on its way. After this, it is not coming.
_RECORD_ARRIVES_S = 60


class Waiting:
    def __init__(self, desk: Desk, mail: Post) -> None:
        self._desk = desk
        self._store = desk.store
        self._mail = mail
        self._store.migrate("work_waiting", _SCHEMA)

    def add(self, agent: Agent, wanted: Hold, blockers: Iterable[Hold]) -> None:
        ids = json.dumps([hold.id for hold in blockers])
        with self._store.transaction():
            self._store.execute(
                "REPLACE INTO work_waiting VALUES (?, ?, ?, ?, ?)",
                (agent.id, _key(wanted), wanted.model_dump_json(), ids, time.time()),
            )
            self._store.execute(
                "DELETE FROM work_waiting WHERE rowid IN (SELECT rowid FROM work_waiting"
                " WHERE agent = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?)",
                (agent.id, limits.MAX_LEASES),
            )
            self._desk.keeper.stir()

    def remove(self, agent: Agent, wanted: Hold) -> None:
        self._store.execute(
            "DELETE FROM work_waiting WHERE agent = ? AND resources = ?", (agent.id, _key(wanted))
        )

    def review(self) -> None:
        """Tell each agent whose wait is over, once."""
        for row in self._store.all("SELECT rowid, * FROM work_waiting"):
            agent = self._desk.agents.get(row["agent"])
            news = agent and self._news(agent.team, row)
            if news or agent is None or time.time() - row["since"] > limits.STALE_AFTER_S:
                with self._store.transaction():
                    self._store.execute("DELETE FROM work_waiting WHERE rowid = ?", (row[0],))
                    if agent and news:
                        self._mail.notify(agent, news)

    def _news(self, team: str, row: Row) -> str | None:
        desk, wanted = self._desk, Hold.model_validate_json(row["wanted"])
        task = desk.board.get(Task, team, wanted.task_id or "")
        if wanted.is_claim and task is None:
            return f"Task {wanted.task_id}, which you asked for, is finished."
        if wanted.is_claim and task and desk.waits_on(team, task.body):
            return None
        if time.time() - row["since"] < _RECORD_ARRIVES_S and not all(
            desk.board.get(Hold, team, blocker) or desk.board.closing(team, blocker)
            for blocker in json.loads(row["blockers"])
        ):
            return None
        if any(hold.collides(wanted) for hold in desk.holds(team)):
            return None
        if wanted.is_claim:
            return f"Task {wanted.task_id} is ready and free now. Call claim_task to take it."
        return f"{', '.join(wanted.resources)} is free now. Call reserve_resources to take it."


def _key(wanted: Hold) -> str:
    return json.dumps(sorted(wanted.resources))
