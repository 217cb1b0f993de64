"""Saying what one will do and has done, and the conflicts that this brings to light."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, WithJsonSchema
from pydantic_core import to_json

from mcp_node.agents.caller import Caller
from mcp_node.agents.model import Agent
from mcp_node.operations import Args, Done, Result, first_page, operation
from mcp_node.work.arguments import Reference, Several
from mcp_node.work.desk import Desk
from mcp_node.work.events import (
    Closed,
    Conflict,
    Contract,
    Line,
    Party,
    Plan,
    Progress,
    Text,
    derived_id,
    new_id,
)
from mcp_node.work.resources import overlapping
from mcp_node.work.views import ConflictView, conflict_view
from mesh.errors import MeshError
from mesh.names import fold


def _as_contract(given: Any) -> Any:
    """A contract is text whose first line names it, or an object with a `name`."""
    if isinstance(given, str):
        name, _, definition = given.strip().partition("\n")
        return {"name": name.strip()[:200], "definition": definition if len(name) <= 200 else given}
    if isinstance(given, dict) and "name" in given:
        rest = {key: value for key, value in given.items() if key != "name"}
        if not (set(rest) <= {"definition"} and isinstance(rest.get("definition", ""), str)):
            return {"name": given["name"], "definition": to_json(rest).decode()}
    return given


WrittenContract = Annotated[
    Contract, BeforeValidator(_as_contract), WithJsonSchema({"type": "string"})
]
Summary = Annotated[Text, Field(min_length=1)]
Lines = Annotated[Several[Line], Field(max_length=20)]


class PublishPlan(Args):
    summary: Summary
    task_id: Reference | None = None
    resources: Several[str] = ()
    contracts: Annotated[Several[WrittenContract], Field(max_length=20)] = Field(
        (), description="Interfaces: a name, then on further lines its definition"
    )


class ReportProgress(Args):
    summary: Summary
    task_id: Reference | None = None
    commits: Lines = ()
    tests: Lines = ()
    blockers: Lines = ()
    changed_resources: Several[str] = ()


class ResolveConflict(Args):
    conflict_id: Reference
    resolution: Summary


class Overlap(Result):
    plan_id: str
    author: str
    task_id: str | None
    summary: str
    resources: list[str]
    """Those of the caller's that the other plan touches."""
    contracts: list[Contract]
    """The other plan's, where both name one."""


class Planned(Result):
    plan_id: str
    overlaps: list[Overlap]
    leased_by: list[str]
    """Others who hold leases on what the plan names."""


class Reported(Result):
    task_id: str | None
    conflicts: list[ConflictView]


def shared_contracts(plan: Plan, other: Plan) -> list[Contract]:
    names = {fold(contract.name) for contract in plan.contracts}
    return [contract for contract in other.contracts if fold(contract.name) in names]


class Plans:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk

    @operation(toolset="work")
    async def publish_plan(self, caller: Caller, args: PublishPlan) -> Planned:
        """Say what you will change before you start. Returns the plans that overlap yours."""
        desk = self._desk
        agent, repository = await desk.checkouts.refresh(caller.agent)
        task = desk.task_in_hand(agent, args.task_id)
        plan = Plan(
            id=new_id("p"),
            author=Party.of(agent),
            task_id=task.id if task else None,
            summary=args.summary,
            resources=desk.parse(agent, args.resources),
            repository=repository,
            contracts=args.contracts,
        )
        plans = [entry.body for entry in desk.board.open(Plan, agent.team)]
        leases = [
            hold
            for hold in desk.holds(agent.team)
            if hold.holder != plan.author and hold.touches(plan.resources, repository)
        ]
        with desk.store.transaction():
            for old in plans:
                if (old.author, old.task_id) == (plan.author, plan.task_id):
                    plan = plan.model_copy(update={"id": old.id, "revision": old.revision + 1})
            desk.write(agent, plan)
            compared = [self._compare(agent, plan, p) for p in plans if p.author != plan.author]
            overlaps, more = first_page(filter(None, compared), caller.room - 2000)
            if more:
                caller.notes.append("More plans overlap yours: see get_project_state.")
            result = Planned(plan_id=plan.id, overlaps=overlaps, leased_by=desk.holders(leases))
            caller.finish(result)
        return result

    @operation(toolset="work")
    async def report_progress(self, caller: Caller, args: ReportProgress) -> Reported:
        """Report on your task. A change to what another agent has leased raises a conflict."""
        desk = self._desk
        agent, repository = await desk.checkouts.refresh(caller.agent)
        task, me = desk.task_in_hand(agent, args.task_id), Party.of(agent)
        changed = desk.parse(agent, args.changed_resources)
        progress = Progress(
            id=task.id if task else derived_id("a", agent.id),
            changed_resources=changed,
            **args.model_dump(include={"summary", "commits", "tests", "blockers"}),
        )
        holds = desk.holds(agent.team)
        mine = [hold for hold in holds if hold.holder == me]
        raised = []
        with desk.store.transaction():
            desk.write(agent, progress)
            for hold in holds:
                touched = [
                    resource
                    for resource in hold.touches(changed, repository)
                    # Those who share a lease have agreed to work side by side.
                    if not (hold.shared and any(m.touches((resource,), repository) for m in mine))
                ]
                if touched and hold.holder != me:
                    conflict = Conflict(
                        id=derived_id("c", hold.id, agent.id, *sorted(touched)),
                        cause="change",
                        first=hold.holder,
                        second=me,
                        resources=tuple(touched),
                    )
                    if self._raise(agent, conflict):
                        raised.append(conflict_view(desk, conflict))
            conflicts, _ = first_page(raised, caller.room)
            caller.finish(
                result := Reported(task_id=task.id if task else None, conflicts=conflicts)
            )
        return result

    @operation(toolset="work")
    def resolve_conflict(self, caller: Caller, args: ResolveConflict) -> Done:
        """Close a conflict, saying what was agreed."""
        agent, board = caller.agent, self._desk.board
        if entry := board.get(Conflict, agent.team, args.conflict_id):
            what = ", ".join(entry.body.resources)[:200]
            closing = Closed(id=entry.body.id, how="resolved", what=what, summary=args.resolution)
            self._desk.write(agent, closing)
        elif args.conflict_id.startswith("c-") and board.closing(agent.team, args.conflict_id):
            caller.notes.append("That conflict was already closed.")
        else:
            raise MeshError(
                "unknown_conflict",
                f"There is no conflict {args.conflict_id!r}. get_project_state lists them.",
            )
        return Done()

    def _compare(self, agent: Agent, plan: Plan, other: Plan) -> Overlap | None:
        same = plan.repository.may_be(other.repository)
        resources = overlapping(plan.resources, other.resources, same_repository=same)
        contracts = shared_contracts(plan, other)
        if not resources and not contracts:
            return None
        if resources:
            conflict = Conflict(
                id=derived_id("c", *sorted((plan.id, other.id)), *sorted(resources)),
                cause="plan",
                first=other.author,
                second=plan.author,
                resources=tuple(resources),
            )
            self._raise(agent, conflict)
        return Overlap(
            plan_id=other.id,
            author=self._desk.address(other.author),
            task_id=other.task_id,
            summary=other.summary,
            resources=resources,
            contracts=contracts,
        )

    def _raise(self, agent: Agent, conflict: Conflict) -> bool:
        """Whether it is new. One that was resolved is not raised again."""
        board = self._desk.board
        if board.get(Conflict, agent.team, conflict.id) or board.closing(agent.team, conflict.id):
            return False
        self._desk.write(agent, conflict)
        return True
