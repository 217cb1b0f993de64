"""Finding the copies whose sender, on another device, has yet to be told of a change.

The change itself flags its copy. To find the flags, runs of consecutive event ids are marked. The
newest mark stays when its flags are taken, so that most changes write nothing more.
"""

from collections.abc import Iterable

from mesh.store import Database, Row

_RUN = 64  # the schema's third step has it too


class Unreported:
    def __init__(self, store: Database) -> None:
        self._store = store
        self._marked: set[int] = set()

    def note(self, event_ids: Iterable[int]) -> None:
        """Call this in the transaction that flags copies of these messages."""
        for event_id in event_ids:
            if (first := event_id - event_id % _RUN) not in self._marked:
                self._store.execute("INSERT OR IGNORE INTO unreported VALUES (?)", (first,))
                self._marked.add(first)
                self._store.on_rollback(self._marked.clear)

    def take(self, limit: int) -> list[Row]:
        """That many copies, or all that are flagged. Call it in the transaction that reports."""
        copies = self._store.all(
            f"""
            SELECT event_id, id, from_device, agent_id, status, wake_status, reason
            FROM unreported CROSS JOIN copies ON event_id BETWEEN first AND first + {_RUN - 1}
            CROSS JOIN messages USING (event_id) WHERE flagged ORDER BY first, event_id LIMIT ?
            """,
            (limit,),
        )
        self._store.executemany(
            "UPDATE copies SET flagged = 0 WHERE event_id = ? AND agent_id = ?",
            [(copy["event_id"], copy["agent_id"]) for copy in copies],
        )
        unmarked = self._store.execute(
            f"DELETE FROM unreported WHERE first + {_RUN} <= "
            "coalesce(?, (SELECT max(first) FROM unreported))",
            (copies[-1]["event_id"] if len(copies) == limit else None,),
        )
        if unmarked.rowcount:
            self._marked.clear()
        return copies
