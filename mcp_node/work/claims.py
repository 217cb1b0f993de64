"""Claiming a task: a hold on it that has no expiry."""

import time
from functools import partial

from pydantic import Field

from mcp_node.agents.caller import Caller
from mcp_node.agents.model import Agent
from mcp_node.operations import Args, Result, operation
from mcp_node.work.arbiter import Granted, Refused
from mcp_node.work.arguments import Reference
from mcp_node.work.desk import Desk
from mcp_node.work.events import Hold, Party, Task, claim_on, new_id
from mcp_node.work.resources import Repository
from mcp_node.work.tasks import missing_capabilities, queue_order
from mcp_node.work.views import Strength, TaskView, task_view
from mcp_node.work.waiting import Waiting
from mesh.errors import MeshError


class ClaimTask(Args):
    task_id: Reference | None = Field(None, description="Default: the best one that is ready")
    release: bool = Field(False, description="Give it back")


class Claimed(Result):
    task_id: str
    strength: Strength | None = None
    unreachable: list[str] = Field(default_factory=list)
    released: bool = False
    taken_from: str | None = None
    task: TaskView | None = None


class Claims:
    def __init__(self, desk: Desk, waiting: Waiting) -> None:
        self._desk = desk
        self._waiting = waiting

    @operation(toolset="work")
    async def claim_task(self, caller: Caller, args: ClaimTask) -> Claimed:
        """Take a task before working on it. Only one agent gets it."""
        if args.release:
            return self._release(caller, args.task_id)
        agent, repository = await self._desk.checkouts.refresh(caller.agent)
        self._desk.checkouts.check_own_place(agent)
        if args.task_id is None:
            return await self._claim_best(caller, repository)

        task = self._desk.task(agent.team, args.task_id)
        claim = self._desk.claims(agent.team).get(task.id)
        if claim and claim.holder == Party.of(agent):
            return self._result(agent, task, claim)
        if waiting_on := self._desk.waits_on(agent.team, task):
            self._waiting.add(agent, _request(agent, task), [])
            raise MeshError(
                "conflict",
                f"Task {task.id} depends on {', '.join(waiting_on)}. "
                "You will get a notice when it is ready.",
                holders=[],
                waiting_on=waiting_on,
            )
        outcome = await self._ask(caller, task)
        if isinstance(outcome, Claimed):
            return outcome
        if outcome.holders:
            self._waiting.add(agent, _request(agent, task), outcome.holders)
        raise self._refusal(task, outcome)

    async def _claim_best(self, caller: Caller, repository: Repository) -> Claimed:
        agent, tried = caller.agent, set[str]()
        refusal = None
        while True:
            ready = [task for task in self._ready(agent.team, repository) if task.id not in tried]
            suited = [task for task in ready if not missing_capabilities(agent, task)]
            if not suited:
                raise refusal or _nothing_for(agent, ready)
            outcome = await self._ask(caller, suited[0])
            if isinstance(outcome, Claimed):
                return outcome
            tried.add(suited[0].id)
            if outcome.holders:
                refusal = self._refusal(suited[0], outcome)

    def _ready(self, team: str, repository: Repository) -> list[Task]:
        desk, claims = self._desk, self._desk.claims(team)
        tasks = sorted((entry.body for entry in desk.board.open(Task, team)), key=queue_order)
        return [
            task
            for task in tasks
            if task.repository.may_be(repository) and not desk.waits_on(team, task)
            if task.id not in claims or desk.is_abandoned(team, claims[task.id])
        ]

    async def _ask(self, caller: Caller, task: Task) -> Claimed | Refused:
        agent, desk = caller.agent, self._desk
        abandoned = [
            hold
            for hold in desk.holds(agent.team)
            if hold.is_claim and hold.task_id == task.id and desk.is_abandoned(agent.team, hold)
        ]
        wanted = _request(agent, task)
        act = partial(self._act, caller, task, wanted, abandoned)
        return await desk.broker.ask(agent.team, wanted, act, [hold.id for hold in abandoned])

    def _act(
        self,
        caller: Caller,
        task: Task,
        wanted: Hold,
        abandoned: list[Hold],
        verdict: Granted | Refused,
    ) -> Claimed | Refused:
        agent, desk = caller.agent, self._desk
        if isinstance(verdict, Refused):
            return verdict
        if desk.board.get(Task, agent.team, task.id) is None:
            return Refused(())
        desk.still_registered(agent)
        endings = [desk.broker.ending(hold, "taken_over") for hold in abandoned]
        result = self._result(agent, task, desk.broker.grant(agent.team, wanted, verdict, endings))
        if abandoned:
            result.taken_from = desk.address(abandoned[0].holder)
            caller.notes.append(
                f"You took this task over from {result.taken_from}, who has long been gone. "
                "Its last report is in task.progress."
            )
        self._waiting.remove(agent, wanted)
        caller.finish(result)
        return result

    def _release(self, caller: Caller, task_id: str | None) -> Claimed:
        agent, desk = caller.agent, self._desk
        task = desk.task_in_hand(agent, task_id)
        holds = [hold for hold in desk.held_by(agent) if task and hold.task_id == task.id]
        if task is None or not any(hold.is_claim for hold in holds):
            raise MeshError(
                "not_allowed",
                f"You have no claim on {task_id or 'any task'}, so none was released.",
            )
        with desk.store.transaction():
            for hold in holds:
                desk.broker.end(agent.team, hold.holder, hold, "released")
            caller.finish(result := Claimed(task_id=task.id, released=True))
        return result

    def _result(self, agent: Agent, task: Task, claim: Hold) -> Claimed:
        return Claimed(
            task_id=task.id,
            strength=claim.strength,
            unreachable=self._desk.device_names(claim.unreachable),
            task=task_view(self._desk, agent.team, task, claim),
        )

    def _refusal(self, task: Task, refused: Refused) -> MeshError:
        holders = self._desk.holders(refused.holders)
        if not holders:
            return MeshError(
                "task_finished", f"Task {task.id} has just been finished. Take another."
            )
        return MeshError(
            "conflict", f"Task {task.id} is claimed by {holders[0]}. Take another.", holders=holders
        )


def _request(agent: Agent, task: Task) -> Hold:
    return Hold(
        id=new_id("k"),
        holder=Party.of(agent),
        resources=claim_on(task.id),
        task_id=task.id,
        priority=task.priority,
        asked_at=time.time(),
    )


def _nothing_for(agent: Agent, ready: list[Task]) -> MeshError:
    advice = "get_project_state shows what the team is doing."
    if ready:
        lacking = ", ".join(missing_capabilities(agent, ready[0]))
        advice = f"{ready[0].id} is, but wants {lacking!r}. To take it anyway, pass its task_id."
    return MeshError("no_ready_task", f"No task is ready for you. {advice}")
