"""How the board's subjects are shown to agents and people."""

from typing import Literal

from mcp_node.operations import Result
from mcp_node.validation import Time
from mcp_node.work.desk import Desk
from mcp_node.work.events import Closed, Conflict, Contract, Event, Hold, Plan, Progress, Task

Strength = Literal["firm", "provisional"]


class ProgressView(Result):
    by: str
    at: Time
    summary: str
    commits: tuple[str, ...]
    tests: tuple[str, ...]
    blockers: tuple[str, ...]


class TaskView(Result):
    task_id: str
    title: str
    status: Literal["claimed", "ready", "waiting"]
    priority: int
    description: str
    capabilities: tuple[str, ...]
    resources: tuple[str, ...]
    depends_on: tuple[str, ...]
    waiting_on: list[str]
    created_by: str
    claimed_by: str | None
    strength: Strength | None
    abandoned: bool
    progress: ProgressView | None


class FinishedTask(Result):
    task_id: str
    title: str
    status: str
    finished_by: str
    finished_at: Time
    summary: str


class LeaseView(Result):
    lease_id: str
    holder: str
    resources: tuple[str, ...]
    shared: bool
    task_id: str | None
    strength: Strength
    unreachable: list[str]
    expires_at: str | None


class PlanView(Result):
    plan_id: str
    author: str
    task_id: str | None
    summary: str
    resources: tuple[str, ...]
    contracts: tuple[Contract, ...]


class ConflictView(Result):
    conflict_id: str
    cause: str
    agents: list[str]
    """Whose lease, claim or plan stands, and who ran into it."""
    resources: tuple[str, ...]


def task_view(desk: Desk, team: str, task: Task, claim: Hold | None) -> TaskView:
    waiting_on = desk.waits_on(team, task)
    report = desk.board.progress(team, task.id)
    progress = None
    if report and isinstance(report.body, Progress):
        progress = ProgressView(by=desk.address(report.by), at=report.at, **dict(report.body))
    return TaskView(
        task_id=task.id,
        status="claimed" if claim else "waiting" if waiting_on else "ready",
        waiting_on=waiting_on,
        created_by=desk.address(task.creator),
        claimed_by=desk.address(claim.holder) if claim else None,
        strength=claim.strength if claim else None,
        abandoned=claim is not None and desk.is_abandoned(team, claim),
        progress=progress,
        **dict(task),
    )


def finished_view(desk: Desk, event: Event) -> FinishedTask:
    assert isinstance(event.body, Closed)
    return FinishedTask(
        task_id=event.body.id,
        title=event.body.what,
        status=event.body.how,
        finished_by=desk.address(event.by),
        finished_at=event.at,
        summary=event.body.summary,
    )


def lease_view(desk: Desk, team: str, lease: Hold) -> LeaseView:
    return LeaseView(
        lease_id=lease.id,
        holder=desk.address(lease.holder),
        resources=lease.resources,
        shared=lease.shared,
        task_id=lease.task_id,
        strength=lease.strength,
        unreachable=desk.device_names(lease.unreachable),
        expires_at=desk.expiry(team, lease),
    )


def plan_view(desk: Desk, plan: Plan) -> PlanView:
    return PlanView(**dict(plan) | {"plan_id": plan.id, "author": desk.address(plan.author)})


def conflict_view(desk: Desk, conflict: Conflict) -> ConflictView:
    return ConflictView(
        conflict_id=conflict.id,
        cause=conflict.cause,
        agents=[desk.address(conflict.first), desk.address(conflict.second)],
        resources=conflict.resources,
    )
