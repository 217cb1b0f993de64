"""What can be leased: how a request spells it, and when two such things overlap."""

import posixpath
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Annotated, NamedTuple

import bracex
from pydantic import AfterValidator

from mcp_node.work import limits
from mcp_node.work.globs import Glob
from mesh.errors import MeshError

TYPES = ("path", "component", "api", "db")
TASK = "task:"
"""A claim is a hold on `task:ID`. No request may name that type itself."""

_STARS = re.compile(r"\*+")
_WILDCARD = re.compile(r"[*?\[]")


class Repository(NamedTuple):
    """Which project a path belongs to. Either half may be unknown."""

    origin: str | None = None
    root: str | None = None
    """Its first commit."""

    def may_be(self, other: "Repository") -> bool:
        if self.origin is None or other.origin is None or self.origin == other.origin:
            return True
        # A fork has another origin, and so has a clone of a clone.
        if self.root and other.root and self.root != other.root:
            return False
        return posixpath.basename(self.origin) == posixpath.basename(other.origin)


def _bounded(resources: tuple[str, ...]) -> tuple[str, ...]:
    """Refuses what would be slow to compare, whether a caller or a peer sent it."""
    _check_size(resources)
    searched = 0
    for resource in resources:
        if len(resource) > limits.MAX_RESOURCE_LENGTH:
            raise _refusal(
                resource, f"is too long: {limits.MAX_RESOURCE_LENGTH} characters at most"
            )
        stars = len(_STARS.findall(resource))
        if stars > limits.MAX_WILDCARDS:
            raise _refusal(resource, f"has more than {limits.MAX_WILDCARDS} wildcards. Use fewer")
        if stars > 1:  # only what lies between two is searched for
            searched += _glob(resource).search_cost
    if searched > limits.MAX_SEARCHED_CHARACTERS:
        raise MeshError(
            "invalid_request",
            f"These patterns have more than {limits.MAX_SEARCHED_CHARACTERS} characters between "
            "wildcards, which is slow to compare. Name the folders instead.",
        )
    return resources


Resources = Annotated[tuple[str, ...], AfterValidator(_bounded)]


def parse(written: Sequence[str], folder: Path | None) -> tuple[str, ...]:
    """Resources in the one form that is stored. Paths are relative to `folder`, the worktree."""
    _check_size(written)
    parsed: dict[str, None] = {}
    for text in written:
        parsed |= dict.fromkeys(_parse(unicodedata.normalize("NFC", text).strip(), folder))
        _check_size(list(parsed))
    return _bounded(tuple(parsed))


def overlapping(
    mine: Iterable[str], theirs: Sequence[str], *, same_repository: bool = True
) -> list[str]:
    """Those of `mine` that overlap any of `theirs`."""
    return [
        resource
        for resource in mine
        if same_repository or _type(resource) != "path"
        if any(_type(resource) == _type(t) and _glob(resource).overlaps(_glob(t)) for t in theirs)
    ]


def covers(resources: Iterable[str], path: str) -> bool:
    """Whether a file, named relative to the worktree, is among `resources`."""
    file = Glob.literal(unicodedata.normalize("NFC", path))
    return any(
        _type(resource) == "path" and _glob(resource).overlaps(file) for resource in resources
    )


def _type(resource: str) -> str:
    return resource.partition(":")[0]


@lru_cache(maxsize=4096)
def _glob(resource: str) -> Glob:
    kind, _, name = resource.partition(":")
    return Glob.pattern(name) if kind == "path" else Glob.name(name)


def _parse(text: str, folder: Path | None) -> Iterator[str]:
    kind, colon, name = text.partition(":")
    kind, name = kind.strip().lower(), name.strip()
    if not colon or kind not in TYPES:
        raise _refusal(
            text, "has no known type. Write path:GLOB, component:NAME, api:NAME or db:NAME"
        )
    if not name or not name.isprintable():
        raise _refusal(text, "needs a name of printable characters after the colon")
    if kind != "path":
        yield f"{kind}:{' '.join(name.split())}"
        return
    if "\\" in name or name.startswith("!"):
        raise _refusal(text, "uses '\\' or '!'. Separate folders with '/', and list what you need")
    for pattern in _expand_braces(name):
        yield "path:" + _path(pattern, folder)


def _expand_braces(pattern: str) -> list[str]:
    if "{" not in pattern:
        return [pattern]
    if pattern.count("{") <= limits.MAX_WILDCARDS and not re.search(r"\{[^/]*\.\.[^/]*\}", pattern):
        try:
            return bracex.expand(pattern, limit=limits.MAX_RESOURCES) or [pattern]
        except bracex.ExpansionLimitException:
            pass
    raise _refusal(
        f"path:{pattern}",
        f"has a range in braces, or more than {limits.MAX_RESOURCES} alternatives. Use a wildcard",
    )


def _path(pattern: str, folder: Path | None) -> str:
    parts = _parts(pattern)
    if any("**" in part and part != "**" for part in parts):
        raise _refusal(f"path:{pattern}", "has ** inside a name. Write it alone, as in src/**/*.py")
    fixed = next((i for i, part in enumerate(parts) if _WILDCARD.search(part)), len(parts))
    base = _inside("/" * pattern.startswith("/") + "/".join(parts[:fixed]), folder)
    if base is None or ".." in parts[fixed:] or pattern.startswith("~/"):
        raise _refusal(f"path:{pattern}", "is outside the repository. Name it from the root down")
    parts = [*_parts(base), *parts[fixed:]]
    if parts[-1:] != ["**"] and (pattern.endswith("/") or _may_be_folder(parts, folder)):
        parts.append("**")
    return "/".join(parts)


def _parts(path: str) -> list[str]:
    return [part for part in path.split("/") if part not in ("", ".")]


def _inside(path: str, folder: Path | None) -> str | None:
    """`path` relative to `folder`, with links followed so that a file has one name."""
    if folder is None:
        plain = posixpath.normpath(path)
        return None if posixpath.isabs(path) or plain.split("/")[0] == ".." else plain
    found = posixpath.join(posixpath.realpath(posixpath.join(folder, path)), "")
    root = posixpath.join(folder, "")
    if not found.startswith(root):  # otherwise it has no links to follow
        root = posixpath.join(posixpath.realpath(folder), "")
    return found.removeprefix(root) if found.startswith(root) else None


def _may_be_folder(parts: list[str], folder: Path | None) -> bool:
    path = PurePosixPath(*parts)
    if folder and posixpath.exists(folder / path):
        return posixpath.isdir(folder / path)
    return not path.suffix and not re.search(r"[*?]", path.name)


def _check_size(resources: Sequence[str]) -> None:
    if (
        len(resources) > limits.MAX_RESOURCES
        or sum(map(len, resources)) > limits.MAX_RESOURCE_CHARACTERS
    ):
        raise MeshError(
            "too_large",
            f"A request holds at most {limits.MAX_RESOURCES} resources and "
            f"{limits.MAX_RESOURCE_CHARACTERS} characters. Cover several files with one pattern.",
        )


def _refusal(resource: str, why: str) -> MeshError:
    return MeshError("invalid_request", f"The resource {resource[:100]!r} {why}.")
