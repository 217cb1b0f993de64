"""What a job is, and the states that it goes through.

A job is one conversation of a worker, and has one or more turns: the task, then each follow-up.
The device that runs it decides its state. The asker's device, if that is another, keeps a copy.
"""

from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from mcp_node.agents.model import agent_id
from mcp_node.jobs.limits import MAX_DEPTH, MAX_PATH, MAX_TEXT_BYTES
from mcp_node.validation import AgentName, Label, TeamName
from mesh.device import DeviceId
from mesh.errors import MeshError

Status = Literal["queued", "running", "blocked", "completed", "failed", "cancelled", "interrupted"]

BUSY: tuple[Status, ...] = ("queued", "running")
"""It will go on by itself. A job that is `blocked` needs its asker, and the rest have ended."""

UNFINISHED: tuple[Status, ...] = (*BUSY, "blocked")

# A move that is not listed is a fault of ours. Only a follow-up leads back to `queued`.
MOVES: dict[Status, tuple[Status, ...]] = {
    "queued": ("running", "cancelled"),
    "running": ("blocked", "completed", "failed", "cancelled", "interrupted"),
    "blocked": ("running", "queued", "failed", "cancelled", "interrupted"),
    "completed": ("queued",),
    "failed": ("queued",),
    "cancelled": ("queued",),
    "interrupted": ("queued",),
}

Kind = Status | Literal["started", "followup", "steered", "milestone", "message", "said", "tool"]
"""Of an event. One that is named for a status is the move to that status."""

STEPS: tuple[Kind, ...] = ("said", "tool")
"""The worker's every step, which stays on the device that runs it."""

MAILED: tuple[Kind, ...] = ("blocked", "completed", "failed", "cancelled", "interrupted", "message")

NEWS: tuple[Kind, ...] = (*MAILED, "milestone")
"""What `dispatch_status` waits for, and repeats until it is acknowledged."""


def _within_limit(text: str) -> str:
    if (size := len(text.encode())) > MAX_TEXT_BYTES:
        raise MeshError(
            "too_large",
            f"The text is {size:,} bytes, and the limit is {MAX_TEXT_BYTES:,}. "
            "Put it in a file in the job's folder, and name the file instead.",
        )
    return text


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be empty")
    return text


Text = Annotated[str, AfterValidator(_within_limit)]
Prompt = Annotated[Text, AfterValidator(_not_blank)]
JobId = Annotated[str, Field(pattern=r"^[0-9a-f]{12}$")]
Folder = Annotated[str, Field(min_length=1, max_length=MAX_PATH, pattern=r"^[^\x00]*$")]
# These become arguments of a command.
Word = Annotated[str, Field(max_length=512, pattern=r"^\w[\w.:/@\[\]+~-]*$")]


class Route(BaseModel):
    """What runs, where, and with which rights."""

    model_config = ConfigDict(frozen=True)

    host: Label
    cwd: Folder | None = None
    """Once the route is admitted, an absolute path with no symlink in it."""
    model: Word | None = None
    effort: Word | None = None
    writes: bool = False
    fork_of: Word | None = None
    """The conversation that the job's own starts as a copy of."""


class Order(BaseModel):
    """A job as it was given."""

    model_config = ConfigDict(frozen=True)

    route: Route
    task: Prompt
    asker: AgentName
    team: TeamName
    depth: int = Field(1, ge=1, le=MAX_DEPTH)


class State(BaseModel):
    model_config = ConfigDict(frozen=True)

    status: Status = "queued"
    session_id: Word | None = None
    model: Annotated[str, Field(max_length=512)] | None = None
    """As the host named it when the first turn began. Later turns ask for the same."""
    followups: int = Field(0, ge=0, lt=2**31)
    """The number of the last follow-up that was taken in."""


class Job(BaseModel):
    model_config = ConfigDict(frozen=True)

    id: JobId
    order: Order
    asker_device: DeviceId
    runner_device: DeviceId
    state: State = State()

    # These are known only on the asker's device.
    fingerprint: str = ""
    """Of the arguments that made it, which a retry must repeat."""
    parent: str | None = None
    """The job whose worker asked for this one."""

    @property
    def asker_id(self) -> str:
        return agent_id(self.asker_device, self.order.team, self.order.asker)

    @property
    def worker_name(self) -> str:
        return f"job-{self.id}"

    @property
    def is_remote(self) -> bool:
        return self.asker_device != self.runner_device


class Event(NamedTuple):
    id: int
    kind: Kind
    text: str
    at: float


def clipped(text: str, most_bytes: int) -> str:
    """Valid UTF-8 of a bounded size, whatever a host printed, that says so if it was cut."""
    raw = text.encode(errors="replace")
    if len(raw) <= most_bytes:
        return raw.decode()
    notice = f"\n[Cut: the worker's conversation has all {len(raw):,} bytes.]"
    return raw[: most_bytes - len(notice)].decode(errors="ignore") + notice
