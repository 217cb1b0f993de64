"""Moves an agent's claims and leases to whoever takes up its handoff.

A handoff is mail, and an offer that says whose work it is. The offer is kept on the taker's
device and has no effect until the taker acknowledges that mail.
"""

import logging
import time

from mcp_node.agents.caller import Caller
from mcp_node.agents.model import Agent
from mcp_node.core import Core
from mcp_node.limits import MAIL_LIFETIME_S
from mcp_node.mail.letters import MessageId
from mcp_node.operations import Operation
from mcp_node.validation import Label
from mcp_node.wire import Wire
from mcp_node.work.handover import Handover
from mesh.device import DeviceId, Incoming
from mesh.errors import MeshError

logger = logging.getLogger(__name__)

KIND = "handoff"

_OFFERS = "context.offer"
_SCHEMA = [
    """
    CREATE TABLE offers (
        from_device TEXT NOT NULL,
        message_id TEXT NOT NULL,
        giver_id TEXT NOT NULL,
        taker_id TEXT NOT NULL,
        offered_at REAL NOT NULL,
        PRIMARY KEY (from_device, message_id)
    );
    """
]


class Offer(Wire):
    message_id: MessageId
    giver_id: Label
    taker_id: Label


class Succession:
    def __init__(self, node: Core) -> None:
        self._node = node
        self._store = node.store
        self._moving: set[str] = set()
        self._store.migrate("context.offers", _SCHEMA)
        node.device.on_message(_OFFERS, self._receive)
        node.operations.called.connect(self._after_call)

    def offer(self, message_id: str, giver_id: str, taker: Agent) -> None:
        """In the transaction that sends the mail."""
        offer = Offer(message_id=message_id, giver_id=giver_id, taker_id=taker.id)
        if self._node.agents.is_local(taker):
            self._keep(self._node.device.id, offer)
        else:
            self._node.device.send(taker.device, _OFFERS, offer.pack(), ttl_s=MAIL_LIFETIME_S)

    def settle(self) -> None:
        """Act on the offers that were accepted. One that fails stays, and is tried again."""
        for row in self._store.all("SELECT * FROM offers"):
            accepted = any(
                (copy["from_device"], copy["agent_id"], copy["kind"], copy["status"])
                == (row["from_device"], row["taker_id"], KIND, "acknowledged")
                for copy in self._node.mail.mailboxes.copies_of(row["message_id"])
            )
            if accepted and row["message_id"] not in self._moving:
                self._moving.add(row["message_id"])
                self._node.spawn(self._move(Offer(**row)))

    def prune(self) -> None:
        with self._store.transaction():
            cutoff = time.time() - MAIL_LIFETIME_S
            self._store.execute("DELETE FROM offers WHERE offered_at < ?", (cutoff,))

    async def _move(self, offer: Offer) -> None:
        try:
            if taker := self._node.agents.get(offer.taker_id):
                await self._node.use(Handover).take_over(offer.giver_id, taker)
            with self._store.transaction():
                self._store.execute("DELETE FROM offers WHERE message_id = ?", (offer.message_id,))
        except MeshError as error:
            logger.warning("a handoff's claims could not be moved yet: %s", error.message)
        finally:
            self._moving.discard(offer.message_id)

    def _receive(self, incoming: Incoming) -> None:
        self._keep(incoming.sender, Offer.unpack(incoming.payload))
        self._store.after_commit(self.settle)

    def _keep(self, sender: DeviceId, offer: Offer) -> None:
        self._store.execute(
            "INSERT OR IGNORE INTO offers VALUES (?, ?, ?, ?, ?)",
            (sender, offer.message_id, offer.giver_id, offer.taker_id, time.time()),
        )

    def _after_call(self, caller: Caller, called: Operation) -> None:
        if called.name == "acknowledge_message":
            self.settle()
