"""The programs that agents run in, one package each.

A host's package has one module for each facet that the host supports, and nothing lists them: to
give a host a facet, add the module. Each facet's interface is defined by the feature that uses it.

This module is imported by `mesh mcp` and `mesh hook`, so it and the packages' `__init__.py` import
next to nothing.
"""

import importlib
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import TYPE_CHECKING

from mesh.errors import MeshError

if TYPE_CHECKING:
    from pathlib import Path

NAMES = ("claude-code", "codex", "opencode", "kimi-code", "cursor", "gemini")


def package(host: str) -> ModuleType:
    """The host's package, which has `TITLE`, `PROGRAM`, `CLIENT` and `folder(environ)`.

    `CLIENT` starts the name that the host gives itself in the MCP handshake, and `folder` is where
    it keeps its user's settings.
    """
    if host not in NAMES:
        raise MeshError(
            "invalid_request", f"There is no host called {host!r}. Use one of: {', '.join(NAMES)}."
        )
    return importlib.import_module(f"{__name__}.{host.replace('-', '_')}")


def facet(host: str, name: str) -> ModuleType | None:
    """The host's module `name`, such as `transcripts`, or None if it lacks that facet."""
    module = f"{package(host).__name__}.{name}"
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name != module:
            raise
        return None


def facets(name: str) -> dict[str, ModuleType]:
    """The module `name` of every host that has one, by host."""
    return {host: module for host in NAMES if (module := facet(host, name))}


def host_of_client(client: str) -> str | None:
    """The host that gives this name in the MCP handshake."""
    return next((host for host in NAMES if client.lower().startswith(package(host).CLIENT)), None)


def settings_folder(
    default: str, variable: str = "", inside: str = ""
) -> Callable[[Mapping[str, str]], "Path"]:
    """A package's `folder`: `default` in the user's home, or `inside` where `variable` points."""

    def folder(environ: Mapping[str, str]) -> "Path":
        from pathlib import Path

        moved = environ.get(variable)
        return Path(moved, inside) if moved else Path(environ["HOME"], default)

    return folder
