"""Finding messages by id, without an index that every commit would write to.

Ids are filed a run of messages at a time. Those of the unfinished run are kept in memory.
"""

from collections.abc import Collection

from mcp_node.mail.statuses import listed
from mesh.store import Database

_RUN = 64  # the schema's third step has it too


class Ids:
    def __init__(self, store: Database) -> None:
        self._store = store
        self._unfiled: dict[str, list[int]] | None = None
        self._highest_filed = ""

    def note(self, message_id: str, event_id: int) -> None:
        """Call this for each new message, in its transaction."""
        self._store.on_rollback(self._forget)
        if event_id % _RUN == 0:
            self._store.execute(
                "INSERT INTO message_ids SELECT id, event_id FROM messages WHERE event_id > ?",
                (event_id - _RUN,),
            )
            self._forget()
        elif self._unfiled is not None:
            self._unfiled.setdefault(message_id, []).append(event_id)

    def events_of(self, message_id: str) -> list[int]:
        """Two devices can choose one id, so there may be several. Oldest first."""
        unfiled = self._recent().get(message_id, [])
        if message_id > self._highest_filed:  # as a new one mostly is: ids begin with the time
            return unfiled[:]
        filed = self._store.all("SELECT event_id FROM message_ids WHERE id = ?", (message_id,))
        return [row[0] for row in filed] + unfiled

    def events_of_all(self, message_ids: Collection[str]) -> list[int]:
        filed = self._store.all(
            "SELECT event_id FROM json_each(?) CROSS JOIN message_ids ON message_ids.id = value",
            (listed(message_ids),),
        )
        recent = self._recent()
        unfiled = (event_id for each in message_ids for event_id in recent.get(each, ()))
        return [*(row[0] for row in filed), *unfiled]

    def drop_before(self, event_id: int) -> None:
        """Call this before the messages themselves are deleted."""
        self._store.execute(
            "DELETE FROM message_ids WHERE (id, event_id) IN "
            "(SELECT id, event_id FROM messages WHERE event_id < ?)",
            (event_id,),
        )
        self._forget()

    def _recent(self) -> dict[str, list[int]]:
        if self._unfiled is None:
            self._highest_filed = self._store.all("SELECT max(id) FROM message_ids")[0][0] or ""
            rows = self._store.all(
                "SELECT id, event_id FROM messages "
                "WHERE event_id > (SELECT max(event_id) FROM messages) / ?1 * ?1",
                (_RUN,),
            )
            self._unfiled = {}
            for message_id, event_id in rows:
                self._unfiled.setdefault(message_id, []).append(event_id)
        return self._unfiled

    def _forget(self) -> None:
        self._unfiled = None
