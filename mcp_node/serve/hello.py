"""The line of JSON with which a connection to the node's socket opens."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from mcp_node import __version__
from mcp_node.validation import AgentName, TeamName, explain
from mesh.errors import MeshError


class Hello(BaseModel):
    """What the first line of every connection to the socket has."""

    version: str = Field(pattern=r"^\d+(\.\d+)*$")
    cwd: Path | None = None
    name: AgentName | None = None
    team: TeamName | None = None


class RelayHello(Hello):
    door: Literal["stdio"]
    id: str
    host_pid: int
    env: dict[str, str] = {}
    tools: str | None = None
    ticket: str | None = None


class CommandHello(Hello):
    door: Literal["cli"]
    operation: str
    arguments: dict[str, Any] = Field(default_factory=dict)
    as_agent: bool = False
    for_mail: bool = False
    only_tools: bool = False


_HELLO: TypeAdapter[CommandHello | RelayHello] = TypeAdapter(
    Annotated[CommandHello | RelayHello, Field(discriminator="door")]
)


def read_hello(line: bytes) -> CommandHello | RelayHello:
    try:
        hello = _HELLO.validate_json(line)
    except ValidationError as error:
        raise MeshError("invalid_request", explain(error, CommandHello)) from None
    stopping = isinstance(hello, CommandHello) and hello.operation == "stop_node"
    if _numbers(hello.version) > _numbers(__version__) and not stopping:
        raise MeshError("older_node", f"The node runs teammesh {__version__}. Run `mesh up`.")
    return hello


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]
