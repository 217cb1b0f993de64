"""Telling senders what has arrived, in batches, and only once it is safely on disk."""

from dataclasses import dataclass, field
from functools import partial

from mesh import limits
from mesh.codec import pack
from mesh.delivery.formats import Receipt
from mesh.delivery.profiles import Profiles
from mesh.errors import MeshError
from mesh.gossip.local import Local, batches
from mesh.gossip.records import Kind
from mesh.gossip.replica import Replica
from mesh.gossip.routes import Routes
from mesh.roster import DeviceId


@dataclass
class _Owed:
    outcomes: dict[str, str | None] = field(default_factory=dict)
    keep: int = 0


# By sender, and by whether the mail came through carriers, who must then hear the receipt too.
_Debts = dict[tuple[DeviceId, bool], _Owed]


class Receipts:
    def __init__(self, local: Local, replica: Replica, routes: Routes, profiles: Profiles) -> None:
        self._local = local
        self._replica = replica
        self._routes = routes
        self._profiles = profiles
        self._debts: _Debts = {}
        self._syncer = local.alarm(self._sync)

    def owe(
        self, sender: DeviceId, identifier: str, refusal: str | None, keep: int, carried: bool
    ) -> None:
        """Call this only after the commit of what is to be confirmed."""
        owed = self._debts.get((sender, carried))
        if owed is None:
            owed = self._debts[sender, carried] = _Owed()
            self._syncer.within(limits.RECEIPT_DELAY_S)
        owed.outcomes[identifier] = refusal
        owed.keep = max(owed.keep, keep)

    def flush(self) -> None:
        if self._debts:
            self._syncer.ring()

    def _sync(self) -> None:
        edition, serial = self._profiles.edition(), self._profiles.next_serial()
        debts, self._debts = self._debts, {}
        self._local.storage.when_synced(partial(self._pay, debts, edition, serial))

    def _pay(self, debts: _Debts, edition: int, serial: int) -> None:
        for (sender, carried), owed in debts.items():
            for outcomes in batches(list(owed.outcomes.items())):
                slot = f"{sender}/{self._local.random.randbytes(8).hex()}"
                value = pack(Receipt(self._local.boot, edition, serial, outcomes))
                if carried or not self._routes.next_hop(sender):
                    self._publish(slot, value, owed.keep)
                else:
                    self._routes.send(self._local.sign(Kind.RECEIPT, slot, value, keep=owed.keep))

    def _publish(self, slot: str, value: bytes, keep: int) -> None:
        try:
            self._replica.publish(Kind.RECEIPT, slot, value, keep=keep)
        except MeshError as error:
            # The mail stays unconfirmed, so it comes again and is confirmed then.
            self._local.could_not_store(error)
