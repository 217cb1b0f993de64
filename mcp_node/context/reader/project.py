"""A conversation's instruction and memory files."""

from collections.abc import Callable, Iterable, Iterator
from itertools import takewhile
from pathlib import Path

from mcp_node.context.reader.results import File
from mcp_node.hosts.transcripts import Skip
from mcp_node.hosts.transcripts.files import open_regular

MAX_FILE_BYTES = 1 << 20


def project_root(cwd: Path) -> Path:
    """The top of the checkout that holds `cwd`, or else `cwd`."""
    cwd, home = cwd.resolve(), Path.home().resolve()
    # People keep their home folder in git too, and that does not make all of it one project.
    above = takewhile(lambda folder: not home.is_relative_to(folder), (cwd, *cwd.parents))
    return next((folder for folder in above if (folder / ".git").exists()), cwd)


def main_checkout(root: Path) -> Path:
    """The checkout that a worktree was made from, or else `root`."""
    if (pointer := root / ".git").is_file():
        repository, found, _ = pointer.read_text(errors="replace").partition("/.git/worktrees/")
        if found:
            return Path(repository.removeprefix("gitdir: "))
    return root


def instruction_files(
    cwd: Path, patterns: Iterable[str], mask: Callable[[str], str]
) -> Iterator[File | Skip]:
    """Those in `cwd` and the folders above it, as far as the project's top."""
    root, cwd = project_root(cwd), cwd.resolve()
    folders = [folder for folder in (*reversed(cwd.parents), cwd) if folder.is_relative_to(root)]
    paths = (p for folder in folders for pattern in patterns for p in sorted(folder.glob(pattern)))
    return _read(root, paths, mask)


def memory_files(folder: Path, mask: Callable[[str], str]) -> Iterator[File | Skip]:
    # The table of contents goes first.
    paths = sorted(folder.glob("**/*.md"), key=lambda path: (path.name != "MEMORY.md", path))
    return _read(folder, paths, mask)


def _read(root: Path, paths: Iterable[Path], mask: Callable[[str], str]) -> Iterator[File | Skip]:
    seen = set()
    for path in paths:
        try:
            target = path.resolve()
            # CLAUDE.md is often a link to AGENTS.md. One to `.env` or out of the project is not
            # an instruction file, whatever its name.
            if not target.is_relative_to(root) or (target != path and target.suffix != ".md"):
                raise OSError(f"{path} leads elsewhere")
            with open_regular(str(target)) as file:
                data = file.read(MAX_FILE_BYTES + 1)
        except (OSError, RuntimeError):  # the second is a loop of links
            yield Skip.BROKEN
            continue
        if len(data) > MAX_FILE_BYTES:
            yield Skip.TOO_LARGE
        elif target not in seen:
            seen.add(target)
            text = data.decode("utf-8-sig", errors="replace")
            yield File(mask(str(path.relative_to(root))), mask(text))
