"""How events get from one device's board to the others': as gossip records.

Records never expire, so a task outlasts any absence of the device that made it. To stay within its
quota, a device instead reuses its oldest record that the board no longer needs.
"""

import logging
from collections.abc import Callable, Sequence

from pydantic import ValidationError

from mcp_node.work import limits
from mcp_node.work.board import LOCAL, SHARED_SLOT, Board, read_event
from mcp_node.work.events import Body, Closed, Event, Party, Record, Statement, new_id
from mesh.device import Device, DeviceId, Published
from mesh.errors import MeshError
from mesh.names import fold

logger = logging.getLogger(__name__)

NODE = "teammesh"
"""The name under which a device acts by itself, as when a lease runs out."""


class Journal:
    def __init__(self, device: Device, board: Board, clock: Callable[[], float]) -> None:
        self._device = device
        self._store = device.store
        self._board = board
        self._clock = clock
        self.node = Party(device.id, NODE)
        device.watch(SHARED_SLOT, self._receive)

    def write(self, team: str, by: Party, *bodies: Body) -> None:
        """Add events, which other devices get together or not at all."""
        now = self._clock()
        events = [Event(id=new_id("e"), team=team, by=by, at=now, body=body) for body in bodies]
        if any(event.is_too_large for event in events):
            raise MeshError(
                "too_large",
                f"The board takes at most {limits.MAX_EVENT_CHARACTERS} characters at a time. "
                "Put the detail in a file or a message, and refer to it.",
            )
        self._append(self._board.key(team), events)

    def address(self, party: Party) -> str:
        if party.device == self._device.id:
            return f"{party.name}:{self._device.name}"
        member = self._device.member(party.device)
        return f"{party.name}:{member.name if member else '?'}"

    def follow_sharing(self, team: str) -> None:
        """Move this device's part of a team's board to where the team now is: here, or the mesh."""
        shared, local = fold(team), LOCAL + fold(team)
        source, target = (local, shared) if self._board.key(team) == shared else (shared, local)
        with self._store.transaction():
            rows = self._store.all(
                "SELECT slot, needed, event FROM work_events"
                " WHERE team = ? AND author = ? AND slot NOTNULL",
                (source, self._device.id),
            )
            # What we keep for the mesh on behalf of an ex-member stays with the mesh.
            slots = {
                row["slot"]
                for row in rows
                if source == local or not read_event(row["event"]).restated
            }
            needed = {row["slot"] for row in rows if row["needed"]}
            for slot in slots:
                events = self._events_in(slot)
                self._put(slot, [])
                self._store.executemany(
                    "UPDATE work_events SET team = ? WHERE author = ? AND id = ?",
                    [(target, self._device.id, event.id) for event in events],
                )
                if slot in needed:
                    self._put(self._free_slot(target), events)

    def prune(self) -> None:
        """Forget old history. Whatever a record still carries is kept."""
        self._store.execute(
            "DELETE FROM work_events WHERE heard_at < ? AND NOT needed"
            " AND (slot IS NULL OR slot GLOB 'local:*' AND NOT EXISTS ("
            "  SELECT 1 FROM work_events AS other"
            "  WHERE other.author = work_events.author AND other.slot = work_events.slot"
            "  AND other.heard_at >= ?1))",
            (self._clock() - limits.HISTORY_S,),
        )

    def _append(self, board: str, events: Sequence[Event]) -> None:
        """News of a subject joins our statement of it, so that the two travel together."""
        first = events[0].body
        with self._store.transaction():
            slot = self._own_statement(board, first.id) if first.kind != "progress" else None
            kept = self._events_in(slot) if slot else []
            if isinstance(first, Statement):
                kept = [event for event in kept if event.body.id != first.id]
            self._put(slot or self._free_slot(board), [*kept, *events])

    def _put(self, slot: str, events: Sequence[Event]) -> None:
        if slot.startswith(LOCAL):
            self._carry(self._device.id, slot, events)
        else:
            record = Record(events=tuple(events))
            self._device.publish(slot, record.model_dump_json().encode() if events else None)

    def _receive(self, record: Published) -> None:
        if self._device.member(record.author) is None:
            self._dismiss(record.author)
            return
        events = _read(record)
        self._carry(record.author, record.slot, events)
        for event in events:
            if isinstance(event.body, Closed) and record.author != self._device.id:
                self._echo(event)

    def _carry(self, author: str, slot: str, events: Sequence[Event]) -> None:
        signed = [(event, self.address(event.by)) for event in events]
        self._board.carry(author, slot, signed, self._clock())

    def _echo(self, closing: Event) -> None:
        """Copy a closing beside our own statement, so that its author can let go of it."""
        slot = self._own_statement(fold(closing.team), closing.body.id)
        if slot is None:
            return
        events = self._events_in(slot)
        if not any(isinstance(e.body, Closed) and e.body.id == closing.body.id for e in events):
            self._put(slot, [*events, _restated(closing)])

    def _dismiss(self, device: DeviceId) -> None:
        """Nothing that an ex-member said counts, unless its heir says it again."""
        with self._store.transaction():
            rows = self._store.all(
                "SELECT * FROM work_events WHERE author = ? AND slot NOTNULL", (device,)
            )
            if not rows:
                return
            voided = self._store.all(
                "UPDATE work_events SET void = 1, needed = 0, slot = NULL WHERE author = ?"
                " RETURNING team, subject",
                (device,),
            )
            if self._inherits(device):
                for row in rows:
                    if row["needed"] and row["kind"] in ("task", "closed", "progress"):
                        self._put(
                            self._free_slot(row["team"]), [_restated(read_event(row["event"]))]
                        )
            self._board.refold(sorted({(row["team"], row["subject"]) for row in voided}))

    def _inherits(self, device: DeviceId) -> bool:
        """Whether it is for us to keep an ex-member's tasks.

        Of a revoked device, only the revoker's view counts: others may have heard from the thief.
        """
        roster, me = self._device.membership.roster, self._device.membership.me
        if roster is None or me is None:
            return False
        for key in roster.former_members():
            admission, ended = roster.admission(key), roster.exit(key)
            first_key = (*admission.former_keys, key)[0] if admission else key
            if ended and ended.reason != "replaced" and first_key.text == device:
                issuer = ended.statement.issuer
                by_phrase = issuer == roster.mesh and me.admin
                return ended.reason == "left" or issuer.text == me.key or by_phrase
        return False

    def _own_statement(self, board: str, subject: str) -> str | None:
        row = self._store.one(
            "SELECT slot FROM work_events INDEXED BY work_events_by_subject WHERE subject = ?"
            " AND kind NOT IN ('closed', 'progress') AND team = ? AND author = ? AND slot NOTNULL",
            (subject, board, self._device.id),
        )
        return row["slot"] if row else None

    def _events_in(self, slot: str) -> list[Event]:
        rows = self._store.all(
            "SELECT event FROM work_events WHERE author = ? AND slot = ? ORDER BY seq",
            (self._device.id, slot),
        )
        return [read_event(row["event"]) for row in rows]

    def _free_slot(self, board: str) -> str:
        if board.startswith(LOCAL):
            return LOCAL + new_id("r")
        spare = self._store.one(
            "SELECT slot FROM work_events AS old INDEXED BY work_events_spare"
            " WHERE author = :me AND slot GLOB 'work/*' AND NOT needed"
            " AND seq <= (SELECT max(seq) FROM work_events) - :carried"
            " AND NOT EXISTS (SELECT 1 FROM work_events WHERE author = :me AND slot = old.slot"
            "  AND (needed OR seq > (SELECT max(seq) FROM work_events) - :carried))"
            " LIMIT 1",
            {"me": self._device.id, "carried": limits.CARRIED_EVENTS},
        )
        # A random name cannot overwrite a record that the mesh has yet to give back to us.
        return spare["slot"] if spare else SHARED_SLOT + new_id("r")


def _restated(event: Event) -> Event:
    return event.model_copy(update={"restated": True})


def _read(record: Published) -> list[Event]:
    if record.value is None:
        return []
    try:
        events = Record.model_validate_json(record.value).events
    except (ValidationError, MeshError):
        logger.warning("ignored a malformed board record of %s", record.author)
        return []
    if len(record.value) > limits.MAX_EVENT_CHARACTERS and any(e.is_too_large for e in events):
        return []
    return [event for event in events if event.may_come_from(record.author)]
