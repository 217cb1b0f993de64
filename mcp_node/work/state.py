"""Reading the board: for an agent, within a result's size; for a person, whole."""

from collections.abc import Iterator
from itertools import islice
from typing import Literal, get_args

from pydantic import ConfigDict, Field
from pydantic_core import to_json

from mcp_node.agents.caller import Caller
from mcp_node.limits import PAGE_CHARACTERS
from mcp_node.operations import Args, Result, operation
from mcp_node.validation import TeamName, near_matches
from mcp_node.work import views
from mcp_node.work.arguments import Several
from mcp_node.work.desk import Desk
from mcp_node.work.events import Conflict, Party, Plan, Task
from mcp_node.work.tasks import queue_order
from mesh.errors import MeshError
from mesh.names import fold

Section = Literal["conflicts", "leases", "agents", "plans", "tasks"]

_FINISHED_SHOWN = 10


class GetState(Args):
    include: Several[Section] = ()
    offset: int = Field(0, ge=0, le=10**6, description="From next_offset, with that one section")


class AgentView(Result):
    agent_id: str
    address: str
    role: str
    capabilities: tuple[str, ...]
    online: bool
    branch: str | None
    worktree: str | None
    task_ids: list[str]


class State(Result):
    """A section that was not asked for is empty."""

    agents: list[AgentView] = Field(default_factory=list)
    tasks: list[views.TaskView | views.FinishedTask] = Field(default_factory=list)
    plans: list[views.PlanView] = Field(default_factory=list)
    leases: list[views.LeaseView] = Field(default_factory=list)
    conflicts: list[views.ConflictView] = Field(default_factory=list)
    next_offset: dict[str, int] = Field(default_factory=dict)
    """For each section that has more."""


class OfTeam(Args):
    team: TeamName | None = None


class ListTasks(OfTeam):
    finished: int = Field(_FINISHED_SHOWN, ge=0, le=100_000)


class InTeam(Result):
    """A view, with the team that it belongs to."""

    model_config = ConfigDict(extra="allow")

    team: str


class TaskList(Result):
    tasks: list[InTeam]


class LeaseList(Result):
    leases: list[InTeam]


class PlanList(Result):
    plans: list[InTeam]


class ConflictList(Result):
    conflicts: list[InTeam]


class Overview:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk

    @operation(toolset="work", read_only=True)
    def get_project_state(self, caller: Caller, args: GetState) -> State:
        """The team's agents, tasks, plans, leases and conflicts."""
        wanted = [name for name in get_args(Section) if name in args.include or not args.include]
        state, room = State(), min(caller.room, PAGE_CHARACTERS) - 200
        for done, name in enumerate(wanted):
            # The sections that are usually short come first, and leave the rest what they spare.
            floor = room - room // (len(wanted) - done)
            shown = getattr(state, name)
            for item in islice(self._section(name, caller.agent.team), args.offset, None):
                size = len(to_json(item).decode()) + 1
                if room - size < floor:
                    state.next_offset[name] = args.offset + len(shown)
                    break
                room -= size
                shown.append(item)
        return state

    @operation(read_only=True)
    def list_tasks(self, caller: Caller, args: ListTasks) -> TaskList:
        """The open tasks and the latest finished ones, of one team or of all."""
        return TaskList(
            tasks=[
                InTeam(team=team, **task.model_dump(mode="json"))
                for team in self._teams(args.team)
                for task in self._tasks(team, args.finished)
            ]
        )

    @operation(read_only=True)
    def list_leases(self, caller: Caller, args: OfTeam) -> LeaseList:
        """The live leases of one team or of all."""
        return LeaseList(leases=self._across_teams("leases", args.team))

    @operation(read_only=True)
    def list_plans(self, caller: Caller, args: OfTeam) -> PlanList:
        """The current plans of one team or of all."""
        return PlanList(plans=self._across_teams("plans", args.team))

    @operation(read_only=True)
    def list_conflicts(self, caller: Caller, args: OfTeam) -> ConflictList:
        """The open conflicts of one team or of all."""
        return ConflictList(conflicts=self._across_teams("conflicts", args.team))

    def _across_teams(self, section: Section, only: str | None) -> list[InTeam]:
        return [
            InTeam(team=team, **item.model_dump(mode="json"))
            for team in self._teams(only)
            for item in self._section(section, team)
        ]

    def _teams(self, team: str | None) -> list[str]:
        known = sorted({*self._desk.board.teams(), *(fold(a.team) for a in self._desk.agents)})
        if team and fold(team) not in known:
            choices = ", ".join(near_matches(team, known) or known) or "none yet"
            raise MeshError("unknown_team", f"There is no team {team!r}. Known: {choices}.")
        return [team] if team else known

    def _section(self, name: str, team: str) -> Iterator[Result]:
        desk = self._desk
        match name:
            case "conflicts":
                return (views.conflict_view(desk, e.body) for e in desk.board.open(Conflict, team))
            case "leases":
                return (views.lease_view(desk, team, h) for h in desk.holds(team) if not h.is_claim)
            case "plans":
                return (views.plan_view(desk, e.body) for e in desk.board.open(Plan, team))
            case "agents":
                return self._agents(team)
            case _:
                return self._tasks(team, _FINISHED_SHOWN)

    def _tasks(self, team: str, finished: int) -> Iterator[Result]:
        desk, claims = self._desk, self._desk.claims(team)
        tasks = [entry.body for entry in desk.board.open(Task, team)]
        for task in sorted(tasks, key=lambda task: (task.id not in claims, queue_order(task))):
            yield views.task_view(desk, team, task, claims.get(task.id))
        for closing in desk.board.finished_tasks(team, finished):
            yield views.finished_view(desk, closing)

    def _agents(self, team: str) -> Iterator[Result]:
        agents, claims = self._desk.agents, self._desk.claims(team)
        for agent in sorted(
            agents.in_team(team), key=lambda a: (not agents.online(a), a.name, a.id)
        ):
            yield AgentView(
                agent_id=agent.id,
                address=agents.address(agent),
                online=agents.online(agent),
                task_ids=[
                    task for task, claim in claims.items() if claim.holder == Party.of(agent)
                ],
                **dict(agent),
            )
