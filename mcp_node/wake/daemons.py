"""Presence for a host whose terminals share a daemon, as Codex's do.

Such a host starts a conversation's relay only at its first tool call, so a conversation that has
just been resumed has none. The daemon is asked which are open, and a stand-in speaks for those.
"""

import json
import logging
import time
from collections.abc import Mapping
from contextlib import suppress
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
_CLOSING_S = 6


class _Closed(NamedTuple):
    at: float
    cwd: Path | None


class Daemons:
    def __init__(self, node: Core, terminals: Terminals) -> None:
        self._node = node
        self._terminals = terminals
        self._conversations = node.conversations
        self._stand_ins: dict[tuple[str, str], Client] = {}
        self._closed: dict[str, _Closed] = {}
        node.store.migrate("daemons", _SCHEMA)
        for host, env in node.store.all("SELECT host, env FROM daemons"):
            self._add_stand_in(host, env)
        node.conversations.registered.connect(self._note_daemon)
        node.conversations.gone.connect(self._note_closing)
        node.conversations.may_have_closed = self._may_have_closed
        node.every(_ASK_EVERY_S, self._ask_all)

    def follow_clear(self, host: SharedProcess, fresh: Conversation, cwd: Path | None) -> None:
        """Nothing names the terminal, so it is the one in this folder that closed just then."""
        with suppress(ValueError):
            created_at = host.created_at(fresh.id)
            gaps = [
                (abs(closed.at - created_at), agent.id, agent)
                for agent in self._agents_of(fresh.host)
                if not agent.attached and (closed := self._closed.get(agent.id))
                if closed.cwd == cwd and abs(closed.at - created_at) < _CLOSING_S
            ]
            if gaps:
                self._terminals.carry_over(min(gaps)[2], fresh)
                del self._closed[min(gaps)[1]]

    def _note_daemon(self, caller: Caller) -> None:
        host = caller.conversation.host if caller.conversation else ""
        if isinstance(adapter(host), SharedProcess) and caller.client.env:
            env = json.dumps(_without_terminal(caller.client.env), sort_keys=True)
            self._node.store.execute("REPLACE INTO daemons VALUES (?, ?)", (host, env))
            self._add_stand_in(host, env)

    def _add_stand_in(self, host: str, env: str) -> None:
        self._stand_ins.setdefault((host, env), Client("stdio", program=host, env=json.loads(env)))

    def _note_closing(self, client: Client, agents: list[Agent]) -> None:
        if host_of_client(client.program):
            self._closed |= {agent.id: _Closed(time.time(), client.cwd) for agent in agents}

    def _may_have_closed(self, holder: Client, caller: Caller) -> bool:
        host = adapter(host_of_client(holder.program) or "")
        same_place = (holder.program, holder.cwd) == (caller.client.program, caller.cwd)
        return isinstance(host, SharedProcess) and same_place and not host.sees_closing(holder.env)

    async def _ask_all(self) -> None:
        for (name, _), stand_in in list(self._stand_ins.items()):
            host = adapter(name)
            assert isinstance(host, SharedProcess)
            holders = map(self._conversations.client_of, self._agents_of(name))
            if any(holder in (None, stand_in) for holder in holders):
                try:
                    self._settle(name, stand_in, await host.open_sessions(stand_in.env))
                except OSError as error:
                    logger.debug("could not ask %s: %s", name, error)

    def _settle(self, host: str, stand_in: Client, sessions: set[str]) -> None:
        for agent in self._agents_of(host):
            is_open = agent.conversation and agent.conversation.id in sessions
            holder, closed = self._conversations.client_of(agent), self._closed.get(agent.id)
            if holder is stand_in and not is_open:
                self._conversations.release(agent, stand_in)
                folder = Path(agent.project_dir) if agent.project_dir else None
                self._closed[agent.id] = _Closed(time.time() - _ASK_EVERY_S, folder)
            elif (
                holder is None and is_open and not (closed and time.time() < closed.at + _CLOSING_S)
            ):
                self._conversations.attach(agent, stand_in)

    def _agents_of(self, host: str) -> list[Agent]:
        return [a for a in self._node.agents if a.conversation and a.conversation.host == host]


def _without_terminal(env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if name.endswith("HOME")}
