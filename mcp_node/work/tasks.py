"""The queue: making tasks, finding who suits them, and finishing them."""

import time
from collections import Counter
from typing import Annotated

from pydantic import Field

from mcp_node.agents.caller import Caller
from mcp_node.agents.model import Agent
from mcp_node.operations import Args, Result, operation
from mcp_node.validation import Label
from mcp_node.work import limits
from mcp_node.work.arguments import Reference, Several
from mcp_node.work.desk import Desk
from mcp_node.work.events import Closed, Hold, Party, Priority, Task, Text, Title, new_id
from mcp_node.work.resources import Repository
from mesh.errors import MeshError
from mesh.names import fold

_RECOMMENDED = 10


class CreateTask(Args):
    title: Title
    description: Text = ""
    capabilities: Annotated[Several[Label], Field(max_length=32)] = ()
    priority: Priority = Field(0, description="Higher goes first")
    depends_on: Annotated[Several[Reference], Field(max_length=50)] = ()
    resources: Several[str] = ()
    task_id: Reference | None = Field(None, description="To amend an open task")


class TaskId(Args):
    task_id: Reference


class CompleteTask(TaskId):
    summary: Text = ""


class Created(Result):
    task_id: str


class Recommendation(Result):
    agent_id: str
    address: str
    online: bool
    reason: str


class Recommendations(Result):
    agents: list[Recommendation]


class Completed(Result):
    task_id: str
    released: list[str]
    still_held: list[str]
    now_ready: list[str]


def missing_capabilities(agent: Agent, task: Task) -> list[str]:
    has = {fold(capability) for capability in (agent.role, *agent.capabilities)}
    return [wanted for wanted in task.capabilities if fold(wanted) not in has]


def queue_order(task: Task) -> tuple[int, float, str]:
    return -task.priority, task.created_at, task.id


class Tasks:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk

    @operation(toolset="work")
    async def create_task(self, caller: Caller, args: CreateTask) -> Created:
        """Add a task to the team's queue."""
        agent, repository = await self._desk.checkouts.refresh(caller.agent)
        given = args.model_dump(exclude={"task_id"}, exclude_unset=True)
        if args.resources:
            given["resources"] = self._desk.parse(agent, args.resources)
        with self._desk.store.transaction():
            self._check_dependencies(agent.team, args)
            if args.task_id:
                old = self._desk.task(agent.team, args.task_id)
                task = Task(**dict(old) | given | {"revision": old.revision + 1})
            elif self._desk.board.count(Task, agent.team) >= limits.MAX_OPEN_TASKS:
                raise MeshError(
                    "too_large",
                    f"The team has {limits.MAX_OPEN_TASKS} open tasks. Complete some first.",
                )
            else:
                task = Task(
                    id=new_id("t"),
                    creator=Party.of(agent),
                    created_at=time.time(),
                    repository=repository,
                    **given,
                )
            self._desk.write(agent, task)
            caller.finish(result := Created(task_id=task.id))
        return result

    @operation(toolset="work", read_only=True)
    def recommend_agents(self, caller: Caller, args: TaskId) -> Recommendations:
        """Who suits a task, best first, with reasons."""
        team = caller.agent.team
        task = self._desk.task(team, args.task_id)
        holds = self._desk.holds(team)
        load = Counter(hold.holder for hold in holds if hold.is_claim)
        rated = [
            self._rate(agent, task, load[Party.of(agent)], holds)
            for agent in self._desk.agents.in_team(team)
            if Repository(agent.repository).may_be(task.repository)
        ]
        rated.sort(key=lambda pair: (pair[0], pair[1].address))
        return Recommendations(agents=[found for _, found in rated[:_RECOMMENDED]])

    @operation(toolset="work")
    def complete_task(self, caller: Caller, args: CompleteTask) -> Completed:
        """Finish a task. Frees its leases and tells whoever waits on it."""
        agent, desk = caller.agent, self._desk
        task = desk.task(agent.team, args.task_id)
        claim = desk.claims(agent.team).get(task.id)
        if claim and claim.holder != Party.of(agent):
            raise MeshError(
                "conflict",
                f"Task {task.id} is claimed by {desk.address(claim.holder)}. Leave it to them.",
                holders=desk.holders([claim]),
            )
        leases = [hold for hold in desk.held_by(agent) if not hold.is_claim]
        desk.write(
            agent, Closed(id=task.id, how="completed", what=task.title, summary=args.summary)
        )
        return Completed(
            task_id=task.id,
            released=[lease.id for lease in leases if lease.task_id == task.id],
            still_held=[lease.id for lease in leases if lease.task_id != task.id],
            now_ready=[other.id for other in desk.freed_by(agent.team, task.id)],
        )

    def _check_dependencies(self, team: str, args: CreateTask) -> None:
        board = self._desk.board
        for other in args.depends_on:
            if not (other.startswith("t-") and board.closing(team, other)):
                self._desk.task(team, other)
        # Nothing depends on a new task yet, so only an amendment can close a cycle.
        if args.task_id is None:
            return
        needed_by = dict.fromkeys(args.depends_on, args.task_id)
        reached = list(needed_by)
        for task_id in reached:
            entry = board.get(Task, team, task_id)
            for other in entry.body.depends_on if entry else ():
                if other not in needed_by:
                    needed_by[other] = task_id
                    reached.append(other)
        if args.task_id in needed_by:
            cycle = [needed_by[args.task_id], args.task_id]
            while cycle[0] != args.task_id:
                cycle.insert(0, needed_by[cycle[0]])
            raise MeshError(
                "invalid_request",
                f"That would make a dependency cycle: {' needs '.join(cycle[:20])}. "
                "Leave one of those dependencies out.",
            )

    def _rate(
        self, agent: Agent, task: Task, load: int, holds: list[Hold]
    ) -> tuple[tuple[int, ...], Recommendation]:
        missing = missing_capabilities(agent, task)
        online = self._desk.agents.online(agent)
        nearby = any(
            hold.holder == Party.of(agent) and hold.touches(task.resources, task.repository)
            for hold in holds
        )
        has = [wanted for wanted in task.capabilities if wanted not in missing]
        reasons = [
            f"has {', '.join(has)}" if has else "",
            f"lacks {', '.join(missing)}" if missing else "",
            "online" if online else "offline",
            "already holds some of its resources" if nearby else "",
            f"busy with {load} of the tasks" if load else "has no task",
        ]
        return (len(missing), not online, not nearby, load), Recommendation(
            agent_id=agent.id,
            address=self._desk.agents.address(agent),
            online=online,
            reason="; ".join(filter(None, reasons)),
        )
