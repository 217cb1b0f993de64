"""What a message is, the states that it goes through, and what devices say about it."""

import os
import time
from typing import Annotated, Literal, Self

from msgspec import Meta, Struct
from pydantic import AfterValidator, BaseModel, Field

from mcp_node.limits import MAIL_LIFETIME_S, MAX_BODY_BYTES
from mcp_node.validation import LABEL_LENGTH, LAST_SECOND, Label
from mcp_node.wire import Wire, unpack
from mesh.errors import MeshError
from mesh.names import checked_name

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


_KIND = "[A-Za-z0-9_-]{1,32}"
_MESSAGE_ID = "[0-9a-f-]{36}"
_SUBJECT_LENGTH = 300

Body = Annotated[str, AfterValidator(_within_limit)]
Kind = Annotated[str, Field(pattern=f"^{_KIND}$"), AfterValidator(_not_a_notice)]
Subject = Annotated[str, Field(max_length=_SUBJECT_LENGTH)]
MessageId = Annotated[str, Field(pattern=f"^{_MESSAGE_ID}$")]
Lifetime = Annotated[float, Field(gt=0, le=MAIL_LIFETIME_S)]

_Id = Annotated[str, Meta(pattern=rf"^{_MESSAGE_ID}\Z")]


def new_message_id() -> str:
    """A version 7 UUID. It begins with the time, so the index of ids grows only at its end."""
    when, chance = f"{time.time_ns() // 1_000_000:012x}", os.urandom(9).hex()
    return f"{when[:8]}-{when[8:]}-7{chance[:3]}-8{chance[3:6]}-{chance[6:]}"


class Letter(Struct, kw_only=True, omit_defaults=True):
    """One message, as `mcp_node.wire` describes. The link proves its sender's device, which speaks
    for the sender's name. One that is written here is made of checked parts.
    """

    id: _Id
    from_name: str
    from_team: str
    from_role: Annotated[str, Meta(max_length=LABEL_LENGTH)]
    to_team: str
    to_names: Annotated[tuple[str, ...], Meta(max_length=10_000)] = ()
    """The recipients on the device that this copy of the letter is sent to."""
    subject: Annotated[str, Meta(max_length=_SUBJECT_LENGTH)] | None = None
    body: str
    kind: Annotated[str, Meta(pattern=rf"^{_KIND}\Z")] | None = None
    reply_to: _Id | None = None
    need_reply: bool = False
    urgent: bool = False
    wake: bool = True
    sent_at: Annotated[float, Meta(ge=0, lt=LAST_SECOND)]
    lifetime_s: Annotated[float, Meta(gt=0, le=MAIL_LIFETIME_S)] = MAIL_LIFETIME_S
    withdrawn: bool = False
    """Sent again, empty, to take the message back. It works even if it overtakes the message."""

    @classmethod
    def unpack(cls, payload: bytes) -> Self:
        """A peer's letter. Raises ValueError for one that no tool here would have taken."""
        return unpack(cls, payload, cls._checked)

    def _checked(self) -> Self:
        self.from_name = checked_name(self.from_name, "agent")
        self.from_team = checked_name(self.from_team, "team")
        self.to_team = checked_name(self.to_team, "team")
        self.to_names = tuple([checked_name(name, "agent") for name in self.to_names])
        self.kind = self.kind and _not_a_notice(self.kind)
        _within_limit(self.body)
        return self


class Report(BaseModel):
    """Where one recipient's copies of some messages stand, from the recipient's device."""

    agent_id: Label
    status: Status
    wake_status: WakeStatus
    reason: Annotated[str, Field(max_length=500)] | None
    message_ids: list[MessageId]


class Reports(Wire):
    reports: list[Report]
