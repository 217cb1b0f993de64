"""The `headless` facet: running one turn of a conversation with nobody at the keyboard.

A host that can do so has a module `headless` with a subclass of `Driver`, called `DRIVER`. A driver
knows its host's flags and event stream. It knows nothing of jobs, and is lent a way to start the
host's program, so that it need not know how processes are ended either.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Protocol

from pydantic import BaseModel

from mesh.errors import MeshError

Json = dict[str, Any]

TOOL_SERVER = "job"
"""The name of a worker's own MCP server. It is not `mesh`, which the user's config may define."""


class HostFailed(MeshError):
    """The host ended, or refused, without an answer."""

    def __init__(self, message: str) -> None:
        super().__init__("host_failed", message)


class Catalog(BaseModel):
    """What a host says that it can run."""

    models: dict[str, list[str]]
    """Each model's efforts."""
    default_model: str | None = None
    other_models: str | None = None
    """Unlisted names that start with this are passed on, for the model's provider to judge."""


@dataclass(frozen=True)
class Turn:
    prompt: str
    """Plain text. A driver keeps its host from expanding anything in it."""
    cwd: Path
    title: str
    tool_server: Sequence[str]
    """A command that serves the worker's only MCP tools, over standard input and output."""
    scratch: Path
    """A private folder that lasts as long as the turn."""
    node_home: Path
    """A folder that no worker needs to see."""
    model: str | None = None
    effort: str | None = None
    writes: bool = False
    confined: bool = False
    """The worker must read nothing outside `cwd`. Asked only of a driver that `can_confine`."""
    session_id: str | None = None
    """The conversation to continue, or to copy if `fork`."""
    fork: bool = False


class Observer(Protocol):
    """Hears how a turn is going."""

    def started(self, session_id: str, model: str | None) -> None: ...

    def said(self, text: str) -> None: ...

    def used_tool(self, name: str, arguments: object) -> None: ...


class Program(Protocol):
    """A host's running program."""

    def write(self, text: str) -> None: ...

    def send(self, message: Json) -> None:
        """Write one line of JSON."""

    def close_input(self) -> None: ...

    async def receive(self) -> Json:
        """The next JSON object that it prints. Raises `HostFailed` if it ends instead."""

    async def next_event(self) -> Json | None:
        """Like `receive`, but None when it ends."""

    async def output(self) -> str:
        """All that it prints. Raises `HostFailed` if its exit status is not 0."""

    async def failure(self) -> HostFailed:
        """Once it has ended: its exit status and last complaint."""


class Launcher(Protocol):
    environ: Mapping[str, str]

    def start(
        self, arguments: Sequence[str], cwd: Path, environ: Mapping[str, str] | None = None
    ) -> AbstractAsyncContextManager[Program]:
        """Run the host's program. When the block is left, none of its processes remain."""


class Driver(ABC):
    """Each instance runs one turn."""

    can_steer: ClassVar[bool] = False
    can_confine: ClassVar[bool] = False
    """Set only where a test with the real program shows it. It offers the host to other devices."""

    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher

    @staticmethod
    @abstractmethod
    def resume_arguments(session_id: str) -> list[str]:
        """What a person types after the program's name to open the conversation."""

    @abstractmethod
    async def catalog(self, cwd: Path) -> Catalog:
        """Raises `HostFailed` if the host can run nothing, as when nobody has signed in."""

    @abstractmethod
    async def run(self, turn: Turn, observer: Observer) -> str:
        """The answer, and only once the host itself has said that the turn is complete."""

    async def steer(self, text: str) -> bool:
        """Add text to the running turn. False if it is too early or too late for that."""
        return False


def refuse_substitute(what: str, wanted: str | None, offered: str | None) -> None:
    """Hosts quietly swap a retired model, and drop an effort that a model lacks."""
    if wanted is not None and offered != wanted:
        instead = f"{offered!r}" if offered else "none"
        raise HostFailed(
            f"The host would not run the {what} {wanted!r}: it chose {instead}. "
            "Pick a route that dispatch_models lists."
        )
