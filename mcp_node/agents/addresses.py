"""Turning the `name:device` that someone typed into an agent, or into a helpful refusal."""

import unicodedata

from mcp_node.agents.model import Agent, agent_id
from mcp_node.agents.registry import Registry
from mcp_node.agents.teams import Teams
from mcp_node.validation import near_matches
from mesh.device import Device, DeviceId
from mesh.errors import MeshError
from mesh.names import fold


class Addresses:
    def __init__(self, device: Device, teams: Teams, agents: Registry) -> None:
        self._device = device
        self._teams = teams
        self._agents = agents

    def resolve(self, address: str, team: str) -> Agent:
        """The agent of `team` at `name:device`. A bare name means this device."""
        name, colon, device_name = unicodedata.normalize("NFC", address).partition(":")
        devices = self._devices(name, device_name) if colon else [self._device.id]
        for device in devices:
            if agent := self._agents.get(agent_id(device, team, name)):
                return agent
        raise self._unknown(address, team)

    def by_id(self, identifier: str) -> Agent:
        if agent := self._agents.get(identifier):
            return agent
        raise MeshError(
            "unknown_recipient",
            f"No agent has the id {identifier!r}. list_agents shows the ids of those there are.",
            suggestions=[],
        )

    def _devices(self, name: str, device_name: str) -> list[DeviceId]:
        members = self._device.named(device_name)
        if len(members) > 1:
            choices = [f"{name}:{member.name}" for member in members]
            raise MeshError(
                "ambiguous_recipient",
                f"Several devices are called {device_name!r}. Choose {' or '.join(choices)}.",
                suggestions=choices,
            )
        if not members and fold(device_name) == fold(self._device.name):
            return [self._device.id]
        return [member.id for member in members]

    def _unknown(self, address: str, team: str) -> MeshError:
        name = address.partition(":")[0]
        teammates = self._agents.in_team(team)
        near = near_matches(name, {agent.name for agent in teammates})
        suggestions = [
            self._agents.address(agent)
            for match in near
            for agent in teammates
            if fold(agent.name) == fold(match)
        ][:5]
        other_teams = {a.team for a in self._agents if fold(a.name) == fold(name)} - {team}
        if suggestions:
            advice = f"Did you mean {' or '.join(suggestions)}?"
        elif other_teams:
            advice = f"That name exists in the team {min(other_teams)!r}: name that team."
        else:
            advice = "list_agents (or `mesh agents`) shows who is there."
        if self._device.mesh and not self._teams.is_shared(team):
            advice += f" The team is local to this device until `mesh team share {team}`."
        return MeshError(
            "unknown_recipient",
            f"There is no agent {address!r} in the team {team!r}. {advice}",
            suggestions=suggestions,
        )
