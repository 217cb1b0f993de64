"""An agent, and the conversation that speaks for it."""

import hashlib
import uuid
from functools import lru_cache
from typing import Annotated, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from mcp_node.validation import AgentName, Label, Seconds, TeamName
from mesh.device import DeviceId
from mesh.names import fold

LongLabel = Annotated[str, Field(max_length=1024)]


class Conversation(NamedTuple):
    host: str
    """`claude-code`, `codex` and so on; `custom` for a client that no adapter knows."""
    id: str


class Profile(BaseModel):
    """What a device tells the mesh about one of its agents. Unknown fields are from the future."""

    model_config = ConfigDict(frozen=True)

    name: AgentName
    team: TeamName
    role: Label = "default"
    capabilities: tuple[Label, ...] = Field((), max_length=32)
    model: Label | None = None
    agent_type: Label = "custom"
    owner: Label = ""
    repository: LongLabel | None = None
    """The same for all clones and worktrees of one repository."""
    branch: LongLabel | None = None
    worktree: LongLabel | None = None
    arrived_at: Seconds = 0
    """When it came to that branch and worktree."""
    attached: bool = False
    """A conversation speaks for it now. `Registry.online` also asks if its device is there."""
    last_seen_at: Seconds = 0


class Agent(Profile):
    """A snapshot: `Registry.get(agent.id)` has the newest."""

    id: str
    device: DeviceId

    # These stay on the agent's own device.
    project_dir: str | None = None
    conversation: Conversation | None = None
    """The one that holds the name, or held it last."""


@lru_cache(maxsize=4096)
def agent_id(device: DeviceId, team: str, name: str) -> str:
    """Derived, never announced, so that no device can claim the id of another's agent."""
    digest = hashlib.sha256(f"agent:{device}:{fold(team)}:{fold(name)}".encode()).digest()
    return str(uuid.UUID(bytes=digest[:16], version=4))
