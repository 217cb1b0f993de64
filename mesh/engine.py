"""One device's gossip and delivery, wired together. A node and the simulator both run this.

It does no I/O of its own. It is told of links, messages and changes of membership, and it acts
through the ports that it was given.
"""

import logging
from collections.abc import Callable
from random import Random
from typing import Any

from mesh import limits
from mesh.crypto import PublicKey
from mesh.delivery.calls import Calls, Reply
from mesh.delivery.carrier import Carrier
from mesh.delivery.courier import Courier
from mesh.delivery.inbox import Inbox
from mesh.delivery.keyring import Keyring
from mesh.delivery.outbox import Outbox
from mesh.delivery.profiles import Profiles
from mesh.delivery.receipts import Receipts
from mesh.delivery.turnover import Turnover
from mesh.errors import MeshError, PeerError
from mesh.gossip import frames
from mesh.gossip.calendar import Calendar
from mesh.gossip.local import Identity, Local
from mesh.gossip.neighbours import Neighbour, Neighbours
from mesh.gossip.overlay import Overlay
from mesh.gossip.ports import Clock, Link, Storage, Vault
from mesh.gossip.presence import Announcer
from mesh.gossip.records import Kind, Record
from mesh.gossip.replica import Replica
from mesh.gossip.routes import Routes
from mesh.gossip.slots import Slots
from mesh.gossip.spread import Spread
from mesh.roster import DeviceId, Roster

log = logging.getLogger(__name__)


class Engine:
    def __init__(
        self, identity: Identity, storage: Storage, vault: Vault, clock: Clock, random: Random
    ) -> None:
        self.local = local = Local(identity, storage, clock, random)
        self.neighbours = neighbours = Neighbours()
        self.calendar = calendar = Calendar(local)
        self.replica = replica = Replica(local, calendar)
        self.slots = Slots(local, replica)
        self._announcer = announcer = Announcer(local, replica, neighbours)
        self.routes = routes = Routes(local, replica, neighbours, announcer)
        self._spread = spread = Spread(local, replica, neighbours, routes)
        self.overlay = Overlay(local, neighbours, routes)

        self.keyring = keyring = Keyring(local, calendar, vault)
        self.profiles = profiles = Profiles(local, replica, keyring, announcer)
        carrier = Carrier(local, replica)
        self._receipts = Receipts(local, replica, routes, profiles)
        self.inbox = Inbox(local, calendar, replica, keyring, announcer, self._receipts)
        self._courier = Courier(local, replica, neighbours, routes, keyring, profiles)
        self.outbox = Outbox(local, calendar, replica, profiles, self._courier)
        self.calls = Calls(local, routes, keyring, profiles, announcer)
        self._turnover = Turnover(local, replica, keyring, self.outbox, carrier)
        self.removed = self._turnover.removed

        self._reconciler = local.alarm(self._reconcile)
        self._syncer = local.alarm(self._sync)
        self._turn = 0
        self._handlers: dict[type[frames.Frame], Callable[[Neighbour, Any], None]] = {
            frames.Push: spread.on_push,
            frames.Have: spread.on_have,
            frames.Want: spread.on_want,
            frames.Summary: spread.on_summary,
            frames.Listing: spread.on_listing,
            frames.Holding: self.outbox.on_holding,
            frames.Direct: self._on_direct,
        }

    def start(self) -> None:
        """Call this once all handlers are registered."""
        self.keyring.start()
        self._reconciler.ring()
        for part in (self.replica, self.inbox, self.outbox):
            part.start()
        self._syncer.within(limits.SYNC_S)

    def wind_down(self) -> None:
        """Says what would otherwise have to wait until this device is back."""
        self._receipts.flush()
        self.local.alarm(self._courier.hand_over).ring()

    # What features do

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
        identifier = self.outbox.send(to, topic, payload, ttl_s=ttl_s, lane=lane, tag=tag)
        self.overlay.correspond(to)
        return identifier

    def call(
        self, to: DeviceId, topic: str, payload: bytes, timeout_s: float, reply: Reply
    ) -> None:
        self.overlay.correspond(to)
        self.calls.call(to, topic, payload, timeout_s, reply)

    def problems(self) -> list[tuple[str, str]]:
        found = []
        if self._announcer.cloned:
            found.append(("cloned_identity", _CLONED))
        if fault := self.local.recent_storage_fault():
            found.append((fault.code, fault.message))
        for neighbour in self.neighbours.newest.values():
            member = self.local.roster.member(neighbour.id)
            if member and abs(neighbour.skew_s) > limits.MAX_SKEW_S:
                days = neighbour.skew_s / limits.DAY_S
                gap = f"{abs(days):.1f} days {'ahead of' if days > 0 else 'behind'}"
                found.append(("clock_skew", _SKEWED.format(name=member.name, gap=gap)))
        return found

    # Links

    def link_opened(self, key: PublicKey, link: Link) -> Neighbour:
        """Takes a link to a member. Pass what this returns to `receive` and `link_closed`."""
        neighbour = Neighbour(self.local, self.local.roster.members[key], link)
        self._greet(neighbour)
        # So that the peer can seal to this device, and route through it, from the first moment.
        for kind in (Kind.PROFILE, Kind.LINKS):
            if entry := self.replica.table.get(kind, "", self.local.id):
                neighbour.send(frames.Push(entry.signed.record.wire))
        neighbour.flush()
        return neighbour

    def link_closed(self, neighbour: Neighbour) -> None:
        self.neighbours.remove(neighbour)

    def receive(self, neighbour: Neighbour, message: bytes) -> None:
        """Handles a message in one transaction. Raises `PeerError` if the link should end."""
        batch = frames.decode(message)
        if self.local.roster.key_of(neighbour.id) is None or not neighbour.open:
            raise PeerError("not_a_member")
        new = not neighbour.boot
        if new and not (batch and isinstance(batch[0], frames.Hello)):
            raise PeerError("no_hello")
        try:
            with self.local.storage.transaction():
                for frame in batch:
                    if isinstance(frame, frames.Hello):
                        self._on_hello(neighbour, frame)
                    elif not new or isinstance(frame, frames.Push):
                        self._handle(neighbour, frame)
        except MeshError as error:
            self.local.could_not_store(error)
        if new:
            self.neighbours.add(neighbour)

    def _handle(self, neighbour: Neighbour, frame: frames.Frame) -> None:
        try:
            self._handlers[type(frame)](neighbour, frame)
        except PeerError as error:
            self.local.dropped[error.reason] += 1
            log.debug("Dropped a %s from %s: %s", type(frame).__name__, neighbour.id, error.reason)

    def _greet(self, neighbour: Neighbour) -> None:
        neighbour.send(frames.Hello(frames.VERSION, self.local.boot, self.local.now()))

    def _on_hello(self, neighbour: Neighbour, hello: frames.Hello) -> None:
        neighbour.boot = neighbour.boot or hello.boot
        neighbour.version = hello.version
        neighbour.skew_s = (hello.time - self.local.now()) / 1e6
        self.calendar.compare(neighbour.skew_s)

    def _on_direct(self, neighbour: Neighbour, frame: frames.Direct) -> None:
        signed = self.local.verify(Record.parse(frame.record))
        if signed.recipient != self.local.id:
            self.routes.relay(signed, frame.hops_left)
        elif signed.body.kind == Kind.MAIL:
            self.inbox.take_direct(signed, from_sender=signed.author == neighbour.id)
        elif signed.body.kind == Kind.BUNDLE:
            self.inbox.take_bundle(signed, from_sender=signed.author == neighbour.id)
        elif signed.body.kind == Kind.RECEIPT:
            self.outbox.take_receipt(signed)
        elif signed.body.kind == Kind.CALL:
            self.calls.take_call(signed)
        elif signed.body.kind == Kind.REPLY:
            self.calls.take_reply(signed)
        else:
            raise PeerError("unknown_kind")

    def _sync(self) -> None:
        self._syncer.within(limits.SYNC_S * self.local.random.uniform(0.75, 1.25))
        self._spread.renew_allowances()
        if neighbours := list(self.neighbours):
            self._turn += 1
            neighbour = neighbours[self._turn % len(neighbours)]
            self._greet(neighbour)
            self._spread.compare(neighbour)
        self.calendar.save()

    # Membership

    def set_roster(self, roster: Roster) -> None:
        """From this moment nothing is accepted from a key that is not in `roster`."""
        self.local.roster = roster
        for neighbour in self.neighbours:
            member = roster.member(neighbour.id)
            if member is None or member.key != neighbour.key:
                self.neighbours.remove(neighbour)
        self._reconciler.ring()

    def _reconcile(self) -> None:
        self._turnover.follow_roster()
        self.profiles.publish()
        self._announcer.now()
        self.overlay.choose()
        # Records of a new member may have come before the news of its admission, and been dropped.
        for neighbour in self.neighbours:
            self._spread.compare_soon(neighbour)


_CLONED = (
    "Another node is running with this device's key, because its home folder was copied. Neither "
    "takes mail until one stops; the mail waits. On the copy, run `mesh down`, delete its home "
    "folder and join as a new device. If you made no copy, have an admin run `mesh key revoke`."
)
_SKEWED = (
    "The clock of {name} is {gap} this device's clock. Mail and records that pass through other "
    "devices may be dropped as expired. Set the clock that is wrong."
)
