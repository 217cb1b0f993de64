"""What every state machine of one device shares: who it is, its ports, and its alarms."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from random import Random
from typing import Any, NamedTuple, ParamSpec, TypeVar

from mesh import limits
from mesh.codec import decode, pack
from mesh.crypto import PublicKey, SigningKey
from mesh.errors import MeshError, PeerError
from mesh.gossip.fields import BOOT_BYTES, NEVER, micros
from mesh.gossip.ports import Callback, Clock, Storage, Timer
from mesh.gossip.records import Body, Kind, Record, Verified
from mesh.roster import DeviceId, Member, Roster

log = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")

NO_MESH = Roster(PublicKey(bytes(32)))
"""Stands in while a device is in no mesh. What is signed for it is signed again on joining."""

_SCHEMA = ["CREATE TABLE notes (name TEXT PRIMARY KEY, value BLOB NOT NULL)"]


class Identity(NamedTuple):
    id: DeviceId
    key: SigningKey
    roster: Roster


class Local:
    def __init__(self, identity: Identity, storage: Storage, clock: Clock, random: Random) -> None:
        self.id, self.key, self.roster = identity
        self.storage = storage
        self.clock = clock
        self.random = random
        self.boot = random.randbytes(BOOT_BYTES)
        self.dropped: Counter[str] = Counter()
        """How often input from peers was dropped, by reason."""
        self.storage_fault: tuple[float, MeshError] | None = None
        """When work that nobody was waiting for last failed to be stored, and why."""
        storage.migrate("notes", _SCHEMA)

    def now(self) -> int:
        return micros(self.clock.time())

    def alarm(self, action: Callback) -> "Alarm":
        return Alarm(self, action)

    def peers(self) -> list[Member]:
        return [member for member in self.roster.members.values() if member.id != self.id]

    # Records

    def sign(
        self,
        kind: Kind,
        slot: str,
        value: bytes | None,
        *,
        counter: int = 0,
        ttl: int = 0,
        keep: int = NEVER,
    ) -> Verified:
        now = self.now()
        body = Body(kind, self.key.public, slot, max(counter, now), now, ttl, keep, value)
        return Verified(self.id, body, Record.sign(body, self.key, self.roster.mesh))

    def verify(self, record: Record) -> Verified:
        author = self.roster.members.get(PublicKey(record.body.key))
        if author is None:
            raise PeerError("not_a_member")
        record.verify(self.roster.mesh)
        return Verified(author.id, record.body, record)

    # Small things that outlive a restart

    def recall(self, name: str, default: Any) -> Any:
        row = self.storage.one("SELECT value FROM notes WHERE name = ?", (name,))
        return decode(object, row[0]) if row else default

    def note(self, name: str, value: object) -> None:
        self.storage.execute("REPLACE INTO notes VALUES (?, ?)", (name, pack(value)))

    # Faults

    def shielded(self, handler: Callable[P, object], *args: P.args, **kwargs: P.kwargs) -> None:
        """Runs a feature's handler, so that its failure undoes only what it wrote itself."""
        try:
            with self.storage.transaction():
                handler(*args, **kwargs)
        except Exception as error:
            if is_storage_fault(error):
                raise
            log.exception("A handler failed")

    def could_not_store(self, error: MeshError) -> None:
        if self.recent_storage_fault() is None:
            log.error("%s", error.message)
        self.storage_fault = (self.clock.uptime(), error)

    def recent_storage_fault(self) -> MeshError | None:
        if self.storage_fault and self.clock.uptime() - self.storage_fault[0] < limits.SWEEP_S:
            return self.storage_fault[1]
        return None


class Alarm:
    """Runs one action later, however often it is set, and again if the disk fails it."""

    def __init__(self, local: Local, action: Callback) -> None:
        self._local = local
        self._action = action
        self._timer: Timer | None = None
        self._due = 0.0

    def within(self, delay_s: float) -> None:
        """Rings after `delay_s`, unless it is already set to ring sooner."""
        self.by(self._local.clock.uptime() + delay_s)

    def by(self, due: float) -> None:
        """As `within`, with a moment of `uptime`."""
        if self._timer is None or due < self._due:
            self.cancel()
            clock, self._due = self._local.clock, due
            self._timer = clock.call_later(max(due - clock.uptime(), 0), self.ring)

    def cancel(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def ring(self) -> None:
        self.cancel()
        try:
            self._action()
        except MeshError as error:
            self._local.could_not_store(error)
            self.within(limits.RETRY_STORAGE_S)


def is_storage_fault(error: Exception) -> bool:
    return isinstance(error, MeshError) and error.code == "storage_unavailable"


def check_size(payload: bytes, *labels: str) -> None:
    if len(payload) > limits.MAX_PAYLOAD_BYTES:
        raise MeshError(
            "too_large",
            f"That is {len(payload):,} bytes, and the mesh carries at most "
            f"{limits.MAX_PAYLOAD_BYTES:,} at a time. Send it in parts.",
        )
    for label in labels:
        if len(label) > limits.MAX_LABEL_LENGTH:
            raise MeshError(
                "too_large", f"A name is over {limits.MAX_LABEL_LENGTH} characters. Shorten it."
            )


def batches(items: Sequence[T]) -> Iterator[tuple[T, ...]]:
    """`items` in pieces that fit an array on the wire."""
    for start in range(0, len(items), limits.MAX_BATCH_ITEMS):
        yield tuple(items[start : start + limits.MAX_BATCH_ITEMS])
