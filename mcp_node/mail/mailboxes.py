"""Mail on disk: each message once, and a copy of it for each recipient.

A copy for an agent of this device is `here`: it is that agent's mail. Any other copy is the
sender's record of what it has heard. So mail within one device has a single, true status.

Every query goes through an index, and none slows down as the history grows.
"""

import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from mcp_node.agents.model import agent_id as id_of
from mcp_node.mail.letters import MAY_FOLLOW, OPEN, Letter, Status, WakeStatus
from mesh.device import DeviceId
from mesh.store import Database, Row

_SCHEMA = [
    """
    CREATE TABLE messages (
        event_id INTEGER PRIMARY KEY,
        id TEXT NOT NULL,
        from_device TEXT NOT NULL,
        from_device_name TEXT NOT NULL,
        from_agent_id TEXT,
        from_name TEXT NOT NULL,
        from_team TEXT NOT NULL,
        from_role TEXT NOT NULL,
        to_team TEXT NOT NULL,
        subject TEXT,
        kind TEXT,
        reply_to TEXT,
        need_reply INTEGER NOT NULL,
        urgent INTEGER NOT NULL,
        wake INTEGER NOT NULL,
        late INTEGER NOT NULL,
        sent_at REAL NOT NULL,
        lifetime_s REAL NOT NULL,
        stored_at REAL NOT NULL,
        body TEXT NOT NULL
    );
    CREATE INDEX messages_by_id ON messages (id);

    CREATE TABLE copies (
        event_id INTEGER NOT NULL,
        agent_id TEXT NOT NULL,
        name TEXT NOT NULL,
        device TEXT NOT NULL,
        here INTEGER NOT NULL,
        status TEXT NOT NULL,
        wake_status TEXT NOT NULL,
        reason TEXT,
        expires_at REAL,  -- NULL once the copy is no longer waiting to be read
        delivery TEXT,    -- the mesh's id for the letter, while it is on its way
        carried_at REAL,
        delivered_at REAL,
        woken_at REAL,
        read_at REAL,
        settled_at REAL,
        PRIMARY KEY (event_id, agent_id)
    ) WITHOUT ROWID;
    CREATE INDEX copies_here ON copies (agent_id, event_id) WHERE here;
    CREATE INDEX copies_unread ON copies (agent_id, event_id) WHERE here AND status = 'delivered';
    CREATE INDEX copies_open ON copies (expires_at) WHERE expires_at IS NOT NULL;
    CREATE INDEX copies_under_way ON copies (delivery) WHERE delivery IS NOT NULL;

    CREATE TABLE mail_owner (device TEXT NOT NULL);

    -- Copies whose sender, on another device, has yet to be told of a change.
    CREATE TABLE unreported (
        event_id INTEGER NOT NULL,
        agent_id TEXT NOT NULL,
        PRIMARY KEY (event_id, agent_id)
    ) WITHOUT ROWID;
    """
]

# A copy with all that its message has, but the body.
_COPY = """
    copies.*, id, from_device, from_device_name, from_agent_id, from_name, from_team, from_role,
    to_team, subject, kind, reply_to, need_reply, urgent, wake, late, sent_at, lifetime_s,
    stored_at
"""
_UNREAD = """
    copies INDEXED BY copies_unread CROSS JOIN messages USING (event_id)
    WHERE agent_id = ? AND here AND status = 'delivered' AND expires_at > ?
"""
_CHANGE_OWNER = [
    """
    UPDATE copies SET device = :new, agent_id = id_of(:new, messages.to_team, name)
    FROM messages WHERE messages.event_id = copies.event_id AND here
    """,
    """
    UPDATE messages SET from_device = :new,
        from_agent_id = iif(from_agent_id IS NULL, NULL, id_of(:new, from_team, from_name))
    WHERE from_device = :old
    """,
    "DELETE FROM unreported",
]
_STAMPS = {"carried": "carried_at", "delivered": "delivered_at", "read": "read_at"}


class NewCopy(NamedTuple):
    agent_id: str
    name: str
    device: str
    here: bool
    status: Status
    wake_status: WakeStatus
    reason: str | None
    expires_at: float | None
    delivery: str | None = None


class Mailboxes:
    def __init__(self, store: Database) -> None:
        self._store = store
        store.migrate("mail", _SCHEMA)

    def belong_to(self, device: DeviceId) -> None:
        """A device that leaves its mesh gets a new id, and so do its agents. Their mail follows."""
        row = self._store.one("SELECT device FROM mail_owner")
        if row and row["device"] == device:
            return
        with self._store.transaction():
            self._store.execute("REPLACE INTO mail_owner (rowid, device) VALUES (1, ?)", (device,))
            if row is None:
                return
            self._store.connection.create_function("id_of", 3, id_of)
            for statement in _CHANGE_OWNER:
                self._store.execute(statement, {"old": row["device"], "new": device})

    def add(
        self,
        letter: Letter,
        *,
        device: str,
        device_name: str,
        sender_id: str | None,
        late: bool,
        copies: Iterable[NewCopy],
    ) -> int:
        """Store a message with its copies, and return its event id."""
        now = time.time()
        event_id = self._store.execute(
            "INSERT INTO messages VALUES (NULL,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)",
            (
                *(letter.id, device, device_name, sender_id),
                *(letter.from_name, letter.from_team, letter.from_role, letter.to_team),
                *(letter.subject, letter.kind, letter.reply_to),
                *(letter.need_reply, letter.urgent, letter.wake, late),
                *(letter.sent_at, letter.lifetime_s, now, letter.body),
            ),
        ).lastrowid
        assert event_id is not None
        for copy in copies:
            self._store.execute(
                "INSERT INTO copies VALUES (?,?,?,?,?,?,?,?,?,?,NULL,?,NULL,NULL,NULL)",
                (event_id, *copy, now if copy.here else None),
            )
        return event_id

    def move(self, copy: Row, status: Status, reason: str | None = None) -> bool:
        """Give a copy a new status, if that may follow the one it has."""
        if copy["status"] not in MAY_FOLLOW[status]:
            return False
        self._store.execute(
            f"""
            UPDATE copies SET status = ?, {_STAMPS.get(status, "settled_at")} = ?, reason = ?,
                expires_at = ?, delivery = ?, wake_status = ?
            WHERE event_id = ? AND agent_id = ?
            """,
            (
                status,
                time.time(),
                reason or (None if copy["status"] not in OPEN else copy["reason"]),
                copy["expires_at"] if status in OPEN else None,
                copy["delivery"] if status == "carried" else None,
                _wake_after(status, copy["wake_status"]),
                copy["event_id"],
                copy["agent_id"],
            ),
        )
        return True

    def set_wake(self, copy: Row, wake_status: WakeStatus, reason: str | None) -> None:
        self._store.execute(
            "UPDATE copies SET wake_status = ?, reason = ?, woken_at = ? "
            "WHERE event_id = ? AND agent_id = ?",
            (
                wake_status,
                reason,
                copy["woken_at"] or (time.time() if wake_status == "woken" else None),
                copy["event_id"],
                copy["agent_id"],
            ),
        )

    def set_delivery(self, copies: Iterable[Row], delivery: str) -> None:
        self._store.executemany(
            "UPDATE copies SET delivery = ? "
            "WHERE event_id = ? AND agent_id = ? AND status = 'queued'",
            [(delivery, copy["event_id"], copy["agent_id"]) for copy in copies],
        )

    def unread(self, agent_id: str, limit: int) -> list[Row]:
        """Oldest first."""
        return self._store.all(
            f"SELECT {_COPY} FROM {_UNREAD} ORDER BY event_id LIMIT ?",
            (agent_id, time.time(), limit),
        )

    def count_unread(self, agent_id: str, limit: int) -> int:
        return self._number(
            "SELECT count(*) FROM (SELECT 1 FROM copies INDEXED BY copies_unread "
            "WHERE agent_id = ? AND here AND status = 'delivered' LIMIT ?)",
            (agent_id, limit),
        )

    def since(self, agent_id: str, event_id: int, limit: int) -> list[Row]:
        """Read and unread alike, oldest first."""
        return self._store.all(
            f"""
            SELECT {_COPY} FROM copies INDEXED BY copies_here CROSS JOIN messages USING (event_id)
            WHERE agent_id = ? AND here AND event_id > ?
                AND (status IN ('read', 'acknowledged') OR expires_at > ?)
            ORDER BY event_id LIMIT ?
            """,
            (agent_id, event_id, time.time(), limit),
        )

    def last_event_id(self, agent_id: str) -> int:
        return self._number(
            "SELECT max(event_id) FROM copies INDEXED BY copies_here WHERE agent_id = ? AND here",
            (agent_id,),
        )

    def body(self, event_id: int) -> str:
        row = self._store.one("SELECT body FROM messages WHERE event_id = ?", (event_id,))
        return str(row["body"]) if row else ""

    def copies_of(self, message_id: str) -> list[Row]:
        """Two devices can choose one id, so callers must match the sender or the recipient."""
        return self._store.all(
            f"SELECT {_COPY} FROM messages CROSS JOIN copies USING (event_id) WHERE id = ?",
            (message_id,),
        )

    def sent_copy(self, message_id: str, agent_id: str, device: str) -> Row | None:
        """Our record of a copy on another device, which only that device may speak of."""
        return self._store.one(
            "SELECT copies.*, id, from_device, from_agent_id, from_name, from_team "
            "FROM messages CROSS JOIN copies USING (event_id) "
            "WHERE id = ? AND agent_id = ? AND device = ? AND NOT here",
            (message_id, agent_id, device),
        )

    def copy(self, event_id: int, agent_id: str) -> Row | None:
        return next(iter(self._copies("event_id = ? AND agent_id = ?", event_id, agent_id)), None)

    def under_way(self, delivery: str) -> list[Row]:
        return self._copies("delivery = ?", delivery)

    def overdue(self, now: float, limit: int) -> list[Row]:
        return self._copies("expires_at <= ? ORDER BY expires_at LIMIT ?", now, limit)

    def open_for(self, device: str) -> list[Row]:
        found = self._copies("expires_at > 0 AND device = ?", device)
        return sorted(found, key=lambda copy: copy["event_id"])

    def newest(self, before_event_id: int = 2**62) -> Iterator[Row]:
        """Every copy, newest first, fetched as far as it is read."""
        return self._store.execute(
            f"SELECT {_COPY} FROM copies CROSS JOIN messages USING (event_id) "
            "WHERE event_id < ? ORDER BY event_id DESC",
            (before_event_id,),
        )

    def mark_unreported(self, event_id: int, agent_id: str) -> None:
        self._store.execute("INSERT OR IGNORE INTO unreported VALUES (?, ?)", (event_id, agent_id))

    def take_unreported(self, limit: int) -> list[Row]:
        copies = self._store.all(
            f"""
            SELECT {_COPY} FROM unreported CROSS JOIN copies USING (event_id, agent_id)
            CROSS JOIN messages USING (event_id) ORDER BY unreported.event_id, agent_id LIMIT ?
            """,
            (limit,),
        )
        if copies:
            last = (copies[-1]["event_id"], copies[-1]["agent_id"])
            self._store.execute("DELETE FROM unreported WHERE (event_id, agent_id) <= (?, ?)", last)
        return copies

    def prune(self, stored_before: float, limit: int) -> int:
        """Delete the oldest messages, up to the first that is recent or unread. Says how many."""
        rows = self._store.all(
            """
            SELECT event_id, stored_at, EXISTS (
                SELECT 1 FROM copies WHERE event_id = messages.event_id AND expires_at IS NOT NULL
            ) AS open FROM messages ORDER BY event_id LIMIT ?
            """,
            (limit + 1,),
        )
        # The last row always stays, so that SQLite never hands out an event id again.
        kept = next(
            (n for n, row in enumerate(rows) if row["open"] or row["stored_at"] >= stored_before),
            len(rows) - 1,
        )
        if kept <= 0:
            return 0
        with self._store.transaction():
            for table in ("unreported", "copies", "messages"):
                self._store.execute(f"DELETE FROM {table} WHERE event_id < ?", (rows[kept][0],))
        return kept

    def _copies(self, condition: str, *values: object) -> list[Row]:
        return self._store.all(
            f"SELECT {_COPY} FROM copies CROSS JOIN messages USING (event_id) WHERE {condition}",
            values,
        )

    def _number(self, sql: str, values: tuple[object, ...]) -> int:
        row = self._store.one(sql, values)
        return int(row[0] or 0) if row else 0


def _wake_after(status: Status, wake_status: WakeStatus) -> WakeStatus:
    """A wake that was still to come is needless once the copy no longer waits to be read."""
    return "skipped" if wake_status == "pending" and status not in OPEN else wake_status
