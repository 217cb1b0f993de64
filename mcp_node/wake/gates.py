"""The node's side of `mesh hook`, and the note about unread mail on a tool's result."""

import time
from pathlib import Path
from typing import Literal

from mcp_node.agents.caller import Caller
from mcp_node.agents.model import Agent, Conversation
from mcp_node.core import Core
from mcp_node.hooks import Speaker
from mcp_node.hosts.adapter import SharedProcess
from mcp_node.hosts.events import PREFIX
from mcp_node.operations import Args, Operation, Result, operation
from mcp_node.wake.budget import Budget
from mcp_node.wake.daemons import Daemons
from mcp_node.wake.mutes import Mutes
from mcp_node.wake.terminals import Terminals, adapter, terminal_of
from mcp_node.wake.waker import MOST_COUNTED, Waker, call_to_read

_SCHEMA = ["CREATE TABLE stop_gates (agent_id TEXT PRIMARY KEY, event_id INTEGER NOT NULL);"]
_TWIN_WINDOW_S = 10


class Event(Args):
    """`mcp_node.hosts.events` explains the kinds."""

    host: str
    kind: Literal["start", "shown", "prompt", "tool", "stop"]
    session: str
    parent_pid: int
    cwd: Path | None = None
    source: str | None = None
    subagent: bool = False
    call_id: str | None = None
    paths: tuple[Path, ...] = ()
    hint: bool = False
    typed: bool = False
    continued: bool = False
    """This turn has already been kept from ending."""
    project: bool = False
    """The hook is the repository's, not the user's."""


class Answer(Result):
    text: str | None = None


class Gates:
    def __init__(
        self, node: Core, terminals: Terminals, waker: Waker, budget: Budget, mutes: Mutes
    ) -> None:
        self._node = node
        self._terminals = terminals
        self._daemons = Daemons(node, terminals)
        self._waker = waker
        self._budget = budget
        self._mutes = mutes
        self._forgetful: set[str] = set()
        self._untold: set[str] = set()
        self._recent: dict[str, tuple[bool, float]] = {}
        node.store.migrate("stop_gates", _SCHEMA)
        node.mail.arrived.connect(lambda agent_id, _: self._untold.add(agent_id))
        node.hooks.cleared.connect(lambda agent, _: self._forgetful.add(agent.id))
        node.operations.called.connect(self._after_call)

    @operation()
    async def hook_event(self, caller: Caller, args: Event) -> Answer:
        """What a host's hook should say to the model, if anything."""
        if self._is_twin(args):
            return Answer()
        conversation = Conversation(args.host, args.session)
        if args.subagent and args.call_id:
            self._terminals.subagent_calls.append(args.call_id)
        if args.kind in ("start", "shown", "prompt") and not args.subagent:
            await self._follow(args, conversation)
        agent = self._node.agents.of_conversation(conversation)
        if args.kind == "tool":
            folder = args.cwd or caller.cwd or Path("/")
            said = await self._guard(agent, [folder / path for path in args.paths])
        else:
            said = self._speak(agent, args) if agent and not args.subagent else []
        text = " ".join(filter(None, said))
        return Answer(text=f"{PREFIX} {text}" if text else None)

    def _is_twin(self, event: Event) -> bool:
        """Whether the same event has just come through the other copy of the hook."""
        now, key = time.monotonic(), event.model_dump_json(exclude={"project", "parent_pid"})
        self._recent = {k: seen for k, seen in self._recent.items() if seen[1] > now}
        if self._recent.pop(key, (event.project,))[0] != event.project:
            return True
        self._recent[key] = event.project, now + _TWIN_WINDOW_S
        return False

    async def _follow(self, event: Event, conversation: Conversation) -> None:
        host, cleared = adapter(event.host), event.source == "clear"
        if isinstance(host, SharedProcess):
            if cleared:
                await self._daemons.follow_clear(host, conversation, event.cwd)
        elif event.source != "compact" and (terminal := terminal_of(event.parent_pid)):
            if event.kind == "prompt" and not host.prompts_show:
                self._terminals.hear_from(terminal, conversation, event.cwd)
            else:
                self._terminals.show(terminal, conversation, cleared=cleared)

    async def _guard(self, agent: Agent | None, paths: list[Path]) -> list[str | None]:
        return [await guard(agent, paths) for guard in self._node.hooks.edit_guards if paths]

    def _speak(self, agent: Agent, event: Event) -> list[str | None]:
        if event.source == "compact":
            self._forgetful.add(agent.id)
        if event.typed and event.kind != "stop":
            self._budget.refill(agent.id)
        self._waker.stir(agent)
        if event.kind == "start":
            return self._recap(agent)
        if event.kind == "stop":
            return [] if event.continued or self._is_unseen(event) else [self._hold_turn(agent)]
        if event.kind == "shown":
            return []
        if event.hint:
            self._waker.confirm(agent)
        unread = None if event.hint else self._unread(agent)
        return [*self._recap(agent), unread, *_ask(self._node.hooks.reminders, agent)]

    def _is_unseen(self, event: Event) -> bool:
        """Whether a turn has run on in a conversation that its user has since left."""
        return not adapter(event.host).prompts_show and not self._terminals.may_show(
            terminal_of(event.parent_pid), Conversation(event.host, event.session)
        )

    def _recap(self, agent: Agent) -> list[str | None]:
        if agent.id not in self._forgetful:
            return []
        self._forgetful.remove(agent.id)
        who = f"You are still {self._node.agents.address(agent)} in the team {agent.team}."
        return [who, "Do not register again.", *_ask(self._node.hooks.recaps, agent)]

    def _unread(self, agent: Agent) -> str | None:
        self._untold.discard(agent.id)
        count = self._node.mail.unread_count(agent)
        return call_to_read(count) if count else None

    def _hold_turn(self, agent: Agent) -> str | None:
        """Once for each urgent message. It costs the user a turn, so it counts as a wake."""
        store = self._node.store
        held = store.one("SELECT event_id FROM stop_gates WHERE agent_id = ?", (agent.id,))
        unread = self._node.mail.mailboxes.unread(agent.id, MOST_COUNTED)
        copies = [copy for copy in unread if copy["urgent"]]
        urgent = sorted({copy["event_id"] for copy in copies} - set(self._mutes.among(copies)))
        if not urgent or (held and urgent[-1] <= held[0]) or self._budget.exhausted(agent.id):
            return None
        with store.transaction():
            store.execute("REPLACE INTO stop_gates VALUES (?, ?)", (agent.id, urgent[-1]))
            self._budget.spend(agent.id)
        return f"Urgent mail has come. {call_to_read(len(unread))}"

    def _after_call(self, caller: Caller, called: Operation) -> None:
        agent = caller.known_agent
        if agent is None or caller.conversation is None or caller.subagent:
            return
        if called.name == "get_inbox":
            self._untold.discard(agent.id)
            self._waker.confirm(agent)
        elif agent.id in self._untold and (unread := self._unread(agent)):
            caller.notes.append(unread)
        if agent.id in self._forgetful:
            caller.notes += filter(None, self._recap(agent))


def _ask(speakers: list[Speaker], agent: Agent) -> list[str | None]:
    return [speak(agent) for speak in speakers]
