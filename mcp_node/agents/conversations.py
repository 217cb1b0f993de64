"""Which conversation speaks for which agent, and so who is online.

An agent remembers its conversation on disk, so a conversation that resumes, or whose node has
restarted, is the same agent with nothing to present. It is attached while a client through
which that conversation has called is connected.
"""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mcp_node.agents.caller import Caller, Client
from mcp_node.agents.model import Agent, Conversation
from mcp_node.agents.project import Project, detect
from mcp_node.agents.registry import Registry
from mcp_node.eager import own_task
from mcp_node.retries import Attempt
from mcp_node.system import login_name
from mesh.errors import MeshError
from mesh.names import as_name, fold
from mesh.signals import Signal
from mesh.store import Store

Recogniser = Callable[[Caller, dict[str, Any], dict[str, Any]], None]
"""Given a caller, a call's `_meta` and its arguments: say what a host's adapter can tell of it.

It sets the caller's fields, and takes out of the arguments whatever its host's plugin put there.
When a client connects, it is asked once with no `_meta` and no arguments.
"""

# Relays come back within a second of a restart. Until then their agents are not called offline.
_RECONNECT_GRACE_S = 3


class Conversations:
    def __init__(self, store: Store, agents: Registry) -> None:
        self._store = store
        self._agents = agents
        self._clients: dict[str, list[Client]] = {}
        agents.removed.connect(self._forget)
        self.recognisers: list[Recogniser] = []
        self.registered: Signal[[Caller]] = Signal()
        """A caller has just taken a name. Emitted in the transaction."""
        self.reachable: Signal[[Agent]] = Signal()
        """An agent has gained a client."""
        self.gone: Signal[[Client, list[Agent]]] = Signal()
        """A client has disconnected, and these agents went offline with it."""
        self.may_have_closed: Callable[[Client, Caller], bool] = lambda holder, caller: False
        """Whether a name may pass to the caller although its holder is still connected."""

    def client_of(self, agent: Agent) -> Client | None:
        """The newest, if its conversation is open in several places."""
        return clients[-1] if (clients := self._clients.get(agent.id)) else None

    def agents_of(self, client: Client) -> list[Agent]:
        held = [key for key, clients in self._clients.items() if client in clients]
        return [agent for key in held if (agent := self._agents.get(key))]

    async def caller(
        self,
        client: Client,
        meta: dict[str, Any],
        arguments: dict[str, Any],
        relayed: Attempt | None = None,
    ) -> Caller:
        """Who makes this MCP call."""
        caller = Caller(client, cwd=client.cwd, relayed=relayed)
        if client.id:
            caller.conversation = Conversation("custom", client.id)
        for recognise in self.recognisers:
            recognise(caller, meta, arguments)
        if caller.conversation and (agent := self._agents.of_conversation(caller.conversation)):
            caller.known_agent = agent if caller.subagent else self.attach(agent, client)
            self._agents.touch(caller.known_agent)
        elif client.name:
            await own_task()
            project = await detect(caller.cwd)
            try:
                self.register(caller, client.team or project.team, client.name, project)
            except MeshError as refusal:
                caller.nameless_because = refusal  # register_agent can still settle it
        return caller

    async def acting_as(self, name: str | None, team: str | None, cwd: Path | None) -> Agent:
        """The agent that a command runs as, by default the person. Its conversation is kept."""
        name = name or as_name(login_name())
        if team and (agent := self._agents.named_here(team, name)):
            return agent
        project = await detect(cwd)
        team = team or project.team
        return self._agents.named_here(team, name) or self._agents.create(
            team, name, agent_type="cli", **_whereabouts(project)
        )

    async def correspondent(self, team: str | None, cwd: Path | None) -> Agent:
        """The person, for mail alone. That must not tell the mesh what folder they are in."""
        if team is None:
            in_use = {fold(agent.team): agent.team for agent in self._agents}
            others = [name for folded, name in in_use.items() if folded != "default"]
            fallback = others[0] if len(others) == 1 else "default"
            team = in_use.get((await detect(cwd)).team, fallback)
        return await self.acting_as(None, team, None)

    def register(
        self,
        caller: Caller,
        team: str,
        name: str,
        project: Project,
        *,
        takeover: bool = False,
        **profile: Any,
    ) -> Agent:
        """Give a name to the caller's conversation, which lets go of any other that it had."""
        caller.refuse_subagent()
        profile |= _whereabouts(project)
        conversation = caller.conversation
        with self._store.transaction():
            agent = self._agents.named_here(team, name)
            if conversation:
                if agent and agent.conversation != conversation:
                    if not takeover:
                        self._refuse_if_live(agent, caller)
                    self._clients.pop(agent.id, None)
                previous = self._agents.of_conversation(conversation)
                if previous and previous is not agent:
                    self.detach(previous, conversation=None)
                profile |= {"conversation": conversation, "attached": True}
                if conversation.host != "custom" or "agent_type" not in profile:
                    profile["agent_type"] = conversation.host
            if agent:
                agent = self._agents.update(agent, **profile)
            else:
                agent = self._agents.create(team, name, **profile)
            self._agents.touch(agent)
            caller.known_agent = self.attach(agent, caller.client) if conversation else agent
            self.registered.emit(caller)
        return caller.known_agent

    def _refuse_if_live(self, agent: Agent, caller: Caller) -> None:
        holder = self.client_of(agent)
        # A client that was told its name holds it before it can say which conversation it serves.
        own = holder is caller.client and caller.client.name
        if agent.attached and not own and not (holder and self.may_have_closed(holder, caller)):
            raise MeshError(
                "name_in_use",
                f"A live conversation is already {agent.name!r} in the team {agent.team!r}. "
                "Choose another name, or pass takeover if your user wants to replace it.",
            )

    def check_still_speaks(self, caller: Caller) -> None:
        """For a call that has waited: meanwhile its name may have been taken over or given up."""
        agent = self._agents.get(caller.agent.id)
        if agent is None or caller.conversation not in (None, agent.conversation):
            raise MeshError(
                "unknown_agent",
                f"This conversation is no longer {caller.agent.name!r}. Call register_agent again.",
            )

    def attach(self, agent: Agent, client: Client) -> Agent:
        agent = agent if agent.attached else self._agents.update(agent, attached=True)
        if client not in (clients := self._clients.setdefault(agent.id, [])):
            clients.append(client)
            self.reachable.emit(agent)
        return agent

    def detach(self, agent: Agent, **changes: Any) -> None:
        self._clients.pop(agent.id, None)
        self._agents.update(agent, attached=False, **changes)

    def disconnected(self, client: Client) -> None:
        agents = self.agents_of(client)
        self.gone.emit(client, [agent for agent in agents if self.release(agent, client)])

    def release(self, agent: Agent, client: Client) -> bool:
        """The client no longer speaks for the agent. Says whether that left it offline."""
        self._clients[agent.id].remove(client)
        if offline := not self._clients[agent.id]:
            self.detach(agent)
        return offline

    def _forget(self, agent: Agent) -> None:
        self._store.after_commit(lambda: self._clients.pop(agent.id, None))

    async def settle_after_restart(self) -> None:
        """Mark as offline the agents whose clients went away while the node was down."""
        await asyncio.sleep(_RECONNECT_GRACE_S)
        for agent in self._agents:
            if self._agents.is_local(agent) and agent.attached and agent.id not in self._clients:
                self.detach(agent)


def _whereabouts(project: Project) -> dict[str, Any]:
    known: dict[str, Any] = {"owner": login_name()}
    if project.folder:
        known["project_dir"] = str(project.folder)
        known["worktree"] = project.worktree and str(project.worktree)
        known |= {"repository": project.repository, "branch": project.branch}
    return known
