"""Every agent that this device knows of: its own, and those that other members publish."""

import logging
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from pydantic import ValidationError

from mcp_node.agents.model import Agent, Conversation, Profile, agent_id
from mcp_node.agents.teams import Teams
from mesh.device import Device, DeviceId, Published
from mesh.errors import MeshError
from mesh.names import fold
from mesh.signals import Signal

logger = logging.getLogger(__name__)

_SLOT = "agent/"
_PUBLIC = set(Profile.model_fields)
_SCHEMA = ["CREATE TABLE agents (id TEXT PRIMARY KEY, agent TEXT NOT NULL);"]

# Every call makes an agent "seen". Telling the mesh each time would be most of its traffic.
_PUBLISH_SEEN_AFTER_S = 300


class Registry:
    def __init__(self, device: Device, teams: Teams) -> None:
        self._device = device
        self._store = device.store
        self._teams = teams
        self._by_id: dict[str, Agent] = {}
        self._by_team: dict[str, dict[str, Agent]] = {}
        self._by_conversation: dict[Conversation, Agent] = {}
        self._seen: dict[str, float] = {}

        self.changed: Signal[[Agent]] = Signal()
        """An agent, here or elsewhere, is new or different. Emitted in a transaction."""
        self.removed: Signal[[Agent]] = Signal()
        """An agent has unregistered, or can no longer be seen from here. In a transaction."""
        self.greeters: list[Callable[[Agent], dict[str, Any]]] = []
        """Each adds fields to the result of `register_agent`."""

        self._store.migrate("agents", _SCHEMA)
        with self._store.transaction():
            for row in self._store.all("SELECT agent FROM agents"):
                self._load(Agent.model_validate_json(row["agent"]))
            for record in list(device.published(_SLOT)):
                self._learn(record)
        device.watch(_SLOT, self._learn)
        teams.sharing_changed.connect(self._publish_team)

    def __iter__(self) -> Iterator[Agent]:
        return iter(list(self._by_id.values()))

    def get(self, identifier: str) -> Agent | None:
        return self._by_id.get(identifier)

    def named_here(self, team: str, name: str) -> Agent | None:
        return self._by_id.get(agent_id(self._device.id, team, name))

    def of_conversation(self, conversation: Conversation) -> Agent | None:
        return self._by_conversation.get(conversation)

    def in_team(self, team: str) -> list[Agent]:
        """A local team has only this device's agents, whatever others call theirs."""
        agents = self._by_team.get(fold(team), {}).values()
        if self._teams.is_shared(team):
            return list(agents)
        return [agent for agent in agents if self.is_local(agent)]

    def is_local(self, agent: Agent) -> bool:
        return agent.device == self._device.id

    def online(self, agent: Agent) -> bool:
        return agent.attached and (self.is_local(agent) or self._device.online(agent.device))

    def last_seen_at(self, agent: Agent) -> float:
        return self._seen.get(agent.id, agent.last_seen_at)

    def device_name(self, device: str) -> str | None:
        """None for a device that is not a member, or is one no longer."""
        if device == self._device.id:
            return self._device.name
        member = self._device.member(DeviceId(device))
        return member.name if member else None

    def address(self, agent: Agent) -> str:
        return f"{agent.name}:{self.device_name(agent.device) or '?'}"

    def create(self, team: str, name: str, **fields: Any) -> Agent:
        """Add an agent of this device."""
        now = time.time()
        profile = Profile(team=team, name=name, arrived_at=now, last_seen_at=now)
        self._teams.note(profile.team)
        identifier = agent_id(self._device.id, profile.team, profile.name)
        return self._save(Agent(id=identifier, device=self._device.id, **dict(profile) | fields))

    def update(self, agent: Agent, **changes: Any) -> Agent:
        """Change an agent of this device, and tell the mesh if anything is different."""
        current = self._by_id.get(agent.id)
        if current is None:
            raise MeshError("unknown_agent", f"{agent.name} has unregistered. Register again.")
        if all(getattr(current, field) == value for field, value in changes.items()):
            return current
        changed = dict(current) | {"last_seen_at": self.last_seen_at(current)} | changes
        if (changed["branch"], changed["worktree"]) != (current.branch, current.worktree):
            changed["arrived_at"] = time.time()
        return self._save(Agent(**changed))

    def touch(self, agent: Agent) -> None:
        self._seen[agent.id] = now = time.time()
        if now - agent.last_seen_at > _PUBLISH_SEEN_AFTER_S:
            self.update(agent, last_seen_at=now)

    def remove(self, agent: Agent) -> None:
        """Take away an agent of this device. Its unread mail waits for the name's return."""
        with self._store.transaction():
            self._store.execute("DELETE FROM agents WHERE id = ?", (agent.id,))
            self._replace(agent.id, None)
            self._publish(agent.id, None)

    def _load(self, agent: Agent) -> None:
        if agent.device == self._device.id:
            self._index(agent.id, agent)
            return
        # The device has left its mesh, and has a new key. Its agents stay.
        self._store.execute("DELETE FROM agents WHERE id = ?", (agent.id,))
        identifier = agent_id(self._device.id, agent.team, agent.name)
        self._save(agent.model_copy(update={"id": identifier, "device": self._device.id}))

    def _save(self, agent: Agent) -> Agent:
        with self._store.transaction():
            self._store.execute(
                "INSERT OR REPLACE INTO agents VALUES (?, ?)", (agent.id, agent.model_dump_json())
            )
            self._replace(agent.id, agent)
            self._publish(agent.id, agent)
        return agent

    def _publish(self, identifier: str, agent: Agent | None) -> None:
        self._device.publish(_SLOT + identifier, self._public_form(agent))

    def _public_form(self, agent: Agent | None) -> bytes | None:
        if agent is None or not self._teams.is_shared(agent.team):
            return None
        return agent.model_dump_json(include=_PUBLIC).encode()

    def _publish_team(self, team: str) -> None:
        for agent in self.in_team(team):
            if self.is_local(agent):
                self._publish(agent.id, agent)

    def _learn(self, record: Published) -> None:
        identifier = record.slot.removeprefix(_SLOT)
        known = self._by_id.get(identifier)
        if known and known.device != record.author:
            return
        agent = _read(record, identifier)
        if record.author != self._device.id:
            self._replace(identifier, agent)
        elif known is None and agent:
            # The database was lost or is old, and the mesh remembers this agent for us.
            self._save(agent.model_copy(update={"attached": False}))
        elif known and record.value != self._public_form(known):
            self._publish(identifier, known)

    def _replace(self, identifier: str, agent: Agent | None) -> None:
        old = self._by_id.get(identifier)
        self._store.on_rollback(partial(self._index, identifier, old))
        self._index(identifier, agent)
        if agent:
            self.changed.emit(agent)
        elif old:
            self._seen.pop(identifier, None)
            self.removed.emit(old)

    def _index(self, identifier: str, agent: Agent | None) -> None:
        if old := self._by_id.pop(identifier, None):
            del self._by_team[fold(old.team)][identifier]
            if old.conversation and self._by_conversation.get(old.conversation) is old:
                del self._by_conversation[old.conversation]
        if agent:
            self._by_id[identifier] = agent
            self._by_team.setdefault(fold(agent.team), {})[identifier] = agent
            if agent.conversation:
                self._by_conversation[agent.conversation] = agent


def _read(record: Published, identifier: str) -> Agent | None:
    if record.value is None:
        return None
    try:
        profile = Profile.model_validate_json(record.value)
    except (ValidationError, MeshError):
        logger.warning("ignored a malformed agent published by %s", record.author)
        return None
    if identifier != agent_id(record.author, profile.team, profile.name):
        return None
    return Agent(id=identifier, device=record.author, **dict(profile))
