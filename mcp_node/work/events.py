"""The board's events, as they travel.

Every event is about one *subject*: a task, a hold, a plan or a conflict. The first four bodies
below state a subject, `Closed` ends it for good, and `Progress` remarks on it.

Rules for change: a record carries `version`, and one that cannot be read is ignored. Fields may be
added with defaults, since unknown ones are ignored. A `kind` is never reused.
"""

import hashlib
import secrets
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from mcp_node.agents.model import Agent, agent_id
from mcp_node.validation import AgentName, Label, Seconds, TeamName
from mcp_node.work import limits
from mcp_node.work.resources import TASK, Repository, Resources, overlapping
from mesh.device import DeviceId

Id = Annotated[str, Field(pattern=r"^[a-z]-[0-9a-f]{10,32}$")]
Title = Annotated[str, Field(min_length=1, max_length=200)]
Text = Annotated[str, Field(max_length=4000)]
Line = Annotated[str, Field(max_length=1000)]
Lines = Annotated[tuple[Line, ...], Field(max_length=20)]
Priority = Annotated[int, Field(ge=-1000, le=1000)]


def new_id(letter: str) -> str:
    return f"{letter}-{secrets.token_hex(6)}"


def derived_id(letter: str, *parts: str) -> str:
    """The same on every device, so that two which notice one thing make one subject of it."""
    return f"{letter}-{hashlib.sha256(repr(parts).encode()).hexdigest()[:12]}"


class Party(NamedTuple):
    """An agent of the event's team. It stays meaningful after the agent has unregistered."""

    device: DeviceId
    name: AgentName

    @classmethod
    def of(cls, agent: Agent) -> "Party":
        return cls(agent.device, agent.name)

    def id_in(self, team: str) -> str:
        return agent_id(self.device, team, self.name)


class BoardModel(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)


class Statement(BoardModel):
    id: Id
    revision: int = Field(0, ge=0, lt=2**53)
    """Of several statements of one subject, the highest counts."""


class Task(Statement):
    kind: Literal["task"] = "task"
    title: Title
    description: Text = ""
    capabilities: tuple[Label, ...] = Field((), max_length=32)
    priority: Priority = 0
    depends_on: tuple[Id, ...] = Field((), max_length=50)
    resources: Resources = ()
    repository: Repository = Repository()
    creator: Party
    created_at: Seconds


class Hold(Statement):
    """A lease or a claim, or the request for one."""

    kind: Literal["hold"] = "hold"
    holder: Party
    resources: Resources
    repository: Repository = Repository()
    shared: bool = False
    task_id: Id | None = None
    priority: Priority = 0
    asked_at: Seconds
    ttl_s: float | None = Field(None, gt=0, le=limits.LONGEST_LEASE_S)
    """None for a claim, which lasts until it is ended."""
    expires_at: Seconds | None = None
    """By the holder's clock."""
    unreachable: tuple[DeviceId, ...] = ()
    """The devices that could not be asked the last time. With none, the hold is firm."""
    was_firm: bool = False
    inherited: bool = False
    """It came by a handoff, so another agent wrote its resources, and no notice repeats them."""

    @property
    def is_claim(self) -> bool:
        return self.ttl_s is None

    @property
    def strength(self) -> Literal["firm", "provisional"]:
        return "provisional" if self.unreachable else "firm"

    @property
    def rank(self) -> tuple[bool, int, float, str]:
        """Of two holds that collide, the one with the lower rank stays.

        A hold's rank never worsens. So two devices, each with old news of the other, cannot both
        conclude that theirs is the one to go.
        """
        return not self.was_firm, -self.priority, self.asked_at, self.id

    def touches(self, resources: tuple[str, ...], repository: Repository) -> list[str]:
        """Those of `resources` that this hold covers any part of."""
        same = self.repository.may_be(repository)
        return overlapping(resources, self.resources, same_repository=same)

    def collides(self, other: "Hold") -> bool:
        if self.holder == other.holder or (self.shared and other.shared):
            return False
        return bool(self.touches(other.resources, other.repository))


def claim_on(task_id: str) -> tuple[str]:
    return (TASK + task_id,)


class Contract(BoardModel):
    name: Title
    definition: Text = ""


class Plan(Statement):
    kind: Literal["plan"] = "plan"
    author: Party
    task_id: Id | None = None
    summary: Text
    resources: Resources = ()
    repository: Repository = Repository()
    contracts: tuple[Contract, ...] = Field((), max_length=20)


class Conflict(Statement):
    kind: Literal["conflict"] = "conflict"
    cause: Literal["lease", "claim", "change", "plan"]
    first: Party
    """Whose lease, claim or plan stands."""
    second: Party
    """Who ran into it."""
    resources: Resources
    inherited: bool = False
    """The hold that lost was."""


Ending = Literal[
    "completed",
    "cancelled",
    "released",
    "expired",
    "lost",
    "broken",
    "taken_over",
    "handed_over",
    "resolved",
    "dropped",
]


class Closed(BoardModel):
    kind: Literal["closed"] = "closed"
    id: Id
    how: Ending
    what: Annotated[str, Field(max_length=200)] = ""
    """Names the subject for a reader who never saw its statement."""
    summary: Text = ""


class Progress(BoardModel):
    kind: Literal["progress"] = "progress"
    id: Id
    """The task. An agent without one reports on a subject of its own."""
    summary: Text
    commits: Lines = ()
    tests: Lines = ()
    blockers: Lines = ()
    changed_resources: Resources = ()


Subject = Task | Hold | Plan | Conflict
Body = Annotated[Task | Hold | Plan | Conflict | Closed | Progress, Field(discriminator="kind")]


class Event(BoardModel):
    id: Id
    team: TeamName
    by: Party
    at: Seconds
    body: Body
    restated: bool = False
    """A copy of another device's event, published so that it outlasts that device's record."""

    @property
    def is_too_large(self) -> bool:
        return len(self.body.model_dump_json()) > limits.MAX_EVENT_CHARACTERS

    def may_come_from(self, device: str) -> bool:
        if isinstance(self.body, Hold):
            has_end = self.body.is_claim == (self.body.expires_at is None)
            return has_end and self.body.holder.device == self.by.device == device
        if self.restated:
            return isinstance(self.body, Task | Closed | Progress)
        return self.by.device == device


class Record(BoardModel):
    """What one gossip slot holds: events that must arrive together."""

    version: Literal[1] = 1
    events: tuple[Event, ...]
