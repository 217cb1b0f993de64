"""Taking in mail: once, in order where that is possible, and with its handler's writes."""

import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from mesh import limits
from mesh.delivery.formats import Bundle, Letter, message_id
from mesh.delivery.keyring import Keyring
from mesh.delivery.receipts import Receipts
from mesh.delivery.seen import Seen
from mesh.errors import MeshError, PeerError
from mesh.gossip.calendar import Calendar
from mesh.gossip.local import Local, is_storage_fault
from mesh.gossip.presence import Announcer
from mesh.gossip.records import Kind, Verified
from mesh.gossip.replica import Replica
from mesh.roster import DeviceId

log = logging.getLogger(__name__)


class Incoming(Struct, frozen=True):
    id: str
    sender: DeviceId
    payload: bytes
    late: bool
    """A later message of its lane was let through first."""


class _Opened(Struct, frozen=True):
    id: str
    sender: DeviceId
    key: bytes
    letter: Letter
    keep: int
    carried: bool


@dataclass
class _Lane:
    """Messages that wait for a predecessor. None is confirmed, so a crash loses nothing."""

    give_up_at: float
    by_predecessor: dict[str | None, _Opened] = field(default_factory=dict)


class Inbox:
    def __init__(
        self,
        local: Local,
        calendar: Calendar,
        replica: Replica,
        keyring: Keyring,
        announcer: Announcer,
        receipts: Receipts,
    ) -> None:
        self._local = local
        self._calendar = calendar
        self._replica = replica
        self._keyring = keyring
        self._announcer = announcer
        self._receipts = receipts
        self._seen = Seen(local, calendar)
        self._lanes: dict[tuple[DeviceId, str], _Lane] = {}
        self._held: Counter[DeviceId] = Counter()
        self._held_bytes: Counter[DeviceId] = Counter()
        self._impatience = local.alarm(self._stop_waiting)
        self._rereader = local.alarm(self._reread)
        self.handlers: dict[str, Callable[[Incoming], object]] = {}
        replica.arrived[Kind.MAIL].connect(self._take_carried)
        announcer.cured.connect(self._rereader.ring)

    def start(self) -> None:
        self._seen.start()
        self._rereader.within(0)

    def take_direct(self, mail: Verified, from_sender: bool) -> None:
        # Old ids are forgotten, so a relay could replay old mail. The sender itself has no reason
        # to, and is believed whatever its clock says.
        if not from_sender and self._calendar.is_past(mail.body.keep):
            raise PeerError("expired")
        self._take(mail, carried=False)

    def take_bundle(self, signed: Verified, from_sender: bool) -> None:
        if not from_sender:  # so no relay can replay one
            raise PeerError("relayed_bundle")
        self._refuse_if_cloned()
        bundle, _ = self._keyring.open(signed, Bundle)
        for identifier, keep, letter in bundle.messages:
            self._admit(_Opened(identifier, signed.author, signed.body.key, letter, keep, False))

    def _take_carried(self, mail: Verified) -> None:
        if mail.recipient == self._local.id:
            try:
                self._take(mail, carried=True)
            except PeerError as error:
                # The record stays, or anti-entropy would fetch it for ever. If it is sealed to a
                # key that is gone, its sender will replace it.
                self._local.dropped[error.reason] += 1

    def _reread(self) -> None:
        """Tries the carried mail that is stored here and not yet confirmed."""
        with self._local.storage.transaction():
            for entry in self._replica.table.under(Kind.MAIL, f"{self._local.id}/"):
                if not self._calendar.is_past(entry.signed.body.keep):
                    self._take_carried(entry.signed)
        self._rereader.within(limits.SWEEP_S)

    def _take(self, mail: Verified, carried: bool) -> None:
        self._refuse_if_cloned()
        identifier, body = message_id(mail), mail.body
        letter, _ = self._keyring.open(mail, Letter)
        self._admit(_Opened(identifier, mail.author, body.key, letter, body.keep, carried))

    def _refuse_if_cloned(self) -> None:
        if self._announcer.cloned:
            raise PeerError("cloned_identity")

    def _admit(self, opened: _Opened) -> None:
        sender, letter = opened.sender, opened.letter
        newest = self._seen.newest(sender, letter.lane)
        if opened.id <= newest and (earlier := self._seen.outcome(sender, letter.lane, opened.id)):
            self._confirm(opened, earlier.refusal)
        elif letter.after and letter.after > newest:
            self._hold(opened)
        else:
            self._deliver_from(opened, late=opened.id < newest)

    # Order

    def _hold(self, opened: _Opened) -> None:
        sender, letter = opened.sender, opened.letter
        if (
            self._held[sender] >= limits.MAX_HELD_MESSAGES
            or self._held_bytes[sender] >= limits.MAX_HELD_BYTES
        ):
            self._rereader.within(limits.RESEND_S)
            raise PeerError("too_many_waiting")
        give_up_at = self._local.clock.uptime() + limits.ORDER_WAIT_S
        lane = self._lanes.setdefault((sender, letter.lane), _Lane(give_up_at))
        if other := self._release(lane, letter.after):
            opened = replace(opened, carried=opened.carried or other.carried)
        lane.by_predecessor[letter.after] = opened
        self._held[sender] += 1
        self._held_bytes[sender] += len(letter.payload)
        self._impatience.within(limits.ORDER_WAIT_S)

    def _release(self, lane: _Lane, predecessor: str | None) -> _Opened | None:
        if opened := lane.by_predecessor.pop(predecessor, None):
            self._held[opened.sender] -= 1
            self._held_bytes[opened.sender] -= len(opened.letter.payload)
        return opened

    def _deliver_from(self, first: _Opened, late: bool) -> None:
        """Delivers a message, and then those that were waiting for it."""
        lane = self._lanes.get((first.sender, first.letter.lane))
        self._deliver(first, late)
        if lane:
            lane.give_up_at = self._local.clock.uptime() + limits.ORDER_WAIT_S
            last = first
            while opened := self._release(lane, last.id):
                self._deliver_held(last := opened)
            if not lane.by_predecessor:
                del self._lanes[first.sender, first.letter.lane]

    def _stop_waiting(self) -> None:
        now = self._local.clock.uptime()
        for name, lane in list(self._lanes.items()):
            if lane.give_up_at > now:
                self._impatience.within(lane.give_up_at - now)
                continue
            del self._lanes[name]
            waiting = sorted(lane.by_predecessor.values(), key=lambda opened: opened.id)
            for opened in waiting:
                self._release(lane, opened.letter.after)
            with self._local.storage.transaction():
                for opened in waiting:
                    self._deliver_held(opened)

    def _deliver_held(self, opened: _Opened) -> None:
        """Much can happen during a wait: a revocation, a clone, or another copy of the message."""
        sender, lane = opened.sender, opened.letter.lane
        revoked = self._local.roster.key_of(sender) != opened.key
        if not (revoked or self._announcer.cloned or self._seen.outcome(sender, lane, opened.id)):
            self._deliver(opened, opened.id < self._seen.newest(sender, lane))

    # Taking effect

    def _deliver(self, opened: _Opened, late: bool) -> None:
        sender, letter = opened.sender, opened.letter
        refusal = self._handle(letter.topic, Incoming(opened.id, sender, letter.payload, late))
        self._seen.add(sender, letter.lane, opened.id, refusal, opened.keep)
        self._confirm(opened, refusal)

    def _handle(self, topic: str, incoming: Incoming) -> str | None:
        """Runs the handler. Returns why the message is refused, if it is."""
        if topic not in self.handlers:
            return "The recipient's version of teammesh does not know this kind of message."
        try:
            with self._local.storage.transaction():
                self.handlers[topic](incoming)
        except MeshError as error:
            if is_storage_fault(error):
                raise
            return error.message[: limits.MAX_REASON_LENGTH]
        except (PeerError, ValueError):
            self._local.dropped["bad_payload"] += 1
            return "The recipient could not make sense of the message."
        except Exception:
            log.exception("The handler of %s failed", topic)
            return "The recipient's node failed on the message. Its log says why."
        return None

    def _confirm(self, opened: _Opened, refusal: str | None) -> None:
        self._local.storage.after_commit(
            partial(
                self._receipts.owe, opened.sender, opened.id, refusal, opened.keep, opened.carried
            )
        )
