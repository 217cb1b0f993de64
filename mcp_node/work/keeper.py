"""Looks after this device's holds: renews them, lets them run out, and gives up those that lost."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Iterator

from mcp_node.work.arbiter import Granted, Refused
from mcp_node.work.board import Board, Entry
from mcp_node.work.broker import Broker, Spawn
from mcp_node.work.events import Conflict, Hold, Subject, Task, derived_id
from mcp_node.work.journal import Journal
from mesh.errors import MeshError
from mesh.signals import Signal

logger = logging.getLogger(__name__)

# Timers stand still while a laptop sleeps, so none is trusted for longer than this.
_LONGEST_NAP_S = 15.0

# Changes come in bursts, and most collisions seen in one are between a new hold and old news.
_SETTLE_S = 0.05


class Keeper:
    def __init__(
        self,
        board: Board,
        journal: Journal,
        broker: Broker,
        *,
        clock: Callable[[], float],
        spawn: Spawn,
        active_at: Callable[[str], float],
    ) -> None:
        """`active_at(agent_id)` is the time of that agent's last call or edit."""
        self._board = board
        self._journal = journal
        self._broker = broker
        self._clock = clock
        self._spawn = spawn
        self._active_at = active_at
        self._asking: set[str] = set()
        self._idle: set[str] = set()
        self._stirred = asyncio.Event()
        self.looked: Signal[[]] = Signal()
        """Emitted soon after any hold or task, here or elsewhere, has begun or ended."""
        board.opened.connect(self._changed)
        board.closed.connect(lambda entry, _: self._changed(entry))

    def stir(self) -> None:
        self._stirred.set()

    def noticed(self, agent_id: str) -> None:
        """That agent has just been active."""
        if agent_id in self._idle:
            self._stirred.set()

    async def run(self) -> None:
        while True:
            self._stirred.clear()
            nap = _LONGEST_NAP_S
            try:
                nap = min([nap, *(due - self._clock() for due in self._look())])
                self.looked.emit()
            except MeshError as error:
                logger.warning("could not look after the leases: %s", error)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(nap):
                    await self._stirred.wait()
                await asyncio.sleep(_SETTLE_S)

    def _changed(self, entry: Entry[Subject]) -> None:
        if isinstance(entry.body, Hold | Task):
            self._stirred.set()

    def _look(self) -> Iterator[float]:
        """Do what is due, and yield the times at which more will be."""
        self._idle.clear()
        now = self._clock()
        for team in sorted({entry.event.team for entry in self._board.open(Hold)}):
            held = self._broker.held_here(team)
            live = self._broker.live(team)
            yield from (end for end in map(self._broker.ends_at, live) if end > now)
            for hold in held:
                if any(e.body.rank < hold.rank and e.body.collides(hold) for e in live):
                    self._ask_again(team, hold)
                elif hold.ttl_s and hold.expires_at:
                    yield from self._renew(team, hold, hold.ttl_s, hold.expires_at)
                elif self._broker.could_be_firm(hold):
                    self._ask_again(team, hold)  # a claim has no renewal to make it firm

    def _renew(self, team: str, hold: Hold, ttl_s: float, expires_at: float) -> Iterator[float]:
        agent = hold.holder.id_in(team)
        # The call that took the lease ends a moment after it, and is no reason to renew it.
        earned = self._active_at(agent) + ttl_s
        if (halfway := expires_at - ttl_s / 2) > self._clock():
            yield halfway
        elif earned > expires_at + _SETTLE_S:
            self._ask_again(team, hold.model_copy(update={"expires_at": earned}))
        else:
            self._idle.add(agent)

    def _ask_again(self, team: str, wanted: Hold) -> None:
        """A renewal is a new request. So is the check that a better hold still exists."""

        async def ask() -> None:
            try:
                await self._broker.ask(
                    team, wanted, lambda verdict: self._act(team, wanted, verdict)
                )
            finally:
                self._asking.discard(wanted.id)

        if wanted.id not in self._asking:
            self._asking.add(wanted.id)
            self._spawn(ask())

    def _act(self, team: str, wanted: Hold, verdict: Granted | Refused) -> None:
        current = next((h for h in self._broker.held_here(team) if h.id == wanted.id), None)
        if current is None or current.revision != wanted.revision:
            self._stirred.set()
            return
        if isinstance(verdict, Refused):
            if not verdict.holders:
                self._broker.end(team, self._journal.node, current, "completed")
                return
            if verdict.holders[0].rank < current.rank:
                self._concede(team, current, verdict.holders[0])
                return
            # They are the ones to give way, and until they have this grant is not firm.
            verdict = Granted(tuple(sorted({hold.holder.device for hold in verdict.holders})))
        made_firm = current.unreachable and not verdict.unreachable
        if made_firm or wanted.expires_at != current.expires_at:
            renewed = wanted.model_copy(update={"revision": current.revision + 1})
            self._broker.grant(team, renewed, verdict)

    def _concede(self, team: str, mine: Hold, winner: Hold) -> None:
        conflict = Conflict(
            id=derived_id("c", mine.id, winner.id),
            cause="claim" if mine.is_claim else "lease",
            first=winner.holder,
            second=mine.holder,
            resources=tuple(winner.touches(mine.resources, mine.repository)),
            inherited=mine.inherited,
        )
        self._journal.write(team, self._journal.node, self._broker.ending(mine, "lost"), conflict)
