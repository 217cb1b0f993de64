"""Where each agent works in git, and whether another was there first."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mcp_node.agents.caller import Caller
from mcp_node.agents.model import Agent
from mcp_node.agents.project import Project, detect, git
from mcp_node.agents.registry import Registry
from mcp_node.operations import Args, Result, operation
from mcp_node.validation import AgentName, TeamName
from mcp_node.work.resources import Repository
from mesh.errors import MeshError
from mesh.names import fold


@dataclass(frozen=True)
class Checkout:
    project: Project
    repository: Repository
    files: list[Path]
    """Those that git replaces when the branch or the origin changes."""
    versions: list[tuple[int, int] | None]


class MoveAgent(Args):
    name: AgentName
    team: TeamName | None = None
    source: str
    target: str


class Moved(Result):
    moved: list[str]


class Checkouts:
    def __init__(self, agents: Registry) -> None:
        self._agents = agents
        self._known: dict[Path, Checkout] = {}

    async def at(self, worktree: Path) -> Checkout:
        """What git says of a worktree. Git itself runs only if something has changed."""
        known = self._known.get(worktree)
        if known and known.versions == list(map(_version, known.files)):
            return known
        names = await git(worktree, "rev-parse", "--git-path", "HEAD", "--git-path", "config")
        files = [worktree / name for name in (names or ".git").splitlines()]
        versions = list(map(_version, files))
        project = await detect(worktree)
        root = (known and known.repository.root) or await _first_commit(worktree)
        self._known[worktree] = Checkout(
            project, Repository(project.repository, root), files, versions
        )
        return self._known[worktree]

    async def refresh(self, agent: Agent) -> tuple[Agent, Repository]:
        """An agent of this device with its branch brought up to date, and its repository."""
        if agent.worktree is None:
            return agent, Repository()
        checkout = await self.at(Path(agent.worktree))
        current = self._agents.get(agent.id)
        if checkout.project.worktree and current and current.worktree == agent.worktree:
            agent = self._agents.update(
                agent, branch=checkout.project.branch, repository=checkout.project.repository
            )
        return agent, Repository(agent.repository, checkout.repository.root)

    async def refresh_all(self) -> None:
        for agent in self._agents:
            if self._agents.is_local(agent) and agent.attached:
                await self.refresh(agent)

    def greet(self, agent: Agent) -> dict[str, Any]:
        """What `register_agent` adds to its result."""
        warnings = [self._advice(agent, other) for other in self._neighbours(agent)[:3]]
        return {"branch": agent.branch, "worktree": agent.worktree, "warnings": warnings}

    def check_own_place(self, agent: Agent) -> None:
        """Refuse an agent that came second to its branch or worktree."""
        arrival = (agent.arrived_at, agent.id)
        if first := [a for a in self._neighbours(agent) if (a.arrived_at, a.id) < arrival]:
            raise MeshError(
                "conflict",
                self._advice(agent, first[0]),
                holders=[self._agents.address(other) for other in first],
                command=_command(agent),
            )

    @operation()
    async def move_agent(self, caller: Caller, args: MoveAgent) -> Moved:
        """Note that the agent of that name has left one worktree for another."""
        project = await detect(Path(args.target))
        movers = [
            agent
            for agent in self._agents
            if self._agents.is_local(agent)
            and fold(agent.name) == fold(args.name)
            and (
                fold(agent.team) == fold(args.team) if args.team else agent.worktree == args.source
            )
        ]
        for agent in movers:
            self._agents.update(
                agent, project_dir=args.target, worktree=args.target, branch=project.branch
            )
        return Moved(moved=[self._agents.address(agent) for agent in movers])

    def _neighbours(self, agent: Agent) -> list[Agent]:
        return [
            other
            for other in self._agents.in_team(agent.team)
            if other.id != agent.id
            and self._agents.online(other)
            and (_same_worktree(agent, other) or _same_branch(agent, other))
        ]

    def _advice(self, agent: Agent, other: Agent) -> str:
        place = "in this worktree" if _same_worktree(agent, other) else "on this branch"
        return (
            f"{self._agents.address(other)} is also working {place}, so only the first of you can "
            f"claim tasks. For a worktree and branch of your own, run: {_command(agent)}"
        )


def _command(agent: Agent) -> str:
    return shlex.join(["mesh", "worktree", *(["--"] * agent.name.startswith("-")), agent.name])


def _same_worktree(a: Agent, b: Agent) -> bool:
    return a.worktree is not None and (a.device, a.worktree) == (b.device, b.worktree)


def _same_branch(a: Agent, b: Agent) -> bool:
    return a.branch is not None and (a.repository, a.branch) == (b.repository, b.branch)


async def _first_commit(worktree: Path) -> str | None:
    if await git(worktree, "rev-parse", "--is-shallow-repository") != "false":
        return None
    return await git(worktree, "rev-list", "--max-parents=0", "--first-parent", "HEAD") or None


def _version(file: Path) -> tuple[int, int] | None:
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns
