"""Holding other devices' sealed mail until its recipient's receipt says to let go."""

from mesh import limits
from mesh.codec import decode_stored
from mesh.delivery.formats import Receipt, message_id
from mesh.errors import PeerError
from mesh.gossip.frames import Holding
from mesh.gossip.local import Local, batches
from mesh.gossip.neighbours import Neighbour
from mesh.gossip.records import Kind, Verified
from mesh.gossip.replica import Replica
from mesh.roster import DeviceId

_SCHEMA = [
    """
    -- An index of the receipts that are held, so that a carrier who has not heard of one cannot
    -- bring its mail back. A receipt is kept for as long as any mail that it names.
    CREATE TABLE receipted (slot TEXT, sender TEXT, PRIMARY KEY (slot, sender)) WITHOUT ROWID;
    """
]


class Carrier:
    def __init__(self, local: Local, replica: Replica) -> None:
        self._local = local
        self._replica = replica
        local.storage.migrate("carrier", _SCHEMA)
        self._taken: dict[Neighbour, list[str]] = {}
        self._confirmer = local.alarm(self._confirm)
        replica.checks[Kind.MAIL] = self._check_mail
        replica.checks[Kind.RECEIPT] = self._check_receipt
        replica.arrived[Kind.RECEIPT].connect(self._let_go)
        replica.ended[Kind.RECEIPT].connect(self._forget)
        replica.stored.connect(self._note)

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

    def _check_receipt(self, receipt: Verified) -> None:
        _confirmed(receipt)
        # By rewriting one receipt, a member could fill the index without using up its quota.
        if self._replica.table.get(Kind.RECEIPT, receipt.body.slot, receipt.author):
            raise PeerError("superseded")

    def _let_go(self, receipt: Verified) -> None:
        mail = _confirmed(receipt)
        self._local.storage.executemany("INSERT OR IGNORE INTO receipted VALUES (?, ?)", mail)
        for slot, sender in mail:
            if entry := self._replica.table.get(Kind.MAIL, slot, sender):
                self._replica.drop(entry)

    def _forget(self, receipt: Verified) -> None:
        sql = "DELETE FROM receipted WHERE slot = ? AND sender = ?"
        self._local.storage.executemany(sql, _confirmed(receipt))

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


def _confirmed(receipt: Verified) -> list[tuple[str, DeviceId]]:
    """The slot and sender of each message. The slot names the author: it confirms only its own."""
    if len(receipt.recipient) != len(receipt.author):
        raise PeerError("bad_slot")
    outcomes = decode_stored(Receipt, receipt.body.value).outcomes
    return [(f"{receipt.author}/{identifier}", receipt.recipient) for identifier, _ in outcomes]
