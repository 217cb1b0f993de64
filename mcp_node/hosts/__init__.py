"""The programs that agents run in, one package each.

A host's package has one module for each facet that the host supports, and nothing lists them: to
give a host a facet, add the module. Each facet's interface is defined by the feature that uses it.

This module is imported by `mesh mcp` and `mesh hook`, so it and the packages' `__init__.py` import
next to nothing.
"""

import importlib
import importlib.util
from types import ModuleType

from mesh.errors import MeshError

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
    return importlib.import_module(module) if importlib.util.find_spec(module) else None


def facets(name: str) -> dict[str, ModuleType]:
    """The module `name` of every host that has one, by host."""
    return {host: module for host in NAMES if (module := facet(host, name))}


def host_of_client(client: str) -> str | None:
    """The host that gives this name in the MCP handshake."""
    return next((host for host in NAMES if client.lower().startswith(package(host).CLIENT)), None)
