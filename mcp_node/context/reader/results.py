"""What the reader process answers. All text in these is masked."""

from dataclasses import dataclass, field
from datetime import datetime

from mcp_node.hosts.transcripts import Role


@dataclass
class Session:
    session_id: str
    agent: str
    cwd: str
    title: str
    updated_at: datetime


@dataclass
class Listing:
    sessions: list[Session]
    attached: set[str]  # the ids of those that are open
    has_more: bool
    problems: list[str]


@dataclass
class Message:
    role: Role
    text: str


@dataclass
class File:
    path: str
    text: str


@dataclass
class Page:
    messages: list[Message] = field(default_factory=list)  # oldest first
    files: list[File] = field(default_factory=list)
    skipped: dict[str, int] = field(default_factory=dict)  # by reason
    before: str | None = None  # the cursor of the next page, if there is one


@dataclass
class Match:
    session: Session
    role: Role
    snippet: str
    before: str  # the cursor of a page that ends with the matching message


@dataclass
class Matches:
    matches: list[Match]  # best first
    waiting: int  # conversations that are not yet indexed to their end
    skipped: int
    problems: list[str]
