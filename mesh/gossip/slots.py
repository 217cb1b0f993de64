"""Named values that one device writes and every member reads."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from mesh.gossip.fields import NEVER, micros
from mesh.gossip.local import Local, check_size
from mesh.gossip.records import Kind, Verified
from mesh.gossip.replica import Replica
from mesh.roster import DeviceId


class Published(NamedTuple):
    author: DeviceId
    slot: str
    value: bytes | None
    counter: int
    """Grows with each write to the slot, and is at least the author's clock in microseconds."""


Watcher = Callable[[Published], object]


class Slots:
    def __init__(self, local: Local, replica: Replica) -> None:
        self._local = local
        self._replica = replica
        self._watchers: list[tuple[str, Watcher]] = []
        replica.checks[Kind.SLOT] = lambda signed: None  # any slot and value will do
        replica.arrived[Kind.SLOT].connect(lambda signed: self._tell(signed, signed.body.value))
        replica.ended[Kind.SLOT].connect(lambda signed: self._tell(signed, None))

    def publish(self, slot: str, value: bytes | None, *, ttl_s: float | None = None) -> None:
        check_size(value or b"", slot)
        old = self._replica.table.get(Kind.SLOT, slot, self._local.id)
        if value is None:
            if old and old.signed.body.value is not None:
                self._replica.publish(Kind.SLOT, slot, None, keep=0)
        elif ttl_s is not None:
            ttl = max(micros(ttl_s), 1)
            keep = min(self._local.now() + ttl, NEVER)
            self._replica.publish(Kind.SLOT, slot, value, ttl=ttl, keep=keep)
        elif not old or (old.signed.body.value, old.signed.body.ttl) != (value, 0):
            self._replica.publish(Kind.SLOT, slot, value)

    def watch(self, prefix: str, watcher: Watcher) -> None:
        self._watchers.append((prefix, watcher))

    def published(self, prefix: str) -> Iterator[Published]:
        for entry in self._replica.table.under(Kind.SLOT, prefix):
            author, body = entry.signed.author, entry.signed.body
            yield Published(author, body.slot, body.value, body.counter)

    def _tell(self, signed: Verified, value: bytes | None) -> None:
        published = Published(signed.author, signed.body.slot, value, signed.body.counter)
        for prefix, watcher in self._watchers:
            if published.slot.startswith(prefix):
                self._local.shielded(watcher, published)
