"""How often mail may start a turn, so that two agents cannot keep each other awake for ever."""

import math
from time import time

from pydantic import BaseModel, ConfigDict, Field

from mesh.store import Store

_SCHEMA = [
    """
    CREATE TABLE wakes (agent_id TEXT NOT NULL, at REAL NOT NULL);
    CREATE INDEX wakes_by_agent ON wakes (agent_id, at);
    """
]
_DAY_S = 86_400


class WakeSettings(BaseModel):
    """The table `[wake]` of config.toml. A limit is for one agent, and 0 means no wakes."""

    model_config = ConfigDict(extra="forbid")

    per_10_minutes: int = Field(20, ge=0)
    per_day: int = Field(100, ge=0)
    retry_after_s: float = Field(20, gt=0)
    """How long a host gets to act on the first hint. The second gets twice that, and so on."""


class Budget:
    def __init__(self, store: Store, limits: WakeSettings) -> None:
        self._store = store
        self._windows = (
            (limits.per_day, _DAY_S, "a day"),
            (limits.per_10_minutes, 600, "10 minutes"),
        )
        store.migrate("wake_budget", _SCHEMA)

    def exhausted(self, agent_id: str) -> tuple[float, str] | None:
        """If no wake is left: the seconds until there is one, and which limit was reached."""
        now = time()
        for most, window_s, window in self._windows:
            recent = self._store.all(
                "SELECT at FROM wakes WHERE agent_id = ? AND at BETWEEN ? AND ? ORDER BY at DESC",
                (agent_id, now - window_s, now + window_s),
            )
            if len(recent) >= most:
                wait_s = recent[most - 1][0] + window_s - now if most else math.inf
                return wait_s, f"{most} wakes in {window}"
        return None

    def spend(self, agent_id: str) -> None:
        with self._store.transaction():
            self._store.execute("DELETE FROM wakes WHERE at < ?", (time() - _DAY_S,))
            self._store.execute("INSERT INTO wakes VALUES (?, ?)", (agent_id, time()))

    def refill(self, agent_id: str) -> None:
        self._store.execute("DELETE FROM wakes WHERE agent_id = ?", (agent_id,))
