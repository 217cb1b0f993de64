"""What the rest of the node needs to know of a host's stored conversations.

Each host has a `transcripts.py` whose `READER` is a subclass of `Transcripts`. Readers change
nothing, take no lock, and never let a bad record end a read: it becomes a `Skip`. They return text
as it is stored. Masking is the caller's job.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from enum import StrEnum
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple

from mcp_node import hosts
from mcp_node.hosts.events import PREFIX

Role = Literal["user", "assistant"]


class Turn(NamedTuple):
    """Something that the user or the assistant said."""

    role: Role
    text: str


class Skip(StrEnum):
    """Why a record could not be read."""

    BROKEN = "broken"
    TOO_LARGE = "too_large"
    UNKNOWN = "unknown"
    UNFINISHED = "unfinished"  # the last line, which its host may still be writing


class Entry(NamedTuple):
    """An item and its place. Places are the reader's own, and grow along a conversation."""

    start: int
    end: int
    item: Turn | Skip


class Stored(NamedTuple):
    """A conversation, as far as it is known without opening it."""

    host: str
    id: str
    path: str
    modified_ns: int
    size: int


class Heading(NamedTuple):
    cwd: str  # empty if the host did not record it
    title: str


class Transcripts(ABC):
    host: ClassVar[str]
    # Whether what has been written stays as it is, so that only what is new needs indexing.
    append_only: ClassVar[bool] = False
    # Where the host looks for instructions, as patterns relative to a project.
    instruction_patterns: ClassVar[tuple[str, ...]] = ("AGENTS.md",)

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment
        self._root: Path = hosts.package(self.host).folder(environment)

    @abstractmethod
    def scan(self) -> Iterable[Stored]:
        """Every conversation. Runs for each listing and search, so it should open none."""

    @abstractmethod
    def refresh(self, stored: Stored) -> Stored | None:
        """The conversation as it is now, or None if it is no longer where it was."""

    @abstractmethod
    def heading(self, stored: Stored) -> Heading | None:
        """Its folder and title, or None if it turns out to be a subagent's thread."""

    @abstractmethod
    def backwards(self, stored: Stored, before: int | None = None) -> Iterator[Entry]:
        """Its entries that end at or before a place, newest first."""

    @abstractmethod
    def opening(self, stored: Stored) -> str:
        """The first thing that its user said, if anything."""

    @abstractmethod
    def start_arguments(self, prompt: str) -> list[str]:
        """The arguments with which the host's program opens a conversation on this prompt."""

    def size(self, stored: Stored) -> int:
        """How many bytes the host has stored of it."""
        return stored.size

    def memory_folder(self, stored: Stored, project: Path) -> Path | None:
        """Where the host keeps its own notes on the conversation's project."""
        return None

    def open_now(self) -> set[str]:
        """The ids of the conversations that the host says are open, if it says so anywhere."""
        return set()


def said(role: Role, parts: Iterable[str]) -> Turn | None:
    """The turn that these pieces of text make, or None if nobody said anything in them."""
    text = "\n\n".join(filter(str.strip, parts))
    # Some hosts store our wakes as if their user had typed them.
    if not text or (role == "user" and text.startswith(PREFIX)):
        return None
    return Turn(role, text)


def first_request(items: Iterable[Turn | Skip | None]) -> str:
    return next((item.text for item in items if isinstance(item, Turn) and item.role == "user"), "")
