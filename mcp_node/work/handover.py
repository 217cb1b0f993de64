"""Moving an agent's claims and leases to whoever takes up its handoff."""

import time
from dataclasses import dataclass
from functools import partial

from mcp_node.agents.model import Agent
from mcp_node.work.arbiter import Granted, Refused
from mcp_node.work.desk import Desk
from mcp_node.work.events import Hold, Party, new_id


@dataclass(frozen=True)
class Moved:
    task_ids: list[str]
    lease_ids: list[str]
    """The taker's new leases."""


class Handover:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk

    async def take_over(self, giver_id: str, taker: Agent) -> Moved:
        """Give `taker`, an agent of this device, what the giver holds in its team.

        The giver may be on any device, on or off. Whether it consents is for the caller to check.
        Nothing is free in between. A hold that has meanwhile gone to a third agent stays there.
        """
        team, me = taker.team, Party.of(taker)
        given = [
            hold
            for hold in self._desk.holds(team)
            if hold.holder.id_in(team) == giver_id and hold.holder != me
        ]
        taken = []
        for old in given:
            fresh = {"holder": me, "revision": 0, "expires_at": None, "asked_at": time.time()}
            wanted = old.model_copy(update=fresh | {"id": new_id(old.id[0]), "was_firm": False})
            act = partial(self._act, taker, old, wanted)
            if await self._desk.broker.ask(team, wanted, act, [hold.id for hold in given]):
                taken.append(wanted)
        return Moved(
            task_ids=[hold.task_id for hold in taken if hold.is_claim and hold.task_id],
            lease_ids=[hold.id for hold in taken if not hold.is_claim],
        )

    def _act(self, taker: Agent, old: Hold, wanted: Hold, verdict: Granted | Refused) -> bool:
        broker = self._desk.broker
        self._desk.still_registered(taker)
        if isinstance(verdict, Refused):
            return False
        broker.grant(taker.team, wanted, verdict, [broker.ending(old, "handed_over")])
        return True
