"""Holding other devices' sealed mail until its recipient's receipt says to let go."""

from mesh import limits
from mesh.delivery.formats import Receipt, message_id
from mesh.errors import PeerError
from mesh.gossip.calendar import SKEW, Calendar
from mesh.gossip.codec import decode
from mesh.gossip.frames import Holding
from mesh.gossip.local import Local, batches
from mesh.gossip.neighbours import Neighbour
from mesh.gossip.records import Kind, Verified
from mesh.gossip.replica import Replica
from mesh.roster import DeviceId

_SCHEMA = [
    """
    -- Mail that is confirmed, so that a carrier who has not heard cannot bring it back.
    CREATE TABLE receipted (
        slot TEXT, sender TEXT, keep INTEGER NOT NULL, PRIMARY KEY (slot, sender)
    ) WITHOUT ROWID;
    CREATE INDEX receipted_by_keep ON receipted (keep);
    """
]


class Carrier:
    def __init__(self, local: Local, calendar: Calendar, replica: Replica) -> None:
        self._local = local
        self._calendar = calendar
        self._replica = replica
        local.storage.migrate("carrier", _SCHEMA)
        self._taken: dict[Neighbour, list[str]] = {}
        self._confirmer = local.alarm(self._confirm)
        self._pruner = local.alarm(self._prune)
        replica.checks[Kind.MAIL] = self._check_mail
        replica.checks[Kind.RECEIPT] = self._check_receipt
        replica.arrived[Kind.RECEIPT].connect(self._let_go)
        replica.stored.connect(self._note)

    def start(self) -> None:
        self._pruner.within(limits.SWEEP_S)

    def drop_mail_for(self, device: DeviceId) -> None:
        for entry in self._replica.table.under(Kind.MAIL, f"{device}/"):
            self._replica.drop(entry)

    def _check_mail(self, mail: Verified) -> None:
        message_id(mail)
        if mail.body.value is not None and not self._local.roster.member(mail.recipient):
            raise PeerError("unknown_recipient")
        sql = "SELECT 1 FROM receipted WHERE slot = ? AND sender = ?"
        if self._local.storage.one(sql, (mail.body.slot, mail.author)):
            raise PeerError("receipted")

    def _check_receipt(self, signed: Verified) -> None:
        decode(Receipt, signed.body.value)

    def _let_go(self, signed: Verified) -> None:
        # The slot is built from the receipt's author, so nobody can confirm another's mail.
        sender, outcomes = signed.recipient, decode(Receipt, signed.body.value).outcomes
        slots = [f"{signed.author}/{identifier}" for identifier, _ in outcomes]
        self._local.storage.executemany(
            "INSERT INTO receipted VALUES (?, ?, ?)"
            " ON CONFLICT DO UPDATE SET keep = max(keep, excluded.keep)",
            [(slot, sender, signed.body.keep) for slot in slots],
        )
        for slot in slots:
            if entry := self._replica.table.get(Kind.MAIL, slot, sender):
                self._replica.drop(entry)

    def _note(self, signed: Verified, identifier: bytes, source: Neighbour | None) -> None:
        from_sender = source and source.id == signed.author and signed.body.kind == Kind.MAIL
        if source and from_sender and signed.recipient != self._local.id:
            self._taken.setdefault(source, []).append(signed.body.slot)
            self._confirmer.within(limits.RECEIPT_DELAY_S)

    def _confirm(self) -> None:
        taken, self._taken = self._taken, {}

        def tell_senders() -> None:
            for neighbour, slots in taken.items():
                for batch in batches(slots):
                    neighbour.send(Holding(batch), sum(map(len, batch)))

        self._local.storage.when_synced(tell_senders)

    def _prune(self) -> None:
        pruned = self._local.storage.execute(
            "DELETE FROM receipted WHERE (slot, sender) IN"
            " (SELECT slot, sender FROM receipted WHERE keep < ? LIMIT ?)",
            (self._calendar.now() - SKEW, limits.SWEEP_ROWS),
        ).rowcount
        self._pruner.within(0 if pruned == limits.SWEEP_ROWS else limits.SWEEP_S)
