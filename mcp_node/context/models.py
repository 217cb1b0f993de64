"""What one asks of a device about its conversations, and what it answers.

The same models serve a local caller and cross to another device as JSON, where a field that the
reader does not know is ignored. Each text is bounded, since another device may have written it.
"""

from typing import Annotated, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from mcp_node import hosts
from mcp_node.agents.model import Agent, Conversation
from mcp_node.context.reader.results import File, Message
from mcp_node.hosts.transcripts import Role
from mcp_node.operations import Result
from mcp_node.validation import ONLY_IF_GIVEN, AgentName, Label, TeamName

MOST_SESSIONS = 5000
MOST_HITS = 50
MOST_MESSAGES = 200

Line = Annotated[str, Field(max_length=1000)]
SessionId = Annotated[str, Field(min_length=1, max_length=255)]
Words = Annotated[str, Field(max_length=500)]
Part = Literal["tail", "memory", "instructions"]
Liveness = Literal["attached", "recent", "idle"]


class Exchanged(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Query(Exchanged):
    team: TeamName | None = None
    """The asker's. It gives no right, and only decides how a refusal is worded."""


class ListQuery(Query):
    host: Label | None
    active_only: bool
    limit: int = Field(ge=1, le=MOST_SESSIONS)


class SearchQuery(Query):
    words: Words
    host: Label | None
    limit: int = Field(ge=1, le=MOST_HITS)


class SessionQuery(Query):
    """About one conversation: the one with this id, or else the one of this agent."""

    session_id: SessionId | None = None
    agent_id: Label | None = None
    limit: int = Field(ge=1, le=MOST_MESSAGES)
    part: Part = "tail"
    before: Label | None = None


class Session(Result):
    session_id: SessionId
    agent: Label
    device: Label
    cwd: Line
    title: Line
    liveness: Liveness
    updated_at: AwareDatetime
    name: AgentName | None = ONLY_IF_GIVEN
    """Of the agent that it is registered as."""


class Sessions(Result):
    sessions: list[Session]
    has_more: bool
    problems: list[Line]


class Hit(Result):
    session_id: SessionId
    agent: Label
    device: Label
    title: Line
    updated_at: AwareDatetime
    role: Role
    snippet: Line
    before: Label
    """With this, `read_session` gives the page that ends at the hit."""


class Hits(Result):
    hits: list[Hit]
    complete: bool
    skipped: int
    problems: list[Line]


class Excerpt(Result):
    session_id: SessionId
    agent: Label
    device: Label
    messages: list[Message] | None = ONLY_IF_GIVEN
    files: list[File] | None = ONLY_IF_GIVEN
    skipped: int
    skipped_because: dict[Label, int] = Field({}, exclude_if=lambda reasons: not reasons)
    before: Label | None


class Standing(Exchanged):
    """Where a checkout stands."""

    branch: Line | None
    commit: Line | None
    unpushed: list[Line]
    uncommitted: list[Line]


class Dossier(Exchanged):
    """All that a handoff is written from."""

    session: Session
    team: TeamName | None
    opening: str
    brief: str | None
    messages: list[Message]
    has_earlier: bool
    skipped: int
    standing: Standing | None


class Offering(Exchanged):
    """Whether a device has anything that the asker may read."""

    anything: bool


def session_of(agent: Agent | None) -> str | None:
    return stored_id(agent.conversation if agent else None)


def stored_id(conversation: Conversation | None) -> str | None:
    """The id under which its host stores a conversation, if that is a known host."""
    return conversation.id if conversation and conversation.host in hosts.NAMES else None
