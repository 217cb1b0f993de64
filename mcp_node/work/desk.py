"""The board as the operations see it: with agents in place of devices."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from mcp_node.agents.model import Agent
from mcp_node.agents.registry import Registry
from mcp_node.validation import iso_time, near_matches
from mcp_node.work import limits, resources
from mcp_node.work.board import Board
from mcp_node.work.broker import Broker
from mcp_node.work.checkouts import Checkouts
from mcp_node.work.events import Body, Closed, Hold, Party, Task
from mcp_node.work.journal import Journal
from mcp_node.work.keeper import Keeper
from mcp_node.work.peers import Peers
from mesh.errors import MeshError
from mesh.store import Store


@dataclass(frozen=True)
class Desk:
    store: Store
    agents: Registry
    board: Board
    journal: Journal
    broker: Broker
    keeper: Keeper
    peers: Peers
    checkouts: Checkouts

    def write(self, agent: Agent, *bodies: Body) -> None:
        self.journal.write(agent.team, Party.of(agent), *bodies)

    def noticed(self, agent: Agent) -> None:
        """An agent of this device has made a call or an edit, which earns its leases more time."""
        if current := self.agents.get(agent.id):
            self.agents.touch(current)
            self.keeper.noticed(agent.id)

    def address(self, party: Party) -> str:
        return self.journal.address(party)

    def device_names(self, devices: Iterable[str]) -> list[str]:
        return sorted(self.agents.device_name(device) or "?" for device in devices)

    def parse(self, agent: Agent, written: Sequence[str]) -> tuple[str, ...]:
        folder = agent.worktree or agent.project_dir
        return resources.parse(written, Path(folder) if folder else None)

    def task(self, team: str, task_id: str) -> Task:
        """An open task, or an error that says what became of it."""
        if entry := self.board.get(Task, team, task_id):
            return entry.body
        closing = self.board.closing(team, task_id) if task_id.startswith("t-") else None
        if closing and isinstance(closing.body, Closed):
            raise MeshError(
                "task_finished",
                f"Task {task_id} was {closing.body.how} by {self.address(closing.by)}. "
                "Create a new task for what is left.",
            )
        known = [entry.body.id for entry in self.board.open(Task, team)]
        raise MeshError(
            "unknown_task",
            f"The team {team!r} has no task {task_id[:50]!r}. get_project_state lists its tasks.",
            suggestions=near_matches(task_id, known),
        )

    def task_in_hand(self, agent: Agent, task_id: str | None) -> Task | None:
        """The task that was named, or else the one that the agent has claimed."""
        if task_id:
            return self.task(agent.team, task_id)
        claimed = sorted({h.task_id for h in self.held_by(agent) if h.is_claim and h.task_id})
        if len(claimed) > 1:
            raise MeshError(
                "invalid_request", f"You have claimed {', '.join(claimed)}. Say which in `task_id`."
            )
        return self.task(agent.team, claimed[0]) if claimed else None

    def waits_on(self, team: str, task: Task) -> list[str]:
        return [other for other in task.depends_on if self.board.get(Task, team, other)]

    def freed_by(self, team: str, finished: str) -> list[Task]:
        """The tasks that were waiting for that one, and wait for nothing now."""
        tasks = (entry.body for entry in self.board.open(Task, team))
        return [t for t in tasks if finished in t.depends_on and not self.waits_on(team, t)]

    def holds(self, team: str) -> list[Hold]:
        """The team's live claims and leases, best first."""
        return sorted((entry.body for entry in self.broker.live(team)), key=lambda hold: hold.rank)

    def held_by(self, agent: Agent) -> list[Hold]:
        me = Party.of(agent)
        return [hold for hold in self.holds(agent.team) if hold.holder == me]

    def claims(self, team: str) -> dict[str, Hold]:
        """Each claimed task's claim. Until a collision is settled, the one that will win it."""
        return {h.task_id: h for h in reversed(self.holds(team)) if h.is_claim and h.task_id}

    def is_abandoned(self, team: str, claim: Hold) -> bool:
        agent = self.agents.get(claim.holder.id_in(team))
        if agent and self.agents.online(agent):
            return False
        seen = max(claim.asked_at, self.agents.last_seen_at(agent) if agent else 0)
        gone_for = time.time() - self.peers.at_the_latest(claim.holder.device, seen)
        return gone_for > limits.ABANDONED_AFTER_S

    def expiry(self, team: str, hold: Hold) -> str | None:
        """When a lease ends unless it is renewed, by this device's clock if we can tell."""
        if hold.expires_at is None:
            return None
        entry = self.board.get(Hold, team, hold.id)
        known = entry is not None and entry.body.revision == hold.revision
        return iso_time(max(0, self.broker.ends_at(entry)) if entry and known else hold.expires_at)

    def holders(self, holds: Iterable[Hold]) -> list[str]:
        return list(dict.fromkeys(self.address(hold.holder) for hold in holds))

    def still_registered(self, agent: Agent) -> None:
        """An agent can unregister while its request is being asked round."""
        if self.agents.get(agent.id) is None:
            raise MeshError("unknown_agent", f"{agent.name} has unregistered. Register again.")
