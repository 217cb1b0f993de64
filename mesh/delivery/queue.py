"""The unconfirmed messages for one device. Payloads stay in the database.

A message is in one of three places:

    waiting  to be sent, or handed to carriers if there is no route or the route has stalled
    flying   sent, with a receipt due promptly
    parked   nothing more to do until a receipt comes, or it is time to try again
"""

from collections import OrderedDict

from msgspec import Struct

from mesh import limits
from mesh.roster import DeviceId


class Pending(Struct, eq=False):
    id: str
    row: int
    topic: str
    lane: str
    tag: str
    size: int
    expires: int
    gossiped_for: bytes | None = None  # the sealing key of the copy that was given to carriers
    carried: bool = False  # a carrier has confirmed that it holds one
    sent_at: float = 0
    payload: bytes | None = None  # only until its first try, soon after its commit
    before: "Pending | None" = None
    after: "Pending | None" = None

    def __repr__(self) -> str:
        return f"<Pending {self.id}>"  # without its neighbours, and all of theirs


class Queue:
    def __init__(self, recipient: DeviceId) -> None:
        self.recipient = recipient
        self.all: dict[str, Pending] = {}
        self.bytes = 0
        self.waiting: OrderedDict[str, Pending] = OrderedDict()
        self.flying: OrderedDict[str, Pending] = OrderedDict()
        self.parked: dict[str, Pending] = {}
        self._flying_bytes = 0
        self._last_in_lane: dict[str, Pending] = {}
        self.stalled = False
        self.resend_s: float = limits.RESEND_S
        self.resend_at = 0.0
        self.gather_until = 0.0

    @property
    def is_full(self) -> bool:
        return len(self.all) >= limits.MAX_QUEUED_MESSAGES or self.bytes >= limits.MAX_QUEUED_BYTES

    @property
    def window_is_open(self) -> bool:
        return (
            len(self.flying) < limits.WINDOW_MESSAGES and self._flying_bytes < limits.WINDOW_BYTES
        )

    @property
    def transfer_s(self) -> float:
        return min(self.bytes, limits.WINDOW_BYTES) / limits.SLOW_LINK_BYTES_PER_S

    def add(self, pending: Pending) -> None:
        pending.before = self._last_in_lane.get(pending.lane)
        self._insert(pending, self.parked if pending.gossiped_for else self.waiting)

    def restore(self, pending: Pending) -> None:
        """Undoes the latest `remove` that is not undone yet."""
        self._insert(pending, self.parked)

    def _insert(self, pending: Pending, place: dict[str, Pending]) -> None:
        self.all[pending.id] = place[pending.id] = pending
        self.bytes += pending.size
        if pending.before:
            pending.before.after = pending
        if pending.after:
            pending.after.before = pending
        else:
            self._last_in_lane[pending.lane] = pending

    def remove(self, pending: Pending) -> None:
        del self.all[pending.id]
        self.bytes -= pending.size
        self._lift(pending)
        before, after = pending.before, pending.after
        if before:
            before.after = after
        if after:
            after.before = before
        elif before:
            self._last_in_lane[pending.lane] = before
        else:
            del self._last_in_lane[pending.lane]

    def next_bundle(self) -> list[Pending]:
        """The first that waits, and those after it that fit in one bundle and in the window."""
        bundle: list[Pending] = []
        room = limits.BUNDLE_BYTES
        most = min(limits.BUNDLE_MESSAGES, limits.WINDOW_MESSAGES - len(self.flying))
        for pending in self.waiting.values():
            room -= pending.size
            if bundle and (room < 0 or len(bundle) >= most):
                break
            bundle.append(pending)
        return bundle

    def fly(self, pending: Pending, now: float) -> None:
        self._lift(pending)
        pending.sent_at = now
        self.flying[pending.id] = pending
        self._flying_bytes += pending.size

    def park(self, pending: Pending) -> None:
        self._lift(pending)
        self.parked[pending.id] = pending

    def recall(self, messages: list[Pending]) -> None:
        """Makes `messages` wait again, in the order in which they were written."""
        if messages:
            for pending in messages:
                self._lift(pending)
            self.waiting.update((pending.id, pending) for pending in messages)
            self.waiting = OrderedDict(sorted(self.waiting.items()))

    def _lift(self, pending: Pending) -> None:
        pending.payload = None
        self.waiting.pop(pending.id, None)
        self.parked.pop(pending.id, None)
        if self.flying.pop(pending.id, None):
            self._flying_bytes -= pending.size
