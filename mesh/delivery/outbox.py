"""Messages from when they are accepted until they are confirmed, refused or expired."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Literal

from mesh import limits
from mesh.codec import decode
from mesh.delivery.courier import Courier
from mesh.delivery.formats import Receipt
from mesh.delivery.profiles import Profiles
from mesh.delivery.queue import Pending, Queue
from mesh.errors import MeshError, PeerError
from mesh.gossip.calendar import SKEW, Calendar
from mesh.gossip.fields import NEVER, micros
from mesh.gossip.frames import Holding
from mesh.gossip.local import Local, check_size
from mesh.gossip.neighbours import Neighbour
from mesh.gossip.records import Kind, Verified
from mesh.gossip.replica import Replica
from mesh.roster import DeviceId

Progress = Literal["carried", "delivered", "expired", "failed"]
ProgressHandler = Callable[[dict[str, str], Progress, str | None], object]
"""Given some messages as their tags by their ids, what became of them, and perhaps why."""

_SCHEMA = [
    """
    CREATE TABLE outbox (
        row INTEGER PRIMARY KEY,
        recipient TEXT NOT NULL,
        id TEXT NOT NULL,
        topic TEXT NOT NULL,
        lane TEXT NOT NULL,
        expires INTEGER NOT NULL,
        gossiped_for BLOB,
        carried INTEGER NOT NULL DEFAULT 0,
        payload BLOB NOT NULL
    );
    -- Messages that were given up on, which a late receipt can still correct.
    CREATE TABLE lapsed (
        id TEXT PRIMARY KEY, recipient TEXT NOT NULL, topic TEXT NOT NULL, keep INTEGER NOT NULL
    ) WITHOUT ROWID;
    CREATE INDEX lapsed_by_keep ON lapsed (keep);
    """,
    """
    ALTER TABLE outbox ADD COLUMN tag TEXT NOT NULL DEFAULT '';
    ALTER TABLE lapsed ADD COLUMN tag TEXT NOT NULL DEFAULT '';
    """,
]
_SEQUENCE_DIGITS = 14
# Looking for expired messages reads every queue, so it is not done for each in turn.
_EXPIRY_GRAIN_S = 0.25


class Outbox:
    def __init__(
        self,
        local: Local,
        calendar: Calendar,
        replica: Replica,
        profiles: Profiles,
        courier: Courier,
    ) -> None:
        self._local = local
        self._storage = local.storage
        self._calendar = calendar
        self._replica = replica
        self._profiles = profiles
        self._courier = courier
        self._storage.migrate("outbox", _SCHEMA)
        self._sequence: int = local.recall("sequence", 0)
        self._reaper = local.alarm(self._expire)
        self.handlers: dict[str, ProgressHandler] = {}
        for recipient, *fields in self._storage.all(
            "SELECT recipient, id, row, topic, lane, tag, length(payload), expires, gossiped_for,"
            " carried FROM outbox ORDER BY row"
        ):
            pending = Pending(*fields)
            courier.queue(recipient).add(pending)
            self._sequence = max(self._sequence, int(pending.id[:_SEQUENCE_DIGITS], 16))
        replica.arrived[Kind.RECEIPT].connect(self._take_gossiped_receipt)

    def start(self) -> None:
        self._reaper.ring()

    def send(
        self,
        to: DeviceId,
        topic: str,
        payload: bytes,
        *,
        ttl_s: float,
        lane: str = "",
        tag: str = "",
    ) -> str:
        check_size(payload, topic, lane)
        queue = self._queue_for(to)
        now = self._local.now()
        self._sequence = max(self._sequence + 1, now)
        identifier = f"{self._sequence:0{_SEQUENCE_DIGITS}x}{self._local.random.randbytes(9).hex()}"
        ttl_s = min(max(ttl_s, 0), limits.MAX_TTL_S)
        # By the clock itself: after days switched off, the calendar lags until a peer is met.
        expires = now + micros(ttl_s)
        row = self._storage.execute(
            "INSERT INTO outbox (recipient, id, topic, lane, tag, expires, payload)"
            " VALUES (?, ?, ?, ?, ?, ?, ?)",
            (to, identifier, topic, lane, tag, expires, payload),
        ).lastrowid
        pending = Pending(identifier, row, topic, lane, tag, len(payload), expires)
        queue.add(pending)
        self._storage.on_rollback(lambda: queue.remove(pending))
        self._courier.dispatch(queue, pending, payload)
        if ttl_s < limits.SWEEP_S:
            self._reaper.within(ttl_s)
        return identifier

    def _queue_for(self, device: DeviceId) -> Queue:
        member = self._local.roster.member(device)
        if member is None or device == self._local.id:
            raise MeshError(
                "unreachable",
                "That device is not another member of this mesh. See `mesh peer list`.",
            )
        queue = self._courier.queue(device)
        if queue.is_full:
            raise MeshError(
                "unreachable",
                f"{len(queue.all):,} messages are already waiting for {member.name}, which is all "
                "that is kept for one device. Send again when it has been online.",
            )
        return queue

    # News of messages

    def on_holding(self, neighbour: Neighbour, frame: Holding) -> None:
        for slot in frame.slots:
            recipient, _, identifier = slot.partition("/")
            queue = self._courier.queues.get(DeviceId(recipient))
            pending = queue.all.get(identifier) if queue else None
            if pending and pending.gossiped_for and not pending.carried:
                self._storage.execute("UPDATE outbox SET carried = 1 WHERE row = ?", (pending.row,))
                pending.carried = True
                self._report(pending.topic, {pending.id: pending.tag}, "carried")

    def take_receipt(self, signed: Verified) -> None:
        """Takes a receipt that came directly, and passes it on if carriers hold its mail."""
        if self._settle_all(signed):
            with suppress(PeerError):
                self._replica.accept(signed, signed.record.id, None)

    def _take_gossiped_receipt(self, signed: Verified) -> None:
        if signed.recipient == self._local.id:
            self._settle_all(signed)

    def _settle_all(self, signed: Verified) -> bool:
        """Returns whether any of the messages had been given to carriers."""
        receipt, queue = decode(Receipt, signed.body.value), self._courier.queue(signed.author)
        gossiped = False
        alike: dict[tuple[str, str | None], list[Pending]] = defaultdict(list)
        for identifier, refusal in dict(receipt.outcomes).items():
            if pending := queue.all.get(identifier):
                gossiped |= pending.gossiped_for is not None
                alike[pending.topic, refusal].append(pending)
            else:
                sql = "DELETE FROM lapsed WHERE id = ? AND recipient = ? RETURNING topic, tag"
                for topic, tag in self._storage.all(sql, (identifier, signed.author)):
                    self._report(topic, {identifier: tag}, _outcome(refusal), refusal)
        for (_, refusal), messages in alike.items():
            self._settle(queue, messages, _outcome(refusal), refusal)
        # Ids must go on growing after a restart, even if the clock was set back.
        self._local.note("sequence", self._sequence)
        self._profiles.note_receipt(signed.author, receipt)
        self._courier.progressed(queue)
        return gossiped

    def _settle(
        self, queue: Queue, messages: list[Pending], state: Progress, reason: str | None
    ) -> None:
        """Lets go of messages of one topic."""
        rows = [(pending.row,) for pending in messages]
        self._storage.executemany("DELETE FROM outbox WHERE row = ?", rows)
        for pending in messages:
            queue.remove(pending)
            self._storage.on_rollback(partial(queue.restore, pending))
        tags = {pending.id: pending.tag for pending in messages}
        self._report(messages[0].topic, tags, state, reason)

    def _report(
        self, topic: str, tags: dict[str, str], state: Progress, reason: str | None = None
    ) -> None:
        if handler := self.handlers.get(topic):
            self._local.shielded(handler, tags, state, reason)

    # Giving up

    def fail_all(self, device: DeviceId, reason: str) -> None:
        if queue := self._courier.queues.get(device):
            for pending in list(queue.all.values()):
                self._give_up(queue, pending, "failed", reason)

    def _expire(self) -> None:
        now, soonest = self._calendar.now(), NEVER
        with self._storage.transaction():
            for queue in list(self._courier.queues.values()):
                for pending in list(queue.all.values()):
                    if pending.expires > now:
                        soonest = min(soonest, pending.expires)
                    else:
                        self._give_up(queue, pending, "expired", "It was not confirmed in time.")
            self._storage.execute("DELETE FROM lapsed WHERE keep < ?", (now - SKEW,))
        self._reaper.within(min(max((soonest - now) / 1e6, _EXPIRY_GRAIN_S), limits.SWEEP_S))

    def _give_up(self, queue: Queue, pending: Pending, state: Progress, reason: str) -> None:
        keep = pending.expires + micros(limits.MAX_TTL_S)
        self._storage.execute(
            "REPLACE INTO lapsed VALUES (?, ?, ?, ?, ?)",
            (pending.id, queue.recipient, pending.topic, keep, pending.tag),
        )
        # Carriers allow for skew, so by themselves they would offer it for another day.
        slot = f"{queue.recipient}/{pending.id}"
        if self._replica.table.get(Kind.MAIL, slot, self._local.id):
            self._replica.publish(Kind.MAIL, slot, None, keep=pending.expires)
        self._settle(queue, [pending], state, reason)


def _outcome(refusal: str | None) -> Progress:
    return "delivered" if refusal is None else "failed"
