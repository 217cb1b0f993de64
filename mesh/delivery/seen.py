"""The ids of the messages that have taken effect here, kept for as long as a copy could come."""

from typing import NamedTuple

from mesh import limits
from mesh.gossip.calendar import SKEW, Calendar
from mesh.gossip.fields import micros
from mesh.gossip.local import Local
from mesh.roster import DeviceId

_SCHEMA = [
    """
    CREATE TABLE seen (
        id TEXT, sender TEXT, refusal TEXT, keep INTEGER NOT NULL, PRIMARY KEY (id, sender)
    ) WITHOUT ROWID;
    CREATE TABLE lanes (
        sender TEXT, lane TEXT, id TEXT NOT NULL, keep INTEGER NOT NULL, PRIMARY KEY (sender, lane)
    ) WITHOUT ROWID;
    """,
    """
    -- Ids grow, so a lane's last row is its newest, and one write serves for both.
    CREATE TABLE seen_by_lane (
        sender TEXT, lane TEXT, id TEXT, refusal TEXT, keep INTEGER NOT NULL,
        PRIMARY KEY (sender, lane, id)
    ) WITHOUT ROWID;
    -- The lane was known only of each lane's newest. The rest get one that is no text.
    INSERT INTO seen_by_lane SELECT sender, x'', id, refusal, keep FROM seen ORDER BY sender, id;
    -- They are looked for only below a lane's newest, which must therefore outlive them.
    INSERT INTO seen_by_lane SELECT sender, lane, id, refusal, longest
        FROM lanes
        JOIN (SELECT sender, max(keep) AS longest FROM seen GROUP BY sender) USING (sender)
        LEFT JOIN seen USING (id, sender);
    DROP TABLE seen;
    DROP TABLE lanes;
    ALTER TABLE seen_by_lane RENAME TO seen;
    """,
]
_LONGEST = micros(limits.MAX_TTL_S)
_FIRST, _LAST = ("", "", ""), (b"", "", "")  # SQLite sorts a blob after any text


class Outcome(NamedTuple):
    refusal: str | None


class Seen:
    def __init__(self, local: Local, calendar: Calendar) -> None:
        self._storage = local.storage
        self._calendar = calendar
        self._storage.migrate("seen", _SCHEMA)
        self._newest: dict[tuple[DeviceId, str], str] = {}
        self._pruned_to: tuple[object, ...] = _FIRST
        self._pruner = local.alarm(self._prune)

    def start(self) -> None:
        self._pruner.within(limits.SWEEP_S)

    def outcome(self, sender: DeviceId, lane: str, identifier: str) -> Outcome | None:
        sql = "SELECT refusal FROM seen WHERE sender = ? AND lane IN (?, x'') AND id = ?"
        row = self._storage.one(sql, (sender, lane, identifier))
        return Outcome(row[0]) if row else None

    def add(
        self, sender: DeviceId, lane: str, identifier: str, refusal: str | None, keep: int
    ) -> None:
        # A sender whose clock is far behind may repeat itself for the longest lifetime from now.
        keep = max(keep, self._calendar.now() + _LONGEST)
        sql = "INSERT INTO seen VALUES (?, ?, ?, ?, ?)"
        self._storage.execute(sql, (sender, lane, identifier, refusal, keep))
        self._storage.on_rollback(self._newest.clear)
        if identifier > self.newest(sender, lane):
            self._newest[sender, lane] = identifier

    def newest(self, sender: DeviceId, lane: str) -> str:
        """The highest id that has taken effect in a lane."""
        if (newest := self._newest.get((sender, lane))) is None:
            if len(self._newest) >= limits.CACHED_LANES:
                self._newest.clear()
            sql = "SELECT coalesce(max(id), '') FROM seen WHERE sender = ? AND lane = ?"
            newest = self._newest[sender, lane] = self._storage.one(sql, (sender, lane))[0]
        return newest

    def _prune(self) -> None:
        """Walks the table a stretch at a time. An index by date would slow every message."""
        outdated = self._calendar.now() - 2 * SKEW
        end = self._storage.one(
            "SELECT sender, lane, id FROM seen WHERE (sender, lane, id) > (?, ?, ?)"
            " ORDER BY sender, lane, id LIMIT 1 OFFSET ?",
            (*self._pruned_to, limits.SWEEP_ROWS),
        )
        pruned = self._storage.execute(
            "DELETE FROM seen WHERE (sender, lane, id) > (?, ?, ?)"
            " AND (sender, lane, id) <= (?, ?, ?) AND keep < ?",
            (*self._pruned_to, *(end or _LAST), outdated),
        ).rowcount
        if pruned:
            self._newest.clear()
        self._pruned_to = tuple(end or _FIRST)
        self._pruner.within(0 if pruned and end else limits.SWEEP_S)
