"""What git says about the folder that an agent works in."""

import asyncio
import os
import re
from dataclasses import dataclass
from pathlib import Path

from mesh.names import as_name, fold

_GIT_TIMEOUT_S = 5

# scheme://user:secret@host:port/path, or the scp form user@host:path
_REMOTE = re.compile(
    r"(?:\w[\w+.-]*://)?(?:[^/]*@)?(?P<host>[^/:]*)(?::\d+(?=/))?[:/]*(?P<path>.*)"
)


@dataclass(frozen=True)
class Project:
    team: str = "default"
    """The repository's name, or else the folder's."""
    folder: Path | None = None
    repository: str | None = None
    branch: str | None = None
    worktree: Path | None = None


async def detect(folder: Path | None) -> Project:
    if folder is None:
        return Project()
    places, origin, branch = await asyncio.gather(
        git(folder, "rev-parse", "--show-toplevel", "--git-common-dir"),
        git(folder, "config", "--get", "remote.origin.url"),
        git(folder, "branch", "--show-current"),
    )
    if places is None:
        return Project(team=as_name(folder.name), folder=folder)
    worktree, _, common = places.partition("\n")
    repository = repository_of(origin) if origin else fold((folder / common).resolve().parent.name)
    return Project(
        team=as_name(repository.rpartition("/")[2]),
        folder=folder,
        repository=repository,
        branch=branch or None,
        worktree=Path(worktree),
    )


def repository_of(remote_url: str) -> str:
    """`host/path`, the same however a clone spells its remote, and never with a credential."""
    parts = _REMOTE.match(remote_url)
    assert parts, "every part of the pattern is optional"
    path = parts["path"].rstrip("/").removesuffix(".git").rstrip("/")
    return fold(f"{parts['host']}/{path}".rstrip("/"))


async def git(folder: Path, *arguments: str) -> str | None:
    """What git prints in `folder`, or None if it fails, is slow or is not installed."""
    # The node may have been started from a git hook, whose variables name another repository.
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    try:
        process = await asyncio.create_subprocess_exec(
            "git",
            *arguments,
            cwd=folder,
            env=env,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,
        )
    except OSError:
        return None
    try:
        output, _ = await asyncio.wait_for(process.communicate(), _GIT_TIMEOUT_S)
    except TimeoutError:
        process.kill()
        return None
    return output.decode(errors="replace").rstrip("\n") if process.returncode == 0 else None
