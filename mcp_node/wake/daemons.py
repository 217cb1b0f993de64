"""Presence for a host whose terminals share a daemon, as Codex's do.

There a relay says little about a conversation: it starts only at the first tool call, and may be
handed on to the next conversation. So the daemon is asked which are open, and a stand-in speaks
for those that have no relay.
"""

import json
import logging
import time
from pathlib import Path
from typing import NamedTuple

from mcp_node.agents.caller import Caller, Client
from mcp_node.agents.model import Agent, Conversation
from mcp_node.core import Core
from mcp_node.hosts import host_of_client
from mcp_node.hosts.adapter import SharedProcess
from mcp_node.wake.terminals import Terminals, adapter

logger = logging.getLogger(__name__)

_SCHEMA = ["CREATE TABLE daemons (host TEXT, env TEXT, PRIMARY KEY (host, env));"]
_ASK_EVERY_S = 3
# A closed conversation was seen to stay on the daemon's list for two seconds.
_CLOSING_S = 5


class _Closing(NamedTuple):
    """A conversation closed some time between `since` and `until`."""

    since: float
    until: float
    cwd: Path | None


class Daemons:
    def __init__(self, node: Core, terminals: Terminals) -> None:
        self._node = node
        self._terminals = terminals
        self._conversations = node.conversations
        self._stand_ins: dict[tuple[str, str], Client] = {}
        self._closings: dict[str, _Closing] = {}
        self._asked_at = time.time()
        node.store.migrate("daemons", _SCHEMA)
        for host, env in node.store.all("SELECT host, env FROM daemons"):
            self._add_stand_in(host, env)
        node.conversations.registered.connect(self._note_daemon)
        node.conversations.gone.connect(self._note_closing)
        node.conversations.may_have_closed = self._may_have_closed
        node.every(_ASK_EVERY_S, self._ask_all)

    async def follow_clear(
        self, host: SharedProcess, fresh: Conversation, cwd: Path | None
    ) -> None:
        """Nothing names the terminal, so it is the one in this folder that closed just then."""
        await self._ask_all()
        began = host.created_at(fresh.id)
        gaps = {
            agent.id: max(closing.since - began, began - closing.until)
            for agent in self._agents_of(fresh.host)
            if not agent.attached and (closing := self._closings.get(agent.id))
            if closing.cwd == cwd
        }
        nearest = min(gaps, key=gaps.__getitem__, default="")
        if (agent := self._node.agents.get(nearest)) and gaps[nearest] < _CLOSING_S:
            del self._closings[nearest]
            self._terminals.carry_over(agent, fresh)

    def _note_daemon(self, caller: Caller) -> None:
        host = caller.conversation.host if caller.conversation else ""
        if isinstance(adapter(host), SharedProcess) and caller.client.env:
            self._node.store.execute(
                "REPLACE INTO daemons VALUES (?, ?)", (host, _place(caller.client))
            )
            self._add_stand_in(host, _place(caller.client))

    def _add_stand_in(self, host: str, env: str) -> None:
        self._stand_ins.setdefault((host, env), Client("stdio", program=host, env=json.loads(env)))

    def _note_closing(self, client: Client, agents: list[Agent]) -> None:
        if _shared_host(client):
            closing = _Closing(time.time(), time.time(), client.cwd)
            self._closings |= dict.fromkeys((agent.id for agent in agents), closing)

    def _may_have_closed(self, holder: Client, caller: Caller) -> bool:
        host = _shared_host(holder)
        same_place = host is _shared_host(caller.client) and holder.cwd == caller.cwd
        return host is not None and same_place and not host.sees_closing(holder.env)

    async def _ask_all(self) -> None:
        since, self._asked_at = self._asked_at, time.time()
        for (name, place), stand_in in list(self._stand_ins.items()):
            host, agents = _shared_host(stand_in), self._agents_of(name)
            try:
                sessions = await host.open_sessions(stand_in.env) if host and agents else set()
            except OSError as error:
                logger.debug("could not ask %s: %s", name, error)
                continue
            # An agent that has changed meanwhile is newer than the answer.
            for agent in (each for each in agents if self._node.agents.get(each.id) is each):
                holder = self._conversations.client_of(agent)
                if agent.conversation and agent.conversation.id in sessions:
                    self._found_open(agent, stand_in, holder)
                elif host and holder and _place(holder) == place and host.in_daemon(holder):
                    self._conversations.detach(agent)
                    cwd = holder.cwd or Path(agent.project_dir or "")
                    self._closings[agent.id] = _Closing(since, time.time(), cwd)

    def _found_open(self, agent: Agent, stand_in: Client, holder: Client | None) -> None:
        closing = self._closings.get(agent.id)
        if holder is None and not (closing and time.time() < closing.until + _CLOSING_S):
            self._conversations.attach(agent, stand_in)

    def _agents_of(self, host: str) -> list[Agent]:
        return [a for a in self._node.agents if a.conversation and a.conversation.host == host]


def _shared_host(client: Client) -> SharedProcess | None:
    host = adapter(host_of_client(client.program) or "")
    return host if isinstance(host, SharedProcess) else None


def _place(client: Client) -> str:
    """The variables that say which daemon a client belongs to."""
    return json.dumps({k: v for k, v in client.env.items() if k.endswith("HOME")}, sort_keys=True)
