"""Waking an idle agent for its mail.

An agent with mail to be woken for has one task, which looks again whenever it is stirred: by more
mail, the end of a turn, or its user typing. One hint covers all the mail there is.

| `wake_status` | Means |
|---|---|
| `pending` | Not yet: the agent is offline or in a turn. |
| `held` | Its budget is spent, or the sender is muted. |
| `posted` | The host has the hint. |
| `woken` | A turn started with the hint, or the agent then read its inbox. |
| `skipped` | No wake was wanted, needed or possible. |
| `failed` | Every try came to nothing. |
"""

import asyncio
import logging
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from mcp_node.agents.caller import Client
from mcp_node.agents.model import Agent
from mcp_node.core import Core, Problem
from mcp_node.hosts.adapter import Busy, NoRoute, Unwakeable
from mcp_node.hosts.events import PREFIX
from mcp_node.mail.letters import WakeStatus
from mcp_node.mail.post import Unread
from mcp_node.wake.budget import Budget
from mcp_node.wake.mutes import Mutes
from mcp_node.wake.notices import Notices
from mcp_node.wake.terminals import Terminals, adapter
from mesh.store import Row

logger = logging.getLogger(__name__)

MOST_COUNTED = 10_000

# Long enough for a burst to arrive, and for a reader that is waiting to take its mail.
_GATHER_S = 0.05
_HOST_TIMEOUT_S = 15
_TRIES = 3
_SHORTEST_LOOK_S, _LONGEST_LOOK_S = 0.1, 2


def call_to_read(count: int) -> str:
    """Holds nothing that a sender chose, not even its name. Codex needs the tool's full name."""
    return (
        f"You have {count} unread message{'s' * (count != 1)}. "
        "Call the get_inbox tool of the mesh server (mcp__mesh__get_inbox)."
    )


@dataclass
class _Alarm:
    arrived: list[int] = field(default_factory=list)
    """Event ids that have yet to be looked at."""
    due: dict[int, Row] = field(default_factory=dict)
    """The mail that the next hint is for, or that the last one was for."""
    unlabelled: list[int] = field(default_factory=list)
    label: tuple[WakeStatus, str | None] = ("pending", None)
    tries: int = 0
    retry_at: float = 0
    look_s: float = _SHORTEST_LOOK_S
    stirred: asyncio.Event = field(default_factory=asyncio.Event)


class Waker:
    def __init__(
        self, node: Core, terminals: Terminals, budget: Budget, mutes: Mutes, retry_after_s: float
    ) -> None:
        self._node = node
        self._mail = node.mail
        self._terminals = terminals
        self._budget = budget
        self._mutes = mutes
        self._retry_after_s = retry_after_s
        self._notices = Notices(node)
        self._alarms: dict[str, _Alarm] = {}
        self._failures: dict[str, str] = {}
        self._hints = int(time.time()) % 10_000
        node.mail.arrived.connect(self._arrived)
        node.conversations.reachable.connect(self.catch_up)
        mutes.changed.connect(self._catch_up_all)

    def stir(self, agent: Agent) -> None:
        if alarm := self._alarms.get(agent.id):
            alarm.look_s = _SHORTEST_LOOK_S
            alarm.stirred.set()

    def catch_up(self, agent: Agent) -> None:
        """Take up the mail that came while the agent was away, or the node was down."""
        for unread in self._mail.unread(agent, MOST_COUNTED):
            self._arrived(agent.id, unread)

    def confirm(self, agent: Agent) -> None:
        """The agent has acted on a hint."""
        alarm = self._alarms.get(agent.id)
        if alarm and alarm.tries:
            self._settle(agent, alarm, "woken")
            self._failures.pop(agent.id, None)
            self.stir(agent)

    def problems(self) -> list[Problem]:
        return [
            ("wake_failed", f"Mail could not wake {agent.name}: {reason}. Run `mesh doctor`.")
            for agent_id, reason in self._failures.items()
            if (agent := self._node.agents.get(agent_id)) and agent.attached
        ]

    def _catch_up_all(self) -> None:
        for agent in self._node.agents:
            if self._node.conversations.client_of(agent):
                self.catch_up(agent)

    def _arrived(self, agent_id: str, unread: Unread) -> None:
        if unread.wake_status not in ("pending", "held", "posted"):
            return
        if agent_id not in self._alarms:
            self._alarms[agent_id] = _Alarm()
            self._node.spawn(self._attend(agent_id, self._alarms[agent_id]))
        self._alarms[agent_id].arrived.append(unread.event_id)
        self._alarms[agent_id].stirred.set()

    async def _attend(self, agent_id: str, alarm: _Alarm) -> None:
        try:
            while alarm.arrived or alarm.due:
                await asyncio.sleep(_GATHER_S)
                alarm.stirred.clear()
                if (agent := self._node.agents.get(agent_id)) is None:
                    return
                self._sort(agent, alarm)
                pause_s = await self._look(agent, alarm) if alarm.due else 0
                with suppress(TimeoutError):
                    async with asyncio.timeout(pause_s):
                        await alarm.stirred.wait()
        finally:
            del self._alarms[agent_id]

    def _sort(self, agent: Agent, alarm: _Alarm) -> None:
        """Let go of what has been read, and take in what has arrived."""
        # Mail is read oldest first, so a long backlog need not be gone through at each look.
        if alarm.due and not self._unread(agent, [next(iter(alarm.due))]):
            alarm.due = self._unread(agent, alarm.due)
        if not alarm.due:
            alarm.tries, alarm.retry_at = 0, 0
        arrived, alarm.arrived = self._unread(agent, alarm.arrived), []
        muted = self._mutes.among(arrived.values())
        self._mail.set_wake(agent, muted, "held", "the recipient's user has muted the sender")
        for event_id in muted:
            del arrived[event_id]
            alarm.due.pop(event_id, None)
        alarm.due |= arrived
        alarm.unlabelled += arrived

    async def _look(self, agent: Agent, alarm: _Alarm) -> float:
        """Do what can be done now, and return the seconds until it is worth looking again."""
        client = self._node.conversations.client_of(agent)
        if agent.conversation is None and client is None:
            return self._settle(agent, alarm, "skipped", "no conversation has this name")
        if client is None:
            return self._settle(
                agent, alarm, "pending", "it is offline, and is told when it resumes"
            )
        if (wait_s := alarm.retry_at - time.monotonic()) > 0:
            self._label(agent, alarm, *alarm.label)
            return wait_s
        if alarm.tries >= _TRIES:
            reason = alarm.label[1] or "its host took each hint and started no turn"
            self._failures[agent.id] = reason
            logger.warning("could not wake %s: %s", agent.name, reason)
            return self._settle(agent, alarm, "failed", reason)
        if spent := self._budget.exhausted(agent.id):
            wait_s, limit = spent
            fresh = [alarm.due[event_id] for event_id in alarm.unlabelled if event_id in alarm.due]
            if news := fresh if alarm.label[0] == "held" else list(alarm.due.values()):
                self._notices.budget_spent(agent, limit, news)
            self._label(agent, alarm, "held", f"the recipient has used up its {limit}")
            return min(wait_s, 600)
        return await self._wake(agent, client, alarm)

    async def _wake(self, agent: Agent, client: Client, alarm: _Alarm) -> float:
        label: tuple[WakeStatus, str | None] = ("posted", None)
        # Counted first, because the turn may start, and be confirmed, before the host answers.
        alarm.tries += 1
        try:
            await self._post(agent, client, alarm)
            self._budget.spend(agent.id)
        except Busy:
            alarm.tries = max(alarm.tries - 1, 0)
            self._label(agent, alarm, "pending", "it is busy, and is told when it is free")
            alarm.look_s = min(alarm.look_s * 1.5, _LONGEST_LOOK_S)
            return alarm.look_s
        except Unwakeable as refusal:
            if isinstance(refusal, NoRoute):
                self._node.spawn(self._notices.status_line(agent, client))
            return self._settle(agent, alarm, "skipped", str(refusal))
        except OSError as error:
            cause = error.strerror or str(error) or "timed out"
            label = ("pending", f"its host could not be reached ({cause})")
        self._label(agent, alarm, *label)
        alarm.retry_at = time.monotonic() + self._retry_after_s * alarm.tries
        return 0

    async def _post(self, agent: Agent, client: Client, alarm: _Alarm) -> None:
        conversation = agent.conversation
        if conversation is None or not adapter(conversation.host).has_route:
            raise NoRoute
        if self._mail.is_waiting(agent) or not self._terminals.shows(client, conversation):
            raise Busy
        # Numbered, because Claude Code drops a message that repeats the last one.
        self._hints += 1
        hint = f"{PREFIX} Wake {self._hints}. {call_to_read(self._mail.unread_count(agent))}"
        urgent = alarm.tries == 1 and any(copy["urgent"] for copy in alarm.due.values())
        async with asyncio.timeout(_HOST_TIMEOUT_S):
            await adapter(conversation.host).wake(client, conversation.id, hint, urgent=urgent)

    def _label(self, agent: Agent, alarm: _Alarm, status: WakeStatus, reason: str | None) -> None:
        event_ids = alarm.unlabelled if alarm.label == (status, reason) else list(alarm.due)
        if status != "woken":
            event_ids = list(self._unread(agent, event_ids))
        self._mail.set_wake(agent, event_ids, status, reason)
        alarm.label, alarm.unlabelled = (status, reason), []

    def _settle(
        self, agent: Agent, alarm: _Alarm, status: WakeStatus, reason: str | None = None
    ) -> float:
        self._label(agent, alarm, status, reason)
        alarm.due, alarm.tries, alarm.retry_at = {}, 0, 0
        return 0

    def _unread(self, agent: Agent, event_ids: Iterable[int]) -> dict[int, Row]:
        copies = self._mail.mailboxes.unread_among(agent.id, list(event_ids))
        return {copy["event_id"]: copy for copy in copies}
