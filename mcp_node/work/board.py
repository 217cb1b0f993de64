"""The board: a fold over events, kept in SQL.

`work_events` has every event that this device has heard. `work_open` has each subject that is open,
and is recomputed from that subject's events whenever they change, so the order of arrival does not
matter and finished work costs a reader nothing.

An event is *carried* while some record of its author still holds it. A subject is open if a carried
event states it and none has closed it. An author reuses a record only when the fold no longer
*needs* its events, so a device that missed the closing still sees the statement disappear.

A team that is local to this device has a board of its own, apart from whatever other devices
publish under the same name.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Generic, NamedTuple, TypeVar

from mcp_node.work.events import Closed, Event, Hold, Progress, Statement, Subject
from mesh.device import DeviceId
from mesh.names import fold
from mesh.signals import Signal
from mesh.store import Database, Row

S = TypeVar("S", bound=Subject, covariant=True)

SHARED_SLOT = "work/"
LOCAL = "local:"
"""Starts the slots that are never published, and the key of the board that they belong to."""

_SCHEMA = [
    """
    CREATE TABLE work_events (
        seq INTEGER PRIMARY KEY,
        author TEXT NOT NULL,
        id TEXT NOT NULL,
        team TEXT NOT NULL,
        subject TEXT NOT NULL,
        kind TEXT NOT NULL,
        event TEXT NOT NULL,
        actor TEXT NOT NULL,               -- the address then, which outlasts a revocation
        at REAL NOT NULL,
        heard_at REAL NOT NULL,
        slot TEXT,                         -- NULL once it is not carried
        needed INTEGER NOT NULL DEFAULT 0,
        void INTEGER NOT NULL DEFAULT 0,   -- its author is no longer a member
        UNIQUE (author, id)
    );
    CREATE INDEX work_events_by_subject ON work_events (subject, kind, at);
    CREATE INDEX work_events_by_team ON work_events (team);
    CREATE INDEX work_events_by_slot ON work_events (author, slot) WHERE slot IS NOT NULL;
    CREATE INDEX work_events_spare ON work_events (author) WHERE slot GLOB 'work/*' AND NOT needed;
    CREATE INDEX work_events_finished ON work_events (team)
        WHERE kind = 'closed' AND subject GLOB 't-*';
    CREATE TABLE work_open (
        team TEXT NOT NULL,
        subject TEXT NOT NULL,
        kind TEXT NOT NULL,
        event TEXT NOT NULL,
        heard_at REAL NOT NULL,
        UNIQUE (team, subject)
    );
    CREATE INDEX work_open_by_kind ON work_open (kind, team);
    """
]


@dataclass(frozen=True)
class Entry(Generic[S]):
    """An open subject."""

    body: S
    event: Event
    heard_at: float

    @property
    def team(self) -> str:
        return fold(self.event.team)


class Heard(NamedTuple):
    event: Event
    actor: str
    """The address that its actor had then."""
    signer: str
    """The device whose signature it came under. Only a restatement's is not its actor's."""


@lru_cache(maxsize=4096)
def read_event(text: str) -> Event:
    return Event.model_validate_json(text)


class Board:
    def __init__(self, store: Database, is_shared: Callable[[str], bool]) -> None:
        self._store = store
        self._is_shared = is_shared
        store.migrate("work", _SCHEMA)
        self.opened: Signal[[Entry[Subject]]] = Signal()
        """A subject is new, or stated anew. Like the others, it is emitted in the transaction."""
        self.closed: Signal[[Entry[Subject], Event | None]] = Signal()
        """With the event that closed it, unless its statement just disappeared."""
        self.displaced: Signal[[Entry[Hold], DeviceId]] = Signal()
        """A device that is not its holder's has stated something else under a hold's id."""
        self.heard: Signal[[Event]] = Signal()
        """An event that no device had told us of."""

    def key(self, team: str) -> str:
        """Which board this device's agents in `team` work on."""
        return fold(team) if self._is_shared(team) else LOCAL + fold(team)

    def teams(self) -> list[str]:
        keys = [row[0] for row in self._store.all("SELECT DISTINCT team FROM work_events")]
        return [key.removeprefix(LOCAL) for key in keys if self._in_use(key)]

    def history(self, team: str | None, count: int) -> list[Heard]:
        """The events that were heard last, each once, and in its actor's own words if we can."""
        found: dict[tuple[str, str], Heard] = {}
        for name in [team] if team else self.teams():
            for row in self._store.all(
                "SELECT * FROM work_events WHERE team = ? ORDER BY seq DESC LIMIT ?",
                (self.key(name), 2 * count),  # up to half are restatements
            ):
                event = read_event(row["event"])
                key = event.by.device, event.id
                if key not in found or found[key].event.restated:
                    found[key] = Heard(event, row["actor"], row["author"])
        return list(found.values())

    def open(self, kind: type[S], team: str | None = None) -> list[Entry[S]]:
        """The open subjects of one kind, of one team or of all."""
        query = "SELECT team, event, heard_at FROM work_open WHERE kind = ?"
        name = _name(kind)
        if team is None:
            rows = [row for row in self._store.all(query, (name,)) if self._in_use(row["team"])]
        else:
            rows = self._store.all(query + " AND team = ?", (name, self.key(team)))
        return [entry for row in rows if (entry := _entry(row, kind))]

    def count(self, kind: type[Subject], team: str) -> int:
        query = "SELECT count(*) FROM work_open WHERE kind = ? AND team = ?"
        return int(self._store.all(query, (_name(kind), self.key(team)))[0][0])

    def get(self, kind: type[S], team: str, subject: str) -> Entry[S] | None:
        row = self._open_row(self.key(team), subject)
        return _entry(row, kind) if row else None

    def knows(self, team: str, subject: str) -> bool:
        """Whether any device has stated or closed it."""
        return bool(self._rows(self.key(team), subject, "kind != 'progress' LIMIT 1"))

    def closing(self, team: str, subject: str) -> Event | None:
        rows = self._rows(self.key(team), subject, "kind = 'closed' ORDER BY at, id")
        return read_event(rows[0]["event"]) if rows else None

    def progress(self, team: str, subject: str) -> Event | None:
        """The latest report on a subject."""
        rows = self._latest_progress(self.key(team), subject)
        return read_event(rows[0]["event"]) if rows else None

    def finished_tasks(self, team: str, count: int) -> list[Event]:
        """The closings of the tasks that were finished last, newest first."""
        rows = self._store.all(
            "SELECT subject, event FROM work_events INDEXED BY work_events_finished"
            " WHERE team = ? AND kind = 'closed' AND subject GLOB 't-*' AND NOT void"
            " ORDER BY seq DESC LIMIT ?",
            (self.key(team), 2 * count),  # the task's creator restates each
        )
        texts = {row["subject"]: row["event"] for row in rows}
        return [read_event(text) for text in list(texts.values())[:count]]

    def carry(
        self, author: str, slot: str, events: Sequence[tuple[Event, str]], now: float
    ) -> None:
        """Note that a record now holds just these events, each with its actor's address."""
        before = self._store.all(
            "UPDATE work_events SET slot = NULL, needed = 0 WHERE author = ? AND slot = ?"
            " RETURNING team, subject",
            (author, slot),
        )
        news = [event for event, actor in events if self._keep(author, slot, event, actor, now)]
        subjects = {(row["team"], row["subject"]) for row in before}
        subjects |= {(_key(slot, event), event.body.id) for event, _ in events}
        self.refold(sorted(subjects))
        for event in news:
            if not event.restated and self._in_use(_key(slot, event)):
                self.heard.emit(event)

    def refold(self, subjects: Iterable[tuple[str, str]]) -> None:
        # Listeners look at the board, so it is made whole before any of them is called.
        changes = [(self._refold(team, subject), team, subject) for team, subject in subjects]
        for (before, after), team, subject in changes:
            if not self._in_use(team):
                continue
            if after and (before is None or before["event"] != after["event"]):
                self.opened.emit(_any_entry(after))
                hold = _entry(before, Hold) if before else None
                if hold and hold.body.holder.device != after["author"]:
                    self.displaced.emit(hold, after["author"])
            elif before and not after:
                self.closed.emit(
                    _any_entry(before), self.closing(team.removeprefix(LOCAL), subject)
                )

    def _in_use(self, key: str) -> bool:
        return self.key(key.removeprefix(LOCAL)) == key

    def _keep(self, author: str, slot: str, event: Event, actor: str, now: float) -> bool:
        """Whether the event is new. An event is written once: a later text for it is ignored."""
        known = self._store.execute(
            "UPDATE work_events SET slot = ?, void = 0 WHERE author = ? AND id = ?",
            (slot, author, event.id),
        ).rowcount
        if not known:
            body, text = event.body, event.model_dump_json()
            team = _key(slot, event)
            self._store.execute(
                "INSERT INTO work_events (author, id, team, subject, kind, event, actor, at,"
                " heard_at, slot) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (author, event.id, team, body.id, body.kind, text, actor, event.at, now, slot),
            )
        return not known

    def _refold(self, team: str, subject: str) -> tuple[Row | None, Row | None]:
        rows = self._rows(team, subject, "kind != 'progress' AND (slot NOTNULL OR kind = 'closed')")
        closings = [row for row in rows if row["kind"] == "closed"]
        settled = {(row["author"], row["slot"]) for row in closings}
        statements = [
            row
            for row in rows
            if row["kind"] != "closed" and (row["author"], row["slot"]) not in settled
        ]
        current = max(statements, key=_precedence) if statements and not closings else None

        # A closing is needed for as long as some record would tell a newcomer otherwise.
        needed = closings if statements else []
        if current:
            newest = _precedence(current)
            needed = [row for row in statements if _precedence(row) == newest]
            needed += self._latest_progress(team, subject)
        self._store.execute(
            "UPDATE work_events INDEXED BY work_events_by_subject SET needed = 0"
            " WHERE subject = ? AND team = ? AND needed",
            (subject, team),
        )
        for row in needed:
            self._store.execute("UPDATE work_events SET needed = 1 WHERE seq = ?", (row["seq"],))

        before = self._open_row(team, subject)
        if current:
            self._store.execute(
                "REPLACE INTO work_open VALUES (?, ?, ?, ?, ?)",
                (team, subject, current["kind"], current["event"], current["heard_at"]),
            )
        elif before:
            self._store.execute(
                "DELETE FROM work_open WHERE team = ? AND subject = ?", (team, subject)
            )
        return before, current

    def _open_row(self, team: str, subject: str) -> Row | None:
        return self._store.one(
            "SELECT event, heard_at FROM work_open WHERE team = ? AND subject = ?", (team, subject)
        )

    def _latest_progress(self, team: str, subject: str) -> list[Row]:
        return self._rows(team, subject, "kind = 'progress' ORDER BY at DESC LIMIT 1")

    def _rows(self, team: str, subject: str, condition: str) -> list[Row]:
        return self._store.all(
            "SELECT * FROM work_events INDEXED BY work_events_by_subject"
            f" WHERE subject = ? AND team = ? AND NOT void AND {condition}",
            (subject, team),
        )


def _key(slot: str, event: Event) -> str:
    return (LOCAL if slot.startswith(LOCAL) else "") + fold(event.team)


def _name(kind: type[Statement]) -> str:
    return kind.__name__.lower()


def _precedence(row: Row) -> tuple[int, str]:
    event = read_event(row["event"])
    assert isinstance(event.body, Statement)
    return event.body.revision, event.id


def _entry(row: Row, kind: type[S]) -> Entry[S] | None:
    event = read_event(row["event"])
    return Entry(event.body, event, row["heard_at"]) if isinstance(event.body, kind) else None


def _any_entry(row: Row) -> Entry[Subject]:
    event = read_event(row["event"])
    assert not isinstance(event.body, Closed | Progress)
    return Entry(event.body, event, row["heard_at"])
