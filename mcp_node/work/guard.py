"""Stops an edit or a commit that touches a file which another agent holds exclusively."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from mcp_node.agents.caller import Caller
from mcp_node.agents.model import Agent
from mcp_node.operations import Args, Done, operation
from mcp_node.validation import AgentName
from mcp_node.work.board import Entry
from mcp_node.work.desk import Desk
from mcp_node.work.events import Hold, Party
from mcp_node.work.resources import Repository, covers
from mesh.errors import MeshError
from mesh.names import fold

_FILES_NAMED = 10


class CheckCommit(Args):
    worktree: str
    paths: list[str]
    """Relative to the worktree."""
    name: AgentName | None = None


class Guard:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk

    async def check_edit(self, editor: Agent | None, files: Iterable[Path]) -> str | None:
        """Why these edits must not be made, if so. `editor` is None if it has not registered."""
        desk = self._desk
        if editor:
            desk.noticed(editor)
        leases = self._leases(editor.team if editor else None)
        stopped = {}
        for written in files if leases else ():
            file = Path(os.path.realpath(written))
            for root, repository in await self._places(file, editor):
                path = file.relative_to(root).as_posix()
                bound = self._binding(leases, root, repository, editor)
                is_own = _held_by(editor) if editor else self._held_from(root, _has_no_host)
                if found := _in_the_way(bound, path, is_own):
                    stopped[path] = found
        if not stopped:
            return None
        return f"{self._explain(stopped)} Do not change it: message the holder, or do other work."

    @operation(read_only=True)
    async def check_commit(self, caller: Caller, args: CheckCommit) -> Done:
        """Refuse if any of these files is leased from outside this worktree, or not by `name`."""
        root = Path(args.worktree)
        repository = (await self._desk.checkouts.at(root)).repository
        leases = self._binding(self._leases(None), root, repository, None)
        is_own = self._held_from(
            root, lambda agent: fold(agent.name) == fold(args.name or agent.name)
        )
        stopped = {
            path: found for path in args.paths if (found := _in_the_way(leases, path, is_own))
        }
        if stopped:
            raise MeshError(
                "conflict",
                f"{self._explain(stopped)} Ask the holder, or commit without that. "
                "`git commit --no-verify` skips this check.",
                holders=self._desk.holders(entry.body for entry in stopped.values()),
                paths=list(stopped),
            )
        return Done()

    def _leases(self, team: str | None) -> list[Entry[Hold]]:
        live = [entry for entry in self._desk.broker.live(team) if not entry.body.is_claim]
        return sorted(live, key=lambda entry: entry.body.rank)

    def _binding(
        self, leases: list[Entry[Hold]], root: Path, repository: Repository, editor: Agent | None
    ) -> list[Entry[Hold]]:
        """Someone unknown counts as a teammate of this worktree's agents, or else of everybody."""
        agents = self._desk.agents
        here = [agent for agent in agents if agents.is_local(agent) and agent.worktree == str(root)]
        teams = {fold(agent.team) for agent in ([editor] if editor else here)}
        return [
            entry
            for entry in leases
            if (entry.team in teams or not teams) and _binds(entry.body, repository, editor, root)
        ]

    async def _places(self, file: Path, editor: Agent | None) -> list[tuple[Path, Repository]]:
        """The projects that a file is in: its own worktree's, and any around that submodule."""
        places: list[tuple[Path, Repository]] = []
        for folder in file.parents:
            if os.path.exists(folder / ".git"):
                repository = (await self._desk.checkouts.at(folder)).repository
                if not any(repository == inner for _, inner in places):
                    places.append((folder, repository))
        if editor and editor.project_dir and not editor.worktree:
            root = Path(os.path.realpath(editor.project_dir))
            places += [(root, Repository())] if root in file.parents else []
        return places

    def _held_from(
        self, worktree: Path, counts: Callable[[Agent], bool]
    ) -> Callable[[Entry[Hold]], bool]:
        """For when we cannot tell who acts: is the holder an agent that works in this worktree?"""
        agents = self._desk.agents

        def is_own(entry: Entry[Hold]) -> bool:
            holder = agents.get(entry.body.holder.id_in(entry.team))
            here = holder and agents.is_local(holder) and holder.worktree == str(worktree)
            return bool(holder and here and counts(holder))

        return is_own

    def _explain(self, stopped: dict[str, Entry[Hold]]) -> str:
        desk = self._desk
        sentences = [
            f"{path} is leased by {desk.address(entry.body.holder)} "
            f"until {desk.expiry(entry.team, entry.body)}."
            for path, entry in list(stopped.items())[:_FILES_NAMED]
        ]
        more = len(stopped) - len(sentences)
        return " ".join(sentences) + (f" So are {more} more." if more else "")


def _in_the_way(
    leases: list[Entry[Hold]], path: str, is_own: Callable[[Entry[Hold]], bool]
) -> Entry[Hold] | None:
    """`leases` come best first, so a lease that is about to lose a collision stops nobody."""
    for entry in leases:
        if covers(entry.body.resources, path):
            if is_own(entry):
                return None
            if not entry.body.shared:
                return entry
    return None


def _held_by(agent: Agent) -> Callable[[Entry[Hold]], bool]:
    return lambda entry: entry.body.holder == Party.of(agent)


def _binds(lease: Hold, repository: Repository, editor: Agent | None, root: Path) -> bool:
    if lease.repository.origin and repository.origin:
        return lease.repository.may_be(repository)
    # With no repository to go by, a lease binds a teammate in its own project, and nobody else.
    home = (editor.worktree or editor.project_dir) if editor else None
    return home is not None and os.path.realpath(home) == str(root)


def _has_no_host(holder: Agent) -> bool:
    """A hook cannot tell such an agent's edits from a stranger's, so both are let through."""
    return holder.conversation is None or holder.conversation.host == "custom"
