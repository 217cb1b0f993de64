"""The folder that a caller works in, which bounds the files and jobs that it may reach."""

from pathlib import Path

from mcp_node.agents.caller import Caller
from mcp_node.context.reader.project import main_checkout, project_root


def working_folder(caller: Caller) -> Path | None:
    """Where its host says it is, before where its model said so. None if it is in no project."""
    agent, home = caller.agent, Path.home().resolve()
    worktree = Path(agent.worktree) if agent.worktree else None
    registered = Path(agent.project_dir) if worktree and agent.project_dir else None
    # Some hosts start their servers in `/` or the user's home folder, which is not a project.
    if caller.cwd and not home.is_relative_to(started_in := project_root(caller.cwd)):
        # A host's server stays where it was started when its agent moves to another worktree.
        has_moved = (
            caller.client.door != "cli"
            and worktree not in (None, started_in)
            and main_checkout(worktree or started_in) == main_checkout(started_in)
        )
        return registered if has_moved else caller.cwd.resolve()
    # Nobody approves a registration, so a model must not be able to call `~/.ssh` its project.
    return registered if worktree and _is_project(main_checkout(worktree), home) else None


def _is_project(checkout: Path, home: Path) -> bool:
    """People keep their settings and passwords in git too: in the home folder, or hidden there."""
    if checkout.parent.is_relative_to(home):
        return not checkout.relative_to(home).parts[0].startswith(".")
    return not home.is_relative_to(checkout)
