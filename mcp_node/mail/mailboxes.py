"""Storing messages and finding them. No query slows down as the history grows."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from sqlite3 import Cursor

from msgspec import Struct
from msgspec.structs import astuple

from mcp_node.agents.model import agent_id as id_of
from mcp_node.mail.deadlines import Deadlines
from mcp_node.mail.ids import Ids
from mcp_node.mail.letters import Letter, Status, WakeStatus
from mcp_node.mail.schema import SCHEMA
from mcp_node.mail.statuses import Which, held_by, of_messages, under_way
from mesh.device import DeviceId
from mesh.store import Database, Row

# A copy with all that its message has, but the body.
_COPY = """
    copies.*, id, from_device, from_device_name, from_agent_id, from_name, from_team, from_role,
    to_team, subject, kind, reply_to, need_reply, urgent, wake, late, sent_at, lifetime_s,
    stored_at
"""
# A message as its recipient gets it, in the order in which `page_of` takes the columns.
_SHOWN = """
    event_id, id, from_device, from_device_name, from_agent_id, from_name, from_team, from_role,
    subject, kind, reply_to, need_reply, urgent, late, sent_at, body
"""
# What decides whether a message wakes its recipient.
_FROM_WHOM = "event_id, from_agent_id, from_device, from_name, urgent"
# The schema's index of an agent's mail has this expression.
_HELD = "agent_id = ? AND here AND iif(status = 'delivered', 2, read_at IS NOT NULL)"
_WITH_MESSAGES = "copies INDEXED BY copies_held CROSS JOIN messages USING (event_id)"
_UNREAD = f"{_WITH_MESSAGES} WHERE {_HELD} = 2 AND expires_at > ?"
_READ = f"{_WITH_MESSAGES} WHERE {_HELD} = 1"
_INBOX = f"SELECT {_SHOWN} FROM {_UNREAD} ORDER BY event_id LIMIT ?"
_INSERT = """
    INSERT INTO messages VALUES (
        coalesce((SELECT max(event_id) FROM messages) + 1, (SELECT first_event_id FROM mail_owner)),
        ?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?
    )
"""
_CHANGE_OWNER = [
    "UPDATE mail_owner SET device = :new",
    """
    UPDATE copies SET device = :new, agent_id = id_of(:new, messages.to_team, name)
    FROM messages WHERE messages.event_id = copies.event_id AND here
    """,
    """
    UPDATE messages SET from_device = :new,
        from_agent_id = iif(from_agent_id IS NULL, NULL, id_of(:new, from_team, from_name))
    WHERE from_device = :old
    """,
    "UPDATE copies SET flagged = 0 WHERE flagged",
]


class NewCopy(Struct, frozen=True):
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
        self._deadlines = Deadlines(store)
        self.ids = Ids(store)
        store.migrate("mail", SCHEMA)

    def belong_to(self, device: DeviceId, *, used_before: bool = False) -> None:
        """A device that leaves its mesh gets a new id, and so do its agents. Their mail follows.

        A new database in a home that was `used_before` replaces a lost one, whose event ids readers
        may still hold. So its own begin above any of those, at the time in milliseconds.
        """
        with self._store.transaction():
            row = self._store.one("SELECT device FROM mail_owner")
            if row is None:
                first = time.time_ns() // 1_000_000 if used_before else 1
                self._store.execute("INSERT INTO mail_owner VALUES (?, ?)", (device, first))
            elif row["device"] != device:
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
            _INSERT,
            (
                letter.id, device, device_name, sender_id,
                letter.from_name, letter.from_team, letter.from_role, letter.to_team,
                letter.subject, letter.kind, letter.reply_to,
                letter.need_reply, letter.urgent, letter.wake, late,
                letter.sent_at, letter.lifetime_s, now, letter.body,
            ),
        ).lastrowid  # fmt: skip
        assert event_id is not None
        self.ids.note(letter.id, event_id)
        for copy in copies:
            self._store.execute(
                "INSERT INTO copies VALUES (?,?,?,?,?,?,?,?,?,?,NULL,?,NULL,NULL,NULL,0)",
                (event_id, *astuple(copy), now if copy.here else None),
            )
            if copy.expires_at is not None:
                self._deadlines.note(event_id, copy.expires_at)
        return event_id

    def set_delivery(self, copies: Iterable[Row], delivery: str) -> None:
        self._store.executemany(
            "UPDATE copies SET delivery = ? "
            "WHERE event_id = ? AND agent_id = ? AND status = 'queued'",
            [(delivery, copy["event_id"], copy["agent_id"]) for copy in copies],
        )

    def unread(self, agent_id: str, limit: int) -> list[Row]:
        """Oldest first."""
        return self._store.all(
            f"SELECT {_FROM_WHOM}, wake_status FROM {_UNREAD} ORDER BY event_id LIMIT ?",
            (agent_id, time.time(), limit),
        )

    def count_unread(self, agent_id: str, limit: int) -> int:
        return self._number(
            "SELECT count(*) FROM "
            f"(SELECT 1 FROM copies INDEXED BY copies_held WHERE {_HELD} = 2 LIMIT ?)",
            (agent_id, limit),
        )

    def inbox(self, agent_id: str, since: int | None, limit: int) -> Cursor:
        """Unread mail, or all mail after an event. Oldest first, fetched as it is read."""
        if since is None:
            return self._store.rows(_INBOX, (agent_id, time.time(), limit))
        return self._store.rows(
            f"SELECT {_SHOWN} FROM {_UNREAD} AND event_id > ? UNION ALL "
            f"SELECT {_SHOWN} FROM {_READ} AND event_id > ? ORDER BY event_id LIMIT ?",
            (agent_id, time.time(), since, agent_id, since, limit),
        )

    def shown(self, event_id: int) -> Cursor:
        return self._store.rows(f"SELECT {_SHOWN} FROM messages WHERE event_id = ?", (event_id,))

    def last_read(self, agent_id: str) -> int:
        """The highest event id among the mail that it has read."""
        return self._number(
            f"SELECT event_id FROM {_READ} ORDER BY event_id DESC LIMIT 1", (agent_id,)
        )

    def body(self, event_id: int) -> str:
        row = self._store.one("SELECT body FROM messages WHERE event_id = ?", (event_id,))
        return str(row["body"]) if row else ""

    def copies_of(self, message_id: str) -> list[Row]:
        """Two devices can choose one id, so callers must match the sender or the recipient."""
        return self.find(of_messages(self.ids.events_of(message_id)))

    def has(self, message_id: str, device: str) -> bool:
        sql = "SELECT 1 FROM messages WHERE event_id = ? AND from_device = ?"
        event_ids = self.ids.events_of(message_id)
        return bool(event_ids) and any(self._store.one(sql, (each, device)) for each in event_ids)

    def in_letters(self, tags: Mapping[str, str]) -> Which:
        """The copies that some letters carry, given the letters' tags by their ids in the mesh."""
        event_ids = self.ids.events_of_all(tags.values())
        sql = "SELECT event_id FROM untagged WHERE delivery = ?"
        for delivery, tag in tags.items():
            if not tag:
                event_ids += [row[0] for row in self._store.all(sql, (delivery,))]
        return under_way(tags, event_ids)

    def find(self, which: Which) -> list[Row]:
        return self._copies(which.condition, *which.values)

    def unread_among(self, agent_id: str, event_ids: Sequence[int]) -> list[Row]:
        """Oldest first."""
        which = held_by(agent_id, event_ids)
        return self._store.all(
            f"SELECT {_FROM_WHOM} FROM copies CROSS JOIN messages USING (event_id) "
            f"WHERE {which.condition} AND +status = 'delivered' ORDER BY event_id",
            which.values,
        )

    def overdue(self, now: float, limit: int) -> list[Row]:
        """Some of the copies that have expired. None, only if there are none."""
        for which in self._deadlines.passed(now):
            if copies := self._copies(f"{which.condition} LIMIT ?", *which.values, limit):
                return copies
        return []

    def open_for(self, device: str) -> list[Row]:
        """Reads every copy. It is for when a device is removed, or has lost its mail."""
        return self._copies("expires_at NOT NULL AND device = ? ORDER BY event_id", device)

    def newest(self, before_event_id: int = 2**62) -> Iterator[Row]:
        """Every copy, newest first, fetched as far as it is read."""
        return self._store.rows(
            f"SELECT {_COPY} FROM copies CROSS JOIN messages USING (event_id) "
            "WHERE event_id < ? ORDER BY event_id DESC",
            (before_event_id,),
        )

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
            self.ids.drop_before(rows[kept][0])
            for table in ("untagged", "copies", "messages"):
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
