"""This device's copy of the mesh's records: which are taken in, and when they go again."""

from collections import defaultdict
from collections.abc import Callable

from mesh import limits
from mesh.errors import MeshError, PeerError
from mesh.gossip.calendar import SKEW, Calendar
from mesh.gossip.fields import NEVER, micros
from mesh.gossip.local import Local
from mesh.gossip.neighbours import Neighbour
from mesh.gossip.records import Kind, Verified
from mesh.gossip.table import Entry, Table
from mesh.roster import DeviceId
from mesh.signals import Signal

Listeners = defaultdict[int, Signal[[Verified]]]


class Replica:
    def __init__(self, local: Local, calendar: Calendar) -> None:
        self._local = local
        self._calendar = calendar
        self.table = Table(local.storage)
        self._sweeper = local.alarm(self._sweep)

        self.checks: dict[int, Callable[[Verified], object]] = {}
        """The kinds that are stored. Each has a check, which raises `PeerError` to refuse one."""
        self.arrived: Listeners = defaultdict(Signal)
        """By kind, in the transaction: a value has come into force."""
        self.ended: Listeners = defaultdict(Signal)
        """By kind, in the transaction: a value was withdrawn, expired, or lost its author."""
        self.stored: Signal[[Verified, bytes, Neighbour | None]] = Signal()
        """After the commit: a new record, its id, and the neighbour that it came from."""

    def start(self) -> None:
        self._sweeper.ring()

    def publish(
        self, kind: Kind, slot: str, value: bytes | None, *, ttl: int = 0, keep: int = NEVER
    ) -> Verified:
        old = self.table.get(kind, slot, self._local.id)
        counter = old.signed.body.counter + 1 if old else 0
        # Were a record dropped before the one it replaced, a stale copy could bring that back.
        keep = max(keep, old.signed.body.keep) if old else keep
        signed = self._local.sign(kind, slot, value, counter=counter, ttl=ttl, keep=keep)
        if not self.table.has_room(signed, old):
            raise MeshError(
                "quota_exceeded",
                "This device has published all that other members will store for it "
                f"({limits.MAX_RECORDS_PER_AUTHOR:,} records or "
                f"{limits.MAX_BYTES_PER_AUTHOR // limits.MIB} MB). "
                "Delete a team that is no longer used, or wait for old records to expire.",
            )
        self._store(signed, signed.record.id, old, None)
        return signed

    def accept(self, signed: Verified, identifier: bytes, source: Neighbour | None) -> None:
        """Stores a record that another device passed on, or raises `PeerError` to say why not."""
        body = signed.body
        if body.kind not in self.checks:
            raise PeerError("unknown_kind")
        if self._calendar.is_past(body.keep):
            raise PeerError("expired")
        old = self.table.get(body.kind, body.slot, signed.author)
        if old and old.id and (old.signed.body.counter, old.id) >= (body.counter, identifier):
            raise PeerError("superseded")
        if not self.table.has_room(signed, old):
            raise PeerError("over_quota")
        signed.record.check_storable()
        self.checks[body.kind](signed)
        self._store(signed, identifier, old, source)

    def _store(
        self, signed: Verified, identifier: bytes, old: Entry | None, source: Neighbour | None
    ) -> None:
        body, now = signed.body, self._calendar.now()
        # A lifetime runs from arrival, so skew cannot cut it short, but not from days later.
        # Arrival is by the wall clock: the calendar may yet catch up with it.
        began = min(self._local.now(), body.signed_at + SKEW)
        due = min(began + body.ttl, NEVER) if body.ttl else None
        live = body.value is not None and (due is None or due > now)
        with self._local.storage.transaction():
            if old:
                self.table.delete(old)
            self.table.insert(signed, identifier, live, due)
            self._local.storage.after_commit(lambda: self.stored.emit(signed, identifier, source))
            if live:
                self.arrived[body.kind].emit(signed)
            elif old and old.live:
                self.ended[body.kind].emit(signed)
        if live and due:
            self._sweeper.within(min((due - now) / 1e6, limits.SWEEP_S))

    def drop(self, entry: Entry) -> None:
        self.table.delete(entry)
        if entry.live:
            self.ended[entry.signed.body.kind].emit(entry.signed)

    # Changes of membership, each in the caller's transaction

    def drop_author(self, author: DeviceId) -> None:
        for entry in self.table.by_author(author):
            self.drop(entry)

    def retire_key(self, author: DeviceId) -> None:
        """Lets go of what a replaced key signed. Slots linger, so that agents do not flicker."""
        keep = self._calendar.now() + micros(limits.REPLACED_KEY_GRACE_S) - SKEW
        for entry in self.table.by_author(author):
            if entry.signed.body.key == self._local.roster.key_of(author):
                continue
            if entry.live and entry.signed.body.kind == Kind.SLOT:
                self.table.retire(entry, keep)
            else:
                self.drop(entry)

    def sign_again(self) -> None:
        """Signs this device's records with its present key, for its present mesh."""
        now = self._local.now()
        for entry in self.table.by_author(self._local.id):
            body = entry.signed.body
            self.publish(
                Kind(body.kind),
                body.slot,
                body.value if entry.live else None,
                ttl=max(body.signed_at + body.ttl - now, 1) if body.ttl else 0,
                keep=body.keep,
            )

    def _sweep(self) -> None:
        now = self._calendar.now()
        with self._local.storage.transaction():
            # One at a time, because a listener may itself replace the next record.
            for _ in range(limits.SWEEP_ROWS):
                if entry := self.table.first_due(now):
                    self.table.end_value(entry)
                    self.ended[entry.signed.body.kind].emit(entry.signed)
                elif entry := self.table.first_outdated(now - SKEW):
                    self.drop(entry)
                else:
                    break
            else:
                self._sweeper.within(0)
        self._sweeper.within(min(((self.table.next_due() or NEVER) - now) / 1e6, limits.SWEEP_S))
