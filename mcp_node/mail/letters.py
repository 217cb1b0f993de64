"""What a message is, the states that it goes through, and what devices say about it."""

import os
import time
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field

from mcp_node.limits import MAIL_LIFETIME_S, MAX_BODY_BYTES
from mcp_node.validation import AgentName, Label, Seconds, TeamName
from mcp_node.wire import Wire
from mesh.errors import MeshError

NOTICE = "notice"
"""The kind of the node's own messages, which no sender can set."""

Status = Literal[
    "queued", "carried", "delivered", "read", "acknowledged", "withdrawn", "expired", "failed"
]
WakeStatus = Literal["pending", "posted", "woken", "held", "skipped", "failed"]

OPEN: tuple[Status, ...] = ("queued", "carried", "delivered")

# For each status, those that it may follow. News can come late or twice, and a move that is not
# listed is ignored. `expired` and `failed` are the sender's own conclusions, so the recipient's
# word corrects them.
MAY_FOLLOW: dict[Status, tuple[Status, ...]] = {
    "queued": (),
    "carried": ("queued",),
    "delivered": ("queued", "carried"),
    "expired": OPEN,
    "failed": OPEN,
    "withdrawn": (*OPEN, "expired", "failed"),
    "read": (*OPEN, "expired", "failed"),
    "acknowledged": (*OPEN, "expired", "failed", "read"),
}


def _within_limit(body: str) -> str:
    if (size := len(body.encode())) > MAX_BODY_BYTES:
        raise MeshError(
            "too_large",
            f"The body is {size:,} bytes, and the limit is {MAX_BODY_BYTES:,}. Nothing was sent. "
            "Shorten it, or put it in a file and use send_files.",
        )
    return body


def _not_a_notice(kind: str) -> str:
    if kind.lower() == NOTICE:
        raise ValueError("`notice` is kept for the node's own messages; choose another kind")
    return kind.lower()


Body = Annotated[str, AfterValidator(_within_limit)]
Kind = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,32}$"), AfterValidator(_not_a_notice)]
Subject = Annotated[str, Field(max_length=300)]
MessageId = Annotated[str, Field(pattern=r"^[0-9a-f-]{36}$")]
Lifetime = Annotated[float, Field(gt=0, le=MAIL_LIFETIME_S)]


def new_message_id() -> str:
    """A version 7 UUID. It begins with the time, so the index of ids grows only at its end."""
    when, chance = f"{time.time_ns() // 1_000_000:012x}", os.urandom(9).hex()
    return f"{when[:8]}-{when[8:]}-7{chance[:3]}-8{chance[3:6]}-{chance[6:]}"


@dataclass(kw_only=True, slots=True)
class Letter:
    """One message. The link proves its sender's device, which speaks for the sender's name.

    A peer's is checked as it is unpacked. One that is written here is made of checked parts.
    """

    id: MessageId
    from_name: AgentName
    from_team: TeamName
    from_role: Label
    to_team: TeamName
    to_names: Annotated[tuple[AgentName, ...], Field(max_length=10_000)] = ()
    """The recipients on the device that this copy of the letter is sent to."""
    subject: Subject | None = None
    body: Body
    kind: Kind | None = None
    reply_to: MessageId | None = None
    need_reply: bool = False
    urgent: bool = False
    wake: bool = True
    sent_at: Seconds
    lifetime_s: Lifetime = MAIL_LIFETIME_S
    withdrawn: bool = False
    """Sent again, empty, to take the message back. It works even if it overtakes the message."""


class Report(BaseModel):
    """Where one recipient's copies of some messages stand, from the recipient's device."""

    agent_id: Label
    status: Status
    wake_status: WakeStatus
    reason: Annotated[str, Field(max_length=500)] | None
    message_ids: list[MessageId]


class Reports(Wire):
    reports: list[Report]
