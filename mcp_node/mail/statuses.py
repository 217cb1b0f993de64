"""Changing where copies stand, many in one statement, and noting which senders must be told."""

import time
from collections.abc import Iterable, Sequence
from functools import cache

from msgspec import Struct, json

from mcp_node.mail.letters import MAY_FOLLOW, OPEN, Status, WakeStatus
from mcp_node.mail.unreported import Unreported
from mesh.signals import Signal
from mesh.store import Database, Row

_ONE = "agent_id = ? AND event_id = ?"
_LISTED = "IN (SELECT value FROM json_each(?))"
_FLAG = "flagged = (SELECT from_device != ? FROM messages WHERE event_id = copies.event_id)"


class Which(Struct, frozen=True):
    """Some copies, as a condition on their table."""

    condition: str
    values: tuple[object, ...]
    reported: Sequence[int] = ()
    """Their event ids, if they are here and may have senders elsewhere who must hear of changes."""

    def only(self, status: Status) -> "Which":
        return Which(f"{self.condition} AND +status = ?", (*self.values, status), self.reported)


def of_messages(event_ids: Iterable[int]) -> Which:
    return Which(f"event_id {_LISTED}", (listed(event_ids),))


def held_by(agent_id: str, event_ids: Sequence[int], *, reported: bool = True) -> Which:
    marked = event_ids if reported else ()
    if len(event_ids) == 1:  # the usual case, for which SQLite builds no table
        return Which(_ONE, (agent_id, event_ids[0]), marked)
    return Which(f"agent_id = ? AND event_id {_LISTED}", (agent_id, listed(event_ids)), marked)


def exactly(copy: Row) -> Which:
    return held_by(copy["agent_id"], [copy["event_id"]], reported=copy["here"])


def under_way(deliveries: Iterable[str], event_ids: Iterable[int]) -> Which:
    values = (listed(deliveries), listed(event_ids))
    return Which(f"delivery {_LISTED} AND event_id {_LISTED}", values)


def sent_to(device: str, agent_id: str, event_ids: Iterable[int]) -> Which:
    """Our records of copies on another device, which only that device may speak of."""
    condition = f"device = ? AND NOT here AND agent_id = ? AND event_id {_LISTED}"
    return Which(condition, (device, agent_id, listed(event_ids)))


def listed(values: Iterable[object]) -> str:
    """The parameter of `json_each`."""
    return json.encode(list(values)).decode()


def _move_to(status: Status) -> tuple[str, str]:
    stamp = f"{status}_at" if status in ("carried", "delivered", "read") else "settled_at"
    changes = [
        f"status = '{status}', {stamp} = ?",
        # A reason that explained a wake stays. One that explained an end goes with that end.
        "reason = coalesce(?, iif(expires_at IS NULL AND read_at IS NULL, NULL, reason))",
    ]
    if status != "carried":
        changes.append("delivery = NULL")
    if status not in OPEN:
        changes.append("expires_at = NULL")
        changes.append("wake_status = iif(wake_status = 'pending', 'skipped', wake_status)")
    # A `+` keeps SQLite from preferring an index on that column to the condition's own.
    return ", ".join(changes), f"+status IN ({', '.join(map(repr, MAY_FOLLOW[status]))})"


# Each change is its assignments, and the condition under which it is one.
_MOVES = {status: _move_to(status) for status in MAY_FOLLOW}
_SET_WAKE = (
    "wake_status = ?1, reason = ?2, woken_at = coalesce(woken_at, ?3)",
    "(wake_status, reason) IS NOT (?1, ?2)",
)
_NOTHING = ("status = status", "true")


@cache
def _update(change: tuple[str, str], condition: str, flags: bool) -> str:
    assignments = f"{change[0]}, {_FLAG}" if flags else change[0]
    return f"UPDATE copies SET {assignments} WHERE {change[1]} AND {condition}"


class Statuses:
    def __init__(self, store: Database, device: str) -> None:
        self._store = store
        self._device = device
        self.unreported = Unreported(store)
        self.changed: Signal[[]] = Signal()
        self.report_due: Signal[[]] = Signal()

    def move(self, which: Which, status: Status, reason: str | None = None) -> bool:
        """Give the status to those copies whose own it may follow. Says whether there were any."""
        return self._change(which, _MOVES[status], time.time(), reason)

    def set_wake(self, which: Which, status: WakeStatus, reason: str | None) -> None:
        self._change(which, _SET_WAKE, status, reason, time.time() if status == "woken" else None)

    def tell_senders(self, which: Which) -> None:
        self._change(which, _NOTHING)

    def _change(self, which: Which, change: tuple[str, str], *values: object) -> bool:
        if flags := bool(which.reported):
            values += (self._device,)
        sql = _update(change, which.condition, flags)
        if not self._store.execute(sql, values + which.values).rowcount:
            return False
        if flags:
            self.unreported.note(which.reported)
            self.report_due.emit()
        self.changed.emit()
        return True
