"""Moving an agent's claims and leases to whoever takes up its handoff."""

import asyncio
import time
from dataclasses import dataclass

from mcp_node.agents.model import Agent
from mcp_node.work.arbiter import Granted, Refused
from mcp_node.work.desk import Desk
from mcp_node.work.events import Hold, Party, new_id

_TERMS = {"resources", "repository", "shared", "task_id", "priority", "ttl_s"}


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
        # All at once: two of the giver's leases may overlap, and must not be left with two holders.
        replaces = [hold.id for hold in given]
        moves = await asyncio.gather(*(self._move(taker, old, replaces) for old in given))
        taken = [hold for hold in moves if hold]
        return Moved(
            task_ids=[hold.task_id for hold in taken if hold.is_claim and hold.task_id],
            lease_ids=[hold.id for hold in taken if not hold.is_claim],
        )

    async def _move(self, taker: Agent, old: Hold, replaces: list[str]) -> Hold | None:
        broker = self._desk.broker
        wanted = Hold(
            id=new_id(old.id[0]),
            holder=Party.of(taker),
            asked_at=time.time(),
            inherited=True,
            **old.model_dump(include=_TERMS),
        )

        def act(verdict: Granted | Refused) -> Hold | None:
            self._desk.still_registered(taker)
            if isinstance(verdict, Refused):
                return None
            return broker.grant(taker.team, wanted, verdict, [broker.ending(old, "handed_over")])

        return await broker.ask(taker.team, wanted, act, replaces)
