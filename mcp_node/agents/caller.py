"""Who is calling: the connected program, and what is known about one of its calls."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from msgspec import Struct, json
from pydantic import BaseModel

from mcp_node.agents.model import Agent, Conversation
from mcp_node.limits import DEFAULT_WAIT_S, PAGE_CHARACTERS
from mcp_node.retries import Attempt
from mesh.errors import MeshError

Door = Literal["stdio", "http", "rest", "cli", "ui", "worker"]


@dataclass(eq=False)
class Client:
    """One connected program."""

    door: Door
    id: str = ""
    """The same after the node restarts. Empty for a caller that keeps no session."""
    program: str = ""
    """What it calls itself in MCP's `clientInfo`."""
    cwd: Path | None = None
    host_pid: int | None = None
    """The process that launched the stdio relay."""
    env: Mapping[str, str] = field(default_factory=dict)
    """The few variables by which hosts tell their children who they are."""
    name: str | None = None
    team: str | None = None
    """With `name`, the agent that it was told to be, as by `mesh mcp --name`."""
    post: Callable[[str], Awaitable[str]] | None = None
    """Has the relay hand a hint to its host. Returns what went wrong, if anything."""


class Caller(Struct, eq=False):
    """One call. A host's adapter may refine the fields that describe where it comes from."""

    client: Client
    conversation: Conversation | None = None
    known_agent: Agent | None = None
    nameless_because: MeshError | None = None
    """Why its client could not take the name that it was told to."""
    cwd: Path | None = None
    subagent: bool = False
    """It shares its parent's connection, and must not consume its parent's mail."""
    longest_wait_s: float = DEFAULT_WAIT_S
    room: int = PAGE_CHARACTERS
    """How many characters a paged list may fill."""
    notes: list[str] = []
    """Sentences of ours, never a peer's, that are added to the result as `note`."""

    request_id: str | None = None
    relayed: Attempt | None = None
    on_result: Callable[[bytes], None] | None = None
    _result: bytes | None = None

    @property
    def agent(self) -> Agent:
        if self.known_agent is None:
            raise self.nameless_because or MeshError(
                "unknown_agent",
                "This conversation is not registered. Call register_agent with a name first.",
            )
        return self.known_agent

    def refuse_subagent(self) -> None:
        if self.subagent:
            raise MeshError(
                "not_allowed", "A subagent shares its parent's name, and cannot take or end one."
            )

    def finish(self, result: BaseModel | Struct) -> bytes:
        """Settle the call's result as JSON, and keep it for retries.

        This is done for every operation when it returns. An `async` one may do it earlier, inside
        its last transaction, so that no crash can come between its effect and the record of it.
        """
        if self._result is None:
            if isinstance(result, Struct):
                self._result = json.encode(result)
            else:
                self._result = result.__pydantic_serializer__.to_json(result)
            if self.on_result:
                self.on_result(self._result)
        return self._result
