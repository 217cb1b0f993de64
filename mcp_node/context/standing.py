"""What whoever takes over a checkout must know: where it is, and what exists only there."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path

from mcp_node.agents.project import git
from mcp_node.context.models import Standing

MOST_LINES = 40
LINE_CHARACTERS = 200


async def standing(folder: Path, mask: Callable[[str], Awaitable[str]]) -> Standing | None:
    """None if `folder` is in no git checkout."""
    if not folder.is_absolute():
        return None
    outputs = await asyncio.gather(
        # A repository's own settings must not get to run a program.
        git(folder, "--no-optional-locks", "-c", "core.fsmonitor=false", "status", "--porcelain"),
        git(folder, "branch", "--show-current"),
        git(folder, "rev-parse", "--verify", "--quiet", "HEAD"),
        git(folder, "log", "--no-show-signature", "--format=%h %s", "HEAD", "--not", "--remotes"),
    )
    if outputs[0] is None:
        return None
    uncommitted, branch, commit, unpushed = [_lines(await mask(text or "")) for text in outputs]
    return Standing(
        branch=next(iter(branch), None),
        commit=next(iter(commit), None),
        unpushed=unpushed,
        uncommitted=uncommitted,
    )


def _lines(text: str) -> list[str]:
    lines = text.splitlines()
    more = [f"and {len(lines) - MOST_LINES} more"] if len(lines) > MOST_LINES else []
    return [line[:LINE_CHARACTERS] for line in lines[:MOST_LINES]] + more
