"""Moving queued messages: straight to their device where it can be reached, else to carriers."""

from functools import partial
from itertools import islice

from mesh import limits
from mesh.delivery.formats import Bundle, Letter, Profile
from mesh.delivery.keyring import Keyring
from mesh.delivery.profiles import Profiles
from mesh.delivery.queue import Pending, Queue
from mesh.errors import MeshError
from mesh.gossip.frames import BUNDLES_SINCE
from mesh.gossip.local import Alarm, Local, is_storage_fault
from mesh.gossip.neighbours import Neighbour, Neighbours
from mesh.gossip.records import Kind, Verified
from mesh.gossip.replica import Replica
from mesh.gossip.routes import Routes
from mesh.roster import DeviceId


class Courier:
    def __init__(
        self,
        local: Local,
        replica: Replica,
        neighbours: Neighbours,
        routes: Routes,
        keyring: Keyring,
        profiles: Profiles,
    ) -> None:
        self._local = local
        self._replica = replica
        self._neighbours = neighbours
        self._routes = routes
        self._keyring = keyring
        self._profiles = profiles
        self.queues: dict[DeviceId, Queue] = {}
        # Two alarms for each queue, so that a message does not reset the timer of its deadlines.
        self._movers: dict[DeviceId, Alarm] = {}
        self._watchers: dict[DeviceId, Alarm] = {}
        routes.rerouted.connect(self._reroute)
        neighbours.added.connect(self._offer_to_carrier)
        profiles.changed.connect(self._reseal)

    def queue(self, device: DeviceId) -> Queue:
        if device not in self.queues:
            queue = self.queues[device] = Queue(device)
            self._movers[device] = self._local.alarm(partial(self._move, queue))
            self._watchers[device] = self._local.alarm(partial(self._watch, queue))
        return self.queues[device]

    def dispatch(self, queue: Queue, pending: Pending, payload: bytes) -> None:
        """Moves a new message as soon as it is committed, with all others of its transaction."""
        pending.payload = payload
        self._local.storage.after_commit(partial(self._first_try, queue, pending))

    def _first_try(self, queue: Queue, pending: Pending) -> None:
        if pending.id not in queue.waiting:
            return
        if self._local.clock.uptime() < queue.gather_until:
            self._movers[queue.recipient].by(queue.gather_until)
            return
        try:
            self._movers[queue.recipient].ring()
        finally:
            pending.payload = None

    def wake(self, queue: Queue) -> None:
        if queue.waiting:
            self._movers[queue.recipient].within(0)

    def progressed(self, queue: Queue) -> None:
        """The recipient has confirmed something, so there is no call to repeat the rest yet."""
        queue.stalled = False
        self._be_patient(queue, limits.RESEND_S)
        self.wake(queue)

    def hand_over(self) -> None:
        """Gives carriers all that is unconfirmed, because this device is about to stop."""
        for queue in self.queues.values():
            queue.recall(list(queue.flying.values()))
            key = self._profiles.sealing_key(queue.recipient)
            while key and queue.waiting and self._has_carriers(queue):
                self._carry(queue, key)

    # What changes the plan

    def _reroute(self, device: DeviceId) -> None:
        if queue := self.queues.get(device):
            # What is with carriers will reach it by anti-entropy.
            unheld = [pending for pending in queue.parked.values() if not pending.gossiped_for]
            queue.recall([*queue.flying.values(), *unheld])
            self.progressed(queue)

    def _offer_to_carrier(self, neighbour: Neighbour) -> None:
        for queue in self.queues.values():
            self.wake(queue)

    def _reseal(self, device: DeviceId, profile: Profile) -> None:
        if queue := self.queues.get(device):
            stale = [p for p in queue.parked.values() if p.gossiped_for != profile.sealing_key]
            queue.recall([*queue.flying.values(), *stale])
            self.progressed(queue)

    def _watch(self, queue: Queue) -> None:
        now = self._local.clock.uptime()
        oldest = next(iter(queue.flying.values()), None)
        prompt_s = limits.PROMPT_RECEIPT_S + queue.transfer_s
        if oldest and now >= oldest.sent_at + prompt_s:
            queue.stalled = True
            queue.recall(list(queue.flying.values()))
            self._be_patient(queue, queue.resend_s)
        elif oldest:
            self._watchers[queue.recipient].within(oldest.sent_at + prompt_s - now)
        if now < queue.resend_at:
            self._watchers[queue.recipient].within(queue.resend_at - now)
        elif (queue.parked or queue.stalled) and self._routes.next_hop(queue.recipient):
            queue.stalled = False
            queue.recall(list(queue.parked.values()))
            self._be_patient(queue, min(2 * queue.resend_s, limits.MAX_RESEND_S))
        self.wake(queue)

    def _be_patient(self, queue: Queue, seconds: float) -> None:
        queue.resend_s = seconds
        queue.resend_at = self._local.clock.uptime() + seconds + queue.transfer_s
        self._watchers[queue.recipient].within(seconds)

    # Acting

    def _move(self, queue: Queue) -> None:
        key = self._profiles.sealing_key(queue.recipient)
        if key is None or not queue.waiting:
            return
        via = self._routes.next_hop(queue.recipient)
        if via and not queue.stalled:
            self._send(queue, key, via)
        elif self._has_carriers(queue):
            self._carry(queue, key)
            self.wake(queue)

    def _has_carriers(self, queue: Queue) -> bool:
        return any(device != queue.recipient for device in self._neighbours.newest)

    def _send(self, queue: Queue, key: bytes, via: Neighbour) -> None:
        now = self._local.clock.uptime()
        direct = via.id == queue.recipient
        bundles = len(queue.waiting) > 1 and direct and via.version >= BUNDLES_SINCE
        while queue.waiting and queue.window_is_open:
            messages = queue.next_bundle() if bundles else [next(iter(queue.waiting.values()))]
            record = self._record(queue, messages, key)
            for pending in messages:
                queue.fly(pending, now)
            self._routes.send(record, at_once=not queue.waiting)
            if len(messages) > 1:
                queue.gather_until = now + min(len(messages) * limits.GATHER_S, limits.MAX_GATHER_S)
        self._watchers[queue.recipient].within(limits.PROMPT_RECEIPT_S)

    def _carry(self, queue: Queue, key: bytes) -> None:
        batch = list(islice(queue.waiting.values(), limits.CARRY_BATCH))
        with self._local.storage.transaction():
            gossiped = [p for p in batch if p.gossiped_for != key and self._gossip(queue, p, key)]
        for pending in gossiped:
            pending.gossiped_for = key
        for pending in batch:
            queue.park(pending)

    def _gossip(self, queue: Queue, pending: Pending, key: bytes) -> bool:
        """False if carriers have no room for more of this device's mail. It then waits here."""
        try:
            self._replica.publish(Kind.MAIL, *self._seal(queue, pending, key), keep=pending.expires)
        except MeshError as error:
            if is_storage_fault(error):
                raise
            return False
        sql = "UPDATE outbox SET gossiped_for = ? WHERE rowid = ?"
        self._local.storage.execute(sql, (key, pending.row))
        return True

    def _record(self, queue: Queue, messages: list[Pending], key: bytes) -> Verified:
        if len(messages) == 1:
            slot, sealed = self._seal(queue, messages[0], key)
            return self._local.sign(Kind.MAIL, slot, sealed, keep=messages[0].expires)
        keep = max(pending.expires for pending in messages)
        slot = f"{queue.recipient}/"
        bundle = Bundle(tuple((each.id, each.expires, self._letter(each)) for each in messages))
        sealed = self._keyring.seal(Kind.BUNDLE, slot, bundle, key)
        return self._local.sign(Kind.BUNDLE, slot, sealed, keep=keep)

    def _seal(self, queue: Queue, pending: Pending, key: bytes) -> tuple[str, bytes]:
        slot = f"{queue.recipient}/{pending.id}"
        return slot, self._keyring.seal(Kind.MAIL, slot, self._letter(pending), key)

    def _letter(self, pending: Pending) -> Letter:
        if (payload := pending.payload) is None:
            sql = "SELECT payload FROM outbox WHERE rowid = ?"
            (payload,) = self._local.storage.one(sql, (pending.row,))
        after = pending.before.id if pending.before else None
        return Letter(pending.topic, pending.lane, after, payload)
