"""The ids of the messages that have taken effect here, kept for as long as a copy could come."""

from typing import NamedTuple

from mesh import limits
from mesh.gossip.calendar import SKEW, Calendar
from mesh.gossip.fields import micros
from mesh.gossip.local import Local
from mesh.roster import DeviceId

_SCHEMA = [
    """
    -- Ids begin with the time, so that rows are added at the end however many there are.
    CREATE TABLE seen (
        id TEXT, sender TEXT, refusal TEXT, keep INTEGER NOT NULL, PRIMARY KEY (id, sender)
    ) WITHOUT ROWID;
    CREATE TABLE lanes (
        sender TEXT, lane TEXT, id TEXT NOT NULL, keep INTEGER NOT NULL, PRIMARY KEY (sender, lane)
    ) WITHOUT ROWID;
    """
]
_LONGEST = micros(limits.MAX_TTL_S)


class Outcome(NamedTuple):
    refusal: str | None


class Seen:
    def __init__(self, local: Local, calendar: Calendar) -> None:
        self._storage = local.storage
        self._calendar = calendar
        self._storage.migrate("seen", _SCHEMA)
        self._pruned_to = ""
        self._pruner = local.alarm(self._prune)

    def start(self) -> None:
        self._pruner.within(limits.SWEEP_S)

    def outcome(self, sender: DeviceId, identifier: str) -> Outcome | None:
        sql = "SELECT refusal FROM seen WHERE id = ? AND sender = ?"
        row = self._storage.one(sql, (identifier, sender))
        return Outcome(row[0]) if row else None

    def add(
        self, sender: DeviceId, lane: str, identifier: str, refusal: str | None, keep: int
    ) -> None:
        # A sender whose clock is far behind may repeat itself for the longest lifetime from now.
        keep = max(keep, self._calendar.now() + _LONGEST)
        sql = "INSERT INTO seen VALUES (?, ?, ?, ?)"
        self._storage.execute(sql, (identifier, sender, refusal, keep))
        self._storage.execute(
            "INSERT INTO lanes VALUES (?, ?, ?, ?)"
            " ON CONFLICT DO UPDATE SET id = max(id, excluded.id), keep = excluded.keep",
            (sender, lane, identifier, keep),
        )

    def newest(self, sender: DeviceId, lane: str) -> str:
        """The highest id that has taken effect in a lane."""
        row = self._storage.one(
            "SELECT id FROM lanes WHERE sender = ? AND lane = ?", (sender, lane)
        )
        return row[0] if row else ""

    def _prune(self) -> None:
        """Walks the table a stretch at a time. An index by date would slow every message."""
        outdated = self._calendar.now() - 2 * SKEW
        sql = "SELECT id FROM seen WHERE id > ? ORDER BY id LIMIT 1 OFFSET ?"
        end = self._storage.one(sql, (self._pruned_to, limits.SWEEP_ROWS))
        with self._storage.transaction():
            pruned = self._storage.execute(
                "DELETE FROM seen WHERE id > ? AND id <= ? AND keep < ?",
                (self._pruned_to, end[0] if end else "g", outdated),
            ).rowcount
            self._storage.execute("DELETE FROM lanes WHERE keep < ?", (outdated,))
        self._pruned_to = end[0] if end else ""
        self._pruner.within(0 if pruned and end else limits.SWEEP_S)
