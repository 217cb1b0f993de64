"""What a device does for its own agents when the board changes: it tells them, and tidies up.

A notice names agents and ids, and never quotes a peer: a model trusts it more than mail.
"""

import time

from mcp_node.agents.model import Agent
from mcp_node.mail.post import Post
from mcp_node.wake.mutes import Mutes
from mcp_node.work import limits
from mcp_node.work.board import Entry
from mcp_node.work.desk import Desk
from mcp_node.work.events import (
    Closed,
    Conflict,
    Event,
    Hold,
    Party,
    Plan,
    Progress,
    Subject,
    Task,
)
from mcp_node.work.journal import NODE
from mcp_node.work.plans import shared_contracts
from mesh.device import DeviceId

_TAKEN = {"broken": "was broken by", "taken_over": "was taken over by", "handed_over": "passed to"}

# For each cause, what is said to the agent whose hold or plan stands, and to the one that met it.
_CONFLICTS = {
    "lease": (
        "{other} held a lease that overlapped yours while your devices could not reach each other. "
        "Yours stands, but they may have made changes.",
        "you lost your lease on {resources} to {other}, who held it too while your devices could "
        "not reach each other. Stop changing it.",
    ),
    "claim": (
        "{other} also claimed your {task} while your devices could not reach each other. "
        "Your claim stands, but they may have started on it.",
        "you lost your claim on {task} to {other}, who claimed it too while your devices could "
        "not reach each other. Stop working on it.",
    ),
    "change": ("{other} reports changes to something that you have leased.", ""),
    "plan": ("{other} plans to change something that is in your plan.", ""),
}


class Reactions:
    def __init__(self, desk: Desk, mail: Post, mutes: Mutes) -> None:
        self._desk = desk
        self._mail = mail
        self._mutes = mutes
        self._here = desk.journal.node.device
        desk.board.heard.connect(self._heard)
        desk.board.closed.connect(self._closed)
        desk.board.displaced.connect(self._displaced)
        desk.agents.removed.connect(self._agent_left)

    def tidy(self) -> None:
        """Drop what this device stated long ago and nobody came back to."""
        desk, stale = self._desk, time.time() - limits.STALE_AFTER_S
        forgotten: list[Entry[Subject]] = [*desk.board.open(Conflict)]
        for_tasks: list[Entry[Plan | Hold]] = [*desk.board.open(Plan), *desk.board.open(Hold)]
        for entry in for_tasks:
            if not desk.board.get(Task, entry.team, entry.body.task_id or ""):
                forgotten.append(entry)
        for found in forgotten:
            if found.event.by.device == self._here and found.event.at < stale:
                self._drop(found.team, found.body.id)
        desk.journal.prune()

    def _heard(self, event: Event) -> None:
        body = event.body
        if isinstance(body, Conflict):
            self._conflict_raised(event.team, body, event.by)
        elif isinstance(body, Plan):
            self._plan_published(event.team, body, event.by)
        elif isinstance(body, Progress) and body.blockers:
            task = self._desk.board.get(Task, event.team, body.id)
            if task and task.body.creator != event.by:
                text = f"{self._desk.address(event.by)} reports blockers on your task {body.id}."
                self._tell(
                    event.team, task.body.creator, f"{text} See get_project_state.", event.by
                )

    def _closed(self, entry: Entry[Subject], closing: Event | None) -> None:
        if closing is None or not isinstance(closing.body, Closed):
            return
        team, body, how, by = entry.team, entry.body, closing.body.how, closing.by
        if isinstance(body, Task):
            self._task_finished(team, body, how, by)
        elif isinstance(body, Hold):
            # Whatever another device calls it, to end a hold that is not its own is to break it.
            is_own = by.device == body.holder.device and not closing.restated
            self._hold_ended(team, body, how if is_own or how in _TAKEN else "broken", by)
        elif isinstance(body, Conflict) and how == "resolved":
            text = f"{self._desk.address(by)} resolved conflict {body.id}. `mesh log` says how."
            for party in {body.first, body.second} - {by}:
                self._tell(team, party, text, by, wake=False)

    def _displaced(self, entry: Entry[Hold], device: DeviceId) -> None:
        """No honest device does this. It counts as breaking the hold, and gains it nothing."""
        if entry.body.holder.device == self._here:
            self._desk.broker.end(entry.team, self._desk.journal.node, entry.body, "lost")
            self._hold_ended(entry.team, entry.body, "broken", Party(device, NODE))

    def _conflict_raised(self, team: str, conflict: Conflict, by: Party) -> None:
        subject = (conflict.resources or ("",))[0].removeprefix("task:")
        task = f"task {subject}" if self._desk.board.get(Task, team, subject) else "task"
        sides = (conflict.first, conflict.second)
        # Resources are free text, so they are repeated only on the device that wrote them.
        is_ours = by.device == self._here and not conflict.inherited
        own = ", ".join(conflict.resources) if is_ours else "a resource"
        for party, other, story in zip(sides, sides[::-1], _CONFLICTS[conflict.cause], strict=True):
            if story:
                told = story.format(other=self._desk.address(other), resources=own, task=task)
                advice = "Agree with them what to keep, then call resolve_conflict."
                self._tell(team, party, f"Conflict {conflict.id}: {told} {advice}", by, urgent=True)

    def _plan_published(self, team: str, plan: Plan, by: Party) -> None:
        others = [entry.body for entry in self._desk.board.open(Plan, team)]
        text = (
            f"{self._desk.address(plan.author)} published plan {plan.id}, which names a contract "
            "in your plan. Read it with get_project_state."
        )
        for party in {p.author for p in others if shared_contracts(plan, p)} - {plan.author}:
            self._tell(team, party, text, by)

    def _task_finished(self, team: str, task: Task, how: str, by: Party) -> None:
        desk = self._desk
        concerned = {task.creator}
        for hold in desk.broker.held_here(team):
            if hold.task_id == task.id:
                concerned.add(hold.holder)
                desk.broker.end(team, desk.journal.node, hold, "completed")
        for entry in desk.board.open(Plan, team):
            if entry.body.task_id == task.id and entry.body.author.device == self._here:
                self._drop(team, entry.body.id)
        freed = desk.freed_by(team, task.id)
        text = f"Task {task.id} was {how} by {desk.address(by)}."
        if freed:
            text += f" Ready now: {', '.join(other.id for other in freed[:20])}."
        for party in (concerned | {other.creator for other in freed}) - {by}:
            self._tell(team, party, text, by)

    def _hold_ended(self, team: str, hold: Hold, how: str, by: Party) -> None:
        what = f"claim on task {hold.task_id}" if hold.is_claim else f"lease {hold.id}"
        if not (hold.is_claim or hold.inherited):
            what += f" on {', '.join(hold.resources)}"
        if how in _TAKEN:
            text = f"Your {what} {_TAKEN[how]} {self._desk.address(by)}. It is no longer yours."
            self._tell(team, hold.holder, text, by, urgent=True, wake=how != "handed_over")
            if how == "handed_over":
                kind = f"claim on task {hold.task_id}" if hold.is_claim else "lease"
                text = f"A {kind} of {self._desk.address(hold.holder)} is yours now."
                self._tell(team, by, f"{text} See get_project_state.", by, wake=False)
        elif how == "expired":
            text = f"Your {what} expired. Reserve it again before you go on with it."
            self._tell(team, hold.holder, text, by, wake=False)

    def _agent_left(self, agent: Agent) -> None:
        if agent.device != self._here:
            return
        party = Party.of(agent)
        for hold in self._desk.held_by(agent):
            self._desk.broker.end(agent.team, party, hold, "released")
        for entry in self._desk.board.open(Plan, agent.team):
            if entry.body.author == party:
                self._drop(agent.team, entry.body.id)

    def _drop(self, team: str, subject: str) -> None:
        self._desk.journal.write(team, self._desk.journal.node, Closed(id=subject, how="dropped"))

    def _tell(
        self,
        team: str,
        party: Party,
        text: str,
        by: Party,
        *,
        wake: bool = True,
        urgent: bool = False,
    ) -> None:
        """Tell `party`, if it is here, of something that `by` has done."""
        if party.device == self._here and (agent := self._desk.agents.get(party.id_in(team))):
            wakes = wake and not self._mutes.silences(*by)
            self._mail.notify(agent, text, wake=wakes, urgent=urgent)
