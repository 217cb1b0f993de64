"""Finding the copies that have expired, without an index that every message would write to.

Messages are taken in runs of consecutive event ids. A run has one row, with a time before which
none of its copies expires. Most messages live as long as the one before, and leave that row alone.
"""

from collections.abc import Iterator

from mcp_node.mail.statuses import Which
from mesh.store import Database

_RUN = 256  # the schema's second step has it too


class Deadlines:
    def __init__(self, store: Database) -> None:
        self._store = store
        self._noted: tuple[int, float] | None = None

    def note(self, event_id: int, expires_at: float) -> None:
        first = event_id - event_id % _RUN
        if self._noted and self._noted[0] == first and self._noted[1] <= expires_at:
            return
        self._store.execute(
            "INSERT INTO deadlines VALUES (?1, ?2) ON CONFLICT DO UPDATE SET due = min(due, ?2)",
            (first, expires_at),
        )
        self._noted = first, expires_at
        self._store.on_rollback(self._forget)

    def passed(self, now: float) -> Iterator[Which]:
        """The expired copies of each run that may have some. Going on says that it had none."""
        while row := self._store.one("SELECT first FROM deadlines WHERE due <= ? LIMIT 1", (now,)):
            run = (row["first"], row["first"] + _RUN - 1)
            yield Which("event_id BETWEEN ? AND ? AND expires_at <= ?", (*run, now))
            self._forget()
            with self._store.transaction():
                self._store.execute("DELETE FROM deadlines WHERE first = ?", run[:1])
                self._store.execute(
                    "INSERT INTO deadlines SELECT ?1, expires_at FROM copies WHERE event_id "
                    "BETWEEN ?1 AND ?2 AND expires_at NOT NULL ORDER BY expires_at LIMIT 1",
                    run,
                )

    def _forget(self) -> None:
        self._noted = None
