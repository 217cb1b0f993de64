"""What a feature is given to build on. Each feature's `attach(node)` takes one of these."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from mcp_node.activity import Activity
from mcp_node.agents.conversations import Conversations
from mcp_node.agents.registry import Registry
from mcp_node.agents.teams import Teams
from mcp_node.background import Background
from mcp_node.hooks import Hooks
from mcp_node.mail.post import Post
from mcp_node.operations import Operations
from mcp_node.settings import Settings
from mesh.device import Device
from mesh.store import Store

T = TypeVar("T")

Problem = tuple[str, str]
"""A stable code, and a message that names the cure."""


@dataclass(frozen=True)
class Core:
    home: Path
    settings: Settings
    device: Device
    store: Store
    operations: Operations
    teams: Teams
    agents: Registry
    conversations: Conversations
    mail: Post
    hooks: Hooks
    activity: Activity
    background: Background

    cleanup: AsyncExitStack
    """Unwound when the node stops, while the store is still open."""

    starting: list[Callable[[], Awaitable[None]]] = field(default_factory=list)
    """Each is awaited once the device has started, before `mesh up` returns."""

    problems: list[Callable[[], list[Problem]]] = field(default_factory=list)
    """Each is asked by `mesh status`."""

    status: list[Callable[[], dict[str, object]]] = field(default_factory=list)
    """Each adds fields to `mesh status`."""

    _provided: dict[type, Any] = field(default_factory=dict)

    def provide(self, service: T) -> T:
        """Offer a service to the features that are attached later, which `use` it by its class."""
        self._provided[type(service)] = service
        return service

    def use(self, kind: type[T]) -> T:
        service: T = self._provided[kind]
        return service

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        return self.background.spawn(work)

    def every(self, seconds: float, chore: Callable[[], object]) -> None:
        self.background.every(seconds, chore)
