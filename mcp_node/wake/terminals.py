"""Which conversation each host has open, so that identity and presence follow the terminal.

Few hosts name the conversation in a call. The rest is pieced together from hooks: a relay and a
hook with the same parent process belong to the same terminal. What is learnt is kept on disk,
because an idle host says nothing more after the node restarts.
"""

import time
from collections import deque
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import psutil

from mcp_node import hosts
from mcp_node.agents.caller import Caller, Client
from mcp_node.agents.model import Agent, Conversation
from mcp_node.core import Core
from mcp_node.hosts.adapter import Adapter, SharedProcess

_SCHEMA = [
    """
    -- The conversation that a terminal shows, or from which a relay last had a call.
    CREATE TABLE seats (seat TEXT PRIMARY KEY, session TEXT NOT NULL, at REAL NOT NULL);
    """
]
_SEAT_LIFETIME_S = 90 * 86_400
_LAUNCHERS = frozenset({"sh", "bash", "dash", "zsh", "fish", "uv", "uvx"})

_host_of = lru_cache(hosts.host_of_client)


@cache
def adapter(host: str) -> Adapter:
    live = hosts.facet(host, "live") if host in hosts.NAMES else None
    return live.ADAPTER if live else Adapter()


def terminal_of(pid: int | None) -> str | None:
    """Names the host that is `pid`, or started it. The start time guards against a reused id."""
    try:
        process = psutil.Process(pid) if pid else None
        while process and process.name() in _LAUNCHERS:
            process = process.parent()
        return f"{process.pid}@{process.create_time():.0f}" if process else None
    except psutil.Error:
        return None


@dataclass
class _Relay:
    host: str
    terminal: str | None
    session: str | None


class Terminals:
    def __init__(self, node: Core) -> None:
        self._node = node
        self._store = node.store
        self._conversations = node.conversations
        self._relays: dict[Client, _Relay] = {}
        self.subagent_calls: deque[str] = deque(maxlen=256)
        self._store.migrate("terminals", _SCHEMA)
        self._store.execute("DELETE FROM seats WHERE at < ?", (time.time() - _SEAT_LIFETIME_S,))
        node.conversations.recognisers.append(self._recognise)
        node.conversations.gone.connect(lambda client, _: self._relays.pop(client, None))

    def shows(self, client: Client, conversation: Conversation) -> bool:
        """False if the client's terminal is known to show something else."""
        relay = self._relays.get(client)
        return relay is None or self.may_show(relay.terminal, conversation)

    def may_show(self, terminal: str | None, conversation: Conversation) -> bool:
        return self._seated(terminal) in (None, conversation.id)

    def show(self, terminal: str, conversation: Conversation, *, cleared: bool) -> None:
        """The terminal has turned to this conversation. An empty id stands for its start page."""
        if self._seated(terminal) == conversation.id and not cleared:
            return
        with self._store.transaction():
            self._seat(terminal, conversation.id)
            if not conversation.id:
                return
            for client in self._clients_in(terminal, conversation.host):
                self._turn_to(client, conversation, cleared=cleared)

    def hear_from(self, terminal: str, conversation: Conversation, cwd: Path | None) -> None:
        """A host that runs several conversations at once has started a turn in this one."""
        agent = self._node.agents.of_conversation(conversation)
        for client in self._clients_in(terminal, conversation.host):
            if agent and client.cwd == cwd:
                self._conversations.attach(agent, client)

    def carry_over(self, agent: Agent, conversation: Conversation) -> None:
        """After `/clear`: the same agent, in a conversation that has none."""
        if agent.conversation and not self._node.agents.of_conversation(conversation):
            with self._store.transaction():
                moved = self._node.agents.update(agent, conversation=conversation)
                self._node.hooks.cleared.emit(moved, agent.conversation)

    def _turn_to(self, client: Client, conversation: Conversation, *, cleared: bool) -> None:
        for agent in self._conversations.agents_of(client):
            # A name that was taken before any hook had named the conversation stays with it too.
            if cleared or agent.conversation == (conversation.host, client.id):
                self.carry_over(agent, conversation)
        resumed = self._node.agents.of_conversation(conversation)
        for agent in self._conversations.agents_of(client):
            if agent is not resumed:
                self._conversations.release(agent, client)
        if resumed:
            self._conversations.attach(resumed, client)
        self._note_call(client, self._relays[client], conversation.id)

    def _clients_in(self, terminal: str, host: str) -> list[Client]:
        return [
            c
            for c, relay in self._relays.items()
            if (relay.host, relay.terminal) == (host, terminal)
        ]

    def _recognise(self, caller: Caller, meta: dict[str, Any], arguments: dict[str, Any]) -> None:
        client = caller.client
        if (host := _host_of(client.program)) is None:
            return
        origin = adapter(host).origin(client, meta, arguments)
        caller.longest_wait_s = adapter(host).longest_wait_s
        caller.subagent = origin.subagent or origin.call_id in self.subagent_calls
        session = origin.session if isinstance(origin.session, str) else None
        if client.door == "stdio":
            relay = self._relays.get(client) or self._meet(client, host)
            if session and not caller.subagent:
                self._note_call(client, relay, session)
            session = session or relay.session
        if session := session or client.id:
            caller.conversation = Conversation(host, session)

    def _meet(self, client: Client, host: str) -> _Relay:
        shared = isinstance(adapter(host), SharedProcess)
        terminal = None if shared else terminal_of(client.host_pid)
        session = self._seated(terminal) or self._seated(client.id)
        return self._relays.setdefault(client, _Relay(host, terminal, session))

    def _note_call(self, client: Client, relay: _Relay, session: str) -> None:
        if relay.session != session:
            relay.session = session
            self._seat(client.id, session)

    def _seat(self, seat: str, session: str) -> None:
        self._store.execute("REPLACE INTO seats VALUES (?, ?, ?)", (seat, session, time.time()))

    def _seated(self, seat: str | None) -> str | None:
        row = self._store.one("SELECT session FROM seats WHERE seat = ?", (seat,))
        return row[0] if row else None
