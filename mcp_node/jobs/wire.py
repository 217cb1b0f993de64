"""What devices say to each other about jobs.

A job starts in two steps. A `call` checks the route and stores nothing, so the asker hears a
refusal at once and may repeat it freely. Then the order goes by `send`, in the transaction that
records the job, so it takes effect exactly once whichever node dies, and whenever.
"""

from typing import Annotated, Literal

from pydantic import Field

from mcp_node.jobs.model import JobId, Kind, Order, Route, State, Text
from mcp_node.jobs.routes import HostOffer, Unavailable
from mcp_node.wire import Wire

CHECK = "jobs.check"
OFFER = "jobs.offer"
COMMAND = "jobs.command"
UPDATE = "jobs.update"


class Check(Wire):
    """The reply is another of these, with the route as it was admitted."""

    route: Route


class OfferedFolder(Wire):
    path: str
    write: bool


class Offer(Wire):
    """What a device can run for whoever asks."""

    hosts: list[HostOffer]
    unavailable: list[Unavailable]
    folders: list[OfferedFolder]


class Command(Wire):
    """From the asker's device to the runner's."""

    job_id: JobId
    action: Literal["start", "queue", "steer", "cancel"]
    order: Order | None = None
    """Repeated until the runner has been heard from, because a cancel may overtake the start."""
    text: Text = ""
    followups: Annotated[int, Field(ge=0, lt=2**31)] = 0
    """How many follow-ups the asker has sent, this one included."""


class Update(Wire):
    """From the runner's device to the asker's: an event, and the state that it left."""

    job_id: JobId
    kind: Kind
    text: Text
    state: State
