"""Changing where copies stand, many in one statement, and noting which senders must be told."""

import time
from collections.abc import Iterable
from typing import NamedTuple

from pydantic_core import to_json

from mcp_node.mail.letters import MAY_FOLLOW, OPEN, Status, WakeStatus
from mesh.signals import Signal
from mesh.store import Database, Row

_ONE = "agent_id = ? AND event_id = ?"


class Which(NamedTuple):
    """Some copies, as a condition on their table."""

    condition: str
    values: tuple[object, ...]
    reported: bool = False
    """They may be this device's own, with senders elsewhere who must hear of a change."""

    def only(self, status: Status) -> "Which":
        return Which(f"{self.condition} AND +status = ?", (*self.values, status), self.reported)


def held_by(agent_id: str, event_ids: Iterable[int], *, reported: bool = True) -> Which:
    if len(listed := list(event_ids)) == 1:  # the usual case, for which SQLite builds no table
        return Which(_ONE, (agent_id, listed[0]), reported)
    condition = "agent_id = ? AND event_id IN (SELECT value FROM json_each(?))"
    return Which(condition, (agent_id, to_json(listed).decode()), reported)


def exactly(copy: Row) -> Which:
    return Which(_ONE, (copy["agent_id"], copy["event_id"]), copy["here"])


def under_way(deliveries: list[str]) -> Which:
    return Which("delivery IN (SELECT value FROM json_each(?))", (to_json(deliveries).decode(),))


def sent_to(device: str, agent_id: str, message_ids: list[str]) -> Which:
    """Our records of copies on another device, which only that device may speak of."""
    return Which(
        "device = ? AND NOT here AND agent_id = ? AND event_id IN "
        "(SELECT event_id FROM json_each(?) CROSS JOIN messages ON messages.id = value)",
        (device, agent_id, to_json(message_ids).decode()),
    )


def _assignments(status: Status) -> str:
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
    return ", ".join(changes)


# A `+` keeps SQLite from preferring an index on that column to the condition's own.
_MOVES = {
    status: f"UPDATE copies SET {_assignments(status)} "
    f"WHERE +status IN ({', '.join(map(repr, earlier))}) AND "
    for status, earlier in MAY_FOLLOW.items()
}


class Statuses:
    def __init__(self, store: Database, device: str) -> None:
        self._store = store
        self._device = device
        self.changed: Signal[[]] = Signal()
        self.report_due: Signal[[]] = Signal()

    def move(self, which: Which, status: Status, reason: str | None = None) -> bool:
        """Give the status to those copies whose own it may follow. Says whether there were any."""
        values = (time.time(), reason, *which.values)
        return self._change(_MOVES[status] + which.condition, values, which)

    def set_wake(self, which: Which, status: WakeStatus, reason: str | None) -> None:
        woken_at = time.time() if status == "woken" else None
        self._change(
            "UPDATE copies SET wake_status = ?1, reason = ?2, woken_at = coalesce(woken_at, ?3) "
            f"WHERE (wake_status, reason) IS NOT (?1, ?2) AND {which.condition}",
            (status, reason, woken_at, *which.values),
            which,
        )

    def tell_senders(self, which: Which) -> None:
        noted = self._store.execute(
            "INSERT OR IGNORE INTO unreported SELECT event_id, agent_id "
            "FROM copies CROSS JOIN messages USING (event_id) "
            f"WHERE from_device != ? AND {which.condition}",
            (self._device, *which.values),
        )
        if noted.rowcount:
            self.report_due.emit()

    def take_unreported(self, limit: int) -> list[Row]:
        copies = self._store.all(
            """
            SELECT event_id, id, from_device, agent_id, status, wake_status, reason
            FROM unreported CROSS JOIN copies USING (event_id, agent_id)
            CROSS JOIN messages USING (event_id) ORDER BY unreported.event_id, agent_id LIMIT ?
            """,
            (limit,),
        )
        if copies:
            last = (copies[-1]["event_id"], copies[-1]["agent_id"])
            self._store.execute("DELETE FROM unreported WHERE (event_id, agent_id) <= (?, ?)", last)
        return copies

    def _change(self, sql: str, values: tuple[object, ...], which: Which) -> bool:
        if not self._store.execute(sql, values).rowcount:
            return False
        if which.reported:
            self.tell_senders(which)
        self.changed.emit()
        return True
