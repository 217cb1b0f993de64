"""Runs the arbiter over the mesh: one signed call to each device of the team, all at once."""

import asyncio
import logging
import math
from collections.abc import Callable, Coroutine, Iterable
from typing import Any, TypeVar

from pydantic import ValidationError

from mcp_node.work import limits
from mcp_node.work.arbiter import Answer, Arbiter, Ask, Granted, Refused, Round, StandBack
from mcp_node.work.board import Board, Entry
from mcp_node.work.events import Closed, Ending, Hold, Party
from mcp_node.work.journal import Journal
from mcp_node.work.peers import Peers
from mesh.device import Device, DeviceId, Member
from mesh.errors import MeshError
from mesh.names import fold

logger = logging.getLogger(__name__)

T = TypeVar("T")
Spawn = Callable[[Coroutine[Any, Any, None]], object]

TOPIC = "work.ask"

# The first pause is about a round trip on a LAN: the time that the rival needs to finish.
_FIRST_PAUSE_S = 0.002
_LONGEST_PAUSE_S = 0.1

_SET_BACK_S = 60
"""More than a clock is corrected by in ordinary use."""


class Broker:
    def __init__(
        self,
        device: Device,
        board: Board,
        journal: Journal,
        peers: Peers,
        *,
        clock: Callable[[], float],
        spawn: Spawn,
        devices_in: Callable[[str], Iterable[DeviceId]],
    ) -> None:
        self._device = device
        self._board = board
        self._journal = journal
        self._peers = peers
        self._clock = clock
        self._spawn = spawn
        self._devices_in = devices_in
        self._arbiter = Arbiter()
        self._suspects: set[DeviceId] = set()
        device.on_call(TOPIC, self._serve)

    def ends_at(self, entry: Entry[Hold]) -> float:
        """When a hold runs out by this device's clock: never before it does at its holder."""
        hold = entry.body
        if hold.expires_at is None:
            return math.inf
        return min(
            entry.heard_at + hold.expires_at - entry.event.at,
            self._peers.at_the_latest(hold.holder.device, hold.expires_at),
        )

    def live(self, team: str | None) -> list[Entry[Hold]]:
        return [entry for entry in self._board.open(Hold, team) if self._is_live(entry)]

    def held_here(self, team: str) -> list[Hold]:
        """The holds of this device's agents. Any that has run out is ended first.

        Ending it is what stops a clock that is set back from reviving a lease which we have
        already let another device have.
        """
        held = []
        for entry in self._board.open(Hold, team):
            if entry.body.holder.device != self._device.id:
                continue
            if self._is_live(entry):
                held.append(entry.body)
            else:
                self.end(team, self._journal.node, entry.body, "expired")
        return held

    def could_be_firm(self, hold: Hold) -> bool:
        """Whether the members that a provisional hold could not ask are all back."""
        missed = [device for device in hold.unreachable if self._device.member(device)]
        return bool(hold.unreachable) and all(map(self._device.online, missed))

    def end(self, team: str, by: Party, hold: Hold, how: Ending) -> None:
        self._journal.write(team, by, self.ending(hold, how))

    def ending(self, hold: Hold, how: Ending) -> Closed:
        what = f"{self._journal.address(hold.holder)} on {', '.join(hold.resources)}"
        return Closed(id=hold.id, how=how, what=what[:200])

    def grant(self, team: str, wanted: Hold, verdict: Granted, ends: Iterable[Closed] = ()) -> Hold:
        # Those whom we asked have seen the id, and what one says of it could outrank our word.
        if not wanted.revision and self._board.knows(team, wanted.id):
            raise MeshError(
                "conflict",
                f"Another device used the id {wanted.id} first, so nothing was granted. "
                "Try again. `mesh log` shows which device it was.",
            )
        hold = wanted.model_copy(
            update={
                "unreachable": verdict.unreachable,
                "was_firm": wanted.was_firm or not verdict.unreachable,
                "expires_at": wanted.expires_at or (wanted.ttl_s and self._clock() + wanted.ttl_s),
            }
        )
        self._journal.write(team, hold.holder, hold, *ends)
        return hold

    async def ask(
        self,
        team: str,
        wanted: Hold,
        act: Callable[[Granted | Refused], T],
        replaces: Iterable[str] = (),
    ) -> T:
        """Ask the team for `wanted`, and `act` on the verdict in a transaction.

        It is a callback because no other request may be answered between verdict and commit.
        """
        team, replaces = fold(team), frozenset(replaces)
        loop = asyncio.get_running_loop()
        give_up_at, pause = loop.time() + limits.CONTENTION_TIMEOUT_S, _FIRST_PAUSE_S
        while True:
            ask = Ask(team=team, wanted=wanted, replaces=replaces, clock=self._clock())
            mine = self._answer(ask)
            with self._arbiter.round(ask, self._voters(team)) as asking:
                asking.hear(self._device.id, mine)
                if not (mine.rival or mine.finished):
                    await self._canvass(asking)
                verdict = asking.verdict(entry.body for entry in self.live(team))
                if isinstance(verdict, StandBack) and loop.time() > give_up_at:
                    verdict = Refused((verdict.rival,))
                if not isinstance(verdict, StandBack):
                    with self._device.store.transaction():
                        return act(verdict)
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE_S)

    def _is_live(self, entry: Entry[Hold]) -> bool:
        device, now = entry.body.holder.device, self._clock()
        if device != self._device.id and self._device.online(device):
            return True  # it says itself when the time is up, whatever happens to our clock
        # A clock that is set back must not stretch a lease by as much.
        set_back = not entry.body.is_claim and now < entry.heard_at - _SET_BACK_S
        return now < self.ends_at(entry) and not set_back

    def _voters(self, team: str) -> set[DeviceId]:
        if not self._is_shared(team):
            return {self._device.id}
        devices = {*self._devices_in(team), *self._peers.askers(team)}
        devices |= {entry.body.holder.device for entry in self.live(team)}
        return {device for device in devices if self._device.member(device)} | {self._device.id}

    async def _canvass(self, asking: Round) -> None:
        """Wait until all have answered or are out of time, or the request must stand back."""
        waiting = set(asking.voters - {self._device.id})
        if not waiting:
            return
        payload = asking.ask.model_dump_json().encode()
        over = asyncio.Event()

        def strike_off(*devices: DeviceId) -> None:
            waiting.difference_update(devices)
            if asking.rival or not waiting:
                over.set()

        async def call(device: DeviceId) -> None:
            try:
                if answer := await self._call(device, payload):
                    asking.hear(device, answer)
            finally:
                strike_off(device)

        for device in sorted(waiting):
            self._spawn(call(device))
        impatience = asyncio.get_running_loop().call_later(
            limits.SUSPECT_TIMEOUT_S, strike_off, *self._suspects
        )
        try:
            await over.wait()
        finally:
            impatience.cancel()

    async def _call(self, device: DeviceId, payload: bytes) -> Answer | None:
        try:
            reply = await self._device.call(
                device, TOPIC, payload, timeout_s=limits.ANSWER_TIMEOUT_S
            )
            answer = Answer.model_validate_json(reply)
        except (MeshError, ValidationError) as error:
            logger.debug("no answer from %s: %s", device, error)
            # One that is known to be away costs no wait, and is not to be hurried on its return.
            if self._device.online(device):
                self._suspects.add(device)
            else:
                self._suspects.discard(device)
            return None
        self._heard_from(device, answer.clock)
        own = tuple(hold for hold in answer.holders if hold.holder.device == device)
        return answer if own == answer.holders else answer.model_copy(update={"holders": own})

    async def _serve(self, sender: Member, payload: bytes) -> bytes:
        ask = Ask.model_validate_json(payload)
        if ask.wanted.holder.device != sender.id:
            raise MeshError("not_allowed", "A device may ask only for its own agents.")
        self._heard_from(sender.id, ask.clock)
        if not self._is_shared(ask.team):
            return Answer(clock=self._clock()).model_dump_json().encode()
        is_new = self._peers.note_asker(fold(ask.team), sender.id)
        answer = self._answer(ask)
        if is_new:
            await self._device.store.synced()
        return answer.model_dump_json().encode()

    def _answer(self, ask: Ask) -> Answer:
        task = ask.wanted.task_id
        if task and ask.wanted.is_claim and self._board.closing(ask.team, task):
            return Answer(finished=True, clock=self._clock())
        return self._arbiter.answer(ask, self.held_here(ask.team), self._clock())

    def _heard_from(self, device: DeviceId, clock: float) -> None:
        self._suspects.discard(device)
        self._peers.compare_clocks(device, clock)

    def _is_shared(self, team: str) -> bool:
        return self._board.key(team) == fold(team)
