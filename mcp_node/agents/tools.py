"""The operations by which agents come, go and see each other."""

from os.path import expanduser, realpath
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from mcp_node.agents.caller import Caller
from mcp_node.agents.conversations import Conversations
from mcp_node.agents.model import Agent
from mcp_node.agents.project import detect
from mcp_node.agents.registry import Registry
from mcp_node.agents.teams import Teams
from mcp_node.operations import Args, Done, Result, first_page, operation
from mcp_node.validation import AgentName, Label, TeamName, Time, near_matches
from mesh.device import Device
from mesh.errors import MeshError
from mesh.names import fold

# cross-agent-teams-mcp takes these to learn how to wake a host. Our adapters find that out.
_UNNEEDED = frozenset(
    "agent_type_name auth_token_ref base_url channel_session_id claude_ui_pid delivery device "
    "identity_key session_id thread_id ui_pid ws_url".split()
)


class RegisterAgent(Args):
    name: AgentName
    team: TeamName | None = Field(None, description="Default: the repository's name")
    role: Label | None = None
    capabilities: tuple[Label, ...] | None = Field(None, max_length=32)
    model: Label | None = None
    project_dir: str | None = Field(None, max_length=1024, pattern=r"^[^\x00]*$")
    takeover: bool = Field(False, description="Take the name from a live conversation")
    agent_type: SkipJsonSchema[Label | None] = None

    @model_validator(mode="before")
    @classmethod
    def _drop_unneeded(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in given.items() if name not in _UNNEEDED}


class Registered(Result):
    """Other features add fields, such as the team's briefs."""

    model_config = ConfigDict(extra="allow")

    agent_id: str
    name: str
    team: str
    device: str
    address: str
    visible_to: str


class Unregistered(Done):
    agent_id: str
    team: str
    name: str


class ListAgents(Args):
    team: TeamName | None = Field(None, description="Default: yours")
    offset: int = Field(0, ge=0)


class Listed(Result):
    agent_id: str
    name: str
    device: str
    address: str
    owner: str
    team: str
    role: str
    agent_type: str
    model: str | None
    capabilities: tuple[str, ...]
    branch: str | None
    worktree: str | None
    online: bool
    last_seen_at: Time


class Agents(Result):
    you: str | None
    agents: list[Listed]
    next_offset: int | None


class AgentId(Args):
    agent_id: str


class ShareTeam(Args):
    team: TeamName
    shared: bool


class TeamSummary(Result):
    name: str
    shared: bool
    agents: int
    online: int
    devices: list[str]


class TeamSummaries(Result):
    teams: list[TeamSummary]


class AgentTools:
    def __init__(
        self, device: Device, teams: Teams, agents: Registry, conversations: Conversations
    ) -> None:
        self._device = device
        self._teams = teams
        self._agents = agents
        self._conversations = conversations

    @operation(toolset="mail")
    async def register_agent(self, caller: Caller, args: RegisterAgent) -> Registered:
        """Join a team under a name, once per conversation. Others then reach you at name:device."""
        if caller.conversation is None and caller.client.door == "http":
            raise MeshError(
                "invalid_request",
                "This connection keeps no session, so it cannot hold a name. "
                "Name the agent in the URL instead: /mcp?name=NAME&team=TEAM.",
            )
        folder = caller.cwd
        if args.project_dir:
            folder = Path(realpath((caller.cwd or Path.home()) / expanduser(args.project_dir)))
        project = await detect(folder)
        given = {"role", "capabilities", "model", "agent_type"} & args.model_fields_set
        agent = self._conversations.register(
            caller,
            args.team or caller.client.team or project.team,
            args.name,
            project,
            takeover=args.takeover,
            **{field: getattr(args, field) for field in given},
        )
        welcome = {k: v for greet in self._agents.greeters for k, v in greet(agent).items()}
        return Registered(
            agent_id=agent.id,
            name=agent.name,
            team=agent.team,
            device=self._device.name,
            address=self._agents.address(agent),
            visible_to=self._audience(agent.team),
            **welcome,
        )

    @operation(toolset="mail")
    def unregister_self(self, caller: Caller, args: Args) -> Unregistered:
        """Leave the team and free your leases. Unread mail waits for the name's return."""
        caller.refuse_subagent()
        caller.client.name = None  # or a client that registers by itself would do so again
        return self._remove(caller.agent)

    @operation(toolset="mail", read_only=True)
    def list_agents(self, caller: Caller, args: ListAgents) -> Agents:
        """The agents of a team on all devices, with their addresses and who is online."""
        me = caller.known_agent
        team = args.team or (me.team if me else None)
        if team:
            found = self._agents.in_team(team)
        else:
            found = [agent for name in self._team_names() for agent in self._agents.in_team(name)]
        found.sort(key=lambda agent: (fold(agent.team), fold(agent.name), agent.device))
        page, more = first_page(map(self._listed, found[args.offset :]), caller.room)
        return Agents(
            you=self._agents.address(me) if me else None,
            agents=page,
            next_offset=args.offset + len(page) if more else None,
        )

    @operation()
    def delete_agent(self, caller: Caller, args: AgentId) -> Unregistered:
        """Unregister an agent of this device."""
        agent = self._agents.get(args.agent_id)
        if agent is None or not self._agents.is_local(agent):
            raise MeshError(
                "unknown_agent", "No agent of this device has that id. `mesh agents` lists them."
            )
        return self._remove(agent)

    @operation(read_only=True)
    def summarise_teams(self, caller: Caller, args: Args) -> TeamSummaries:
        """Every team that this device knows of."""
        return TeamSummaries(teams=[self._summary(name) for name in self._team_names()])

    @operation()
    def share_team(self, caller: Caller, args: ShareTeam) -> TeamSummary:
        """Show a team's agents and work to the mesh, or keep them on this device."""
        names = self._team_names()
        if fold(args.team) not in map(fold, names):
            # A team may be made local before its first agent, but a typo must not pass for that.
            if args.shared:
                choices = ", ".join(near_matches(args.team, names) or names) or "none yet"
                raise MeshError(
                    "unknown_team", f"There is no team {args.team!r}. Known: {choices}."
                )
            caller.notes.append(
                f"No agent has used the team {args.team!r} yet. Check its spelling."
            )
        self._teams.set_shared(args.team, args.shared)
        return self._summary(args.team)

    def _remove(self, agent: Agent) -> Unregistered:
        self._agents.remove(agent)
        return Unregistered(agent_id=agent.id, team=agent.team, name=agent.name)

    def _audience(self, team: str) -> str:
        if self._device.mesh is None:
            return "this device only"
        if self._teams.is_shared(team):
            return f"the mesh {self._device.mesh.name}"
        return f"this device only, until your user runs: mesh team share {team}"

    def _team_names(self) -> list[str]:
        names = [*(agent.team for agent in self._agents), *self._teams.names()]
        return sorted({fold(name): name for name in names}.values(), key=fold)

    def _summary(self, team: str) -> TeamSummary:
        agents = self._agents.in_team(team)
        return TeamSummary(
            name=team,
            shared=self._teams.is_shared(team),
            agents=len(agents),
            online=sum(map(self._agents.online, agents)),
            devices=sorted({self._agents.device_name(agent.device) or "?" for agent in agents}),
        )

    def _listed(self, agent: Agent) -> Listed:
        return Listed.model_validate(
            vars(agent)
            | {
                "agent_id": agent.id,
                "device": self._agents.device_name(agent.device) or "?",
                "address": self._agents.address(agent),
                "online": self._agents.online(agent),
                "last_seen_at": self._agents.last_seen_at(agent),
            }
        )
