"""The arguments and results of the mail tools."""

from typing import Annotated, NotRequired

from msgspec import Struct
from pydantic import Field
from typing_extensions import TypedDict

from mcp_node.limits import MAIL_LIFETIME_S
from mcp_node.mail.letters import Body, Kind, Lifetime, Status, Subject, WakeStatus
from mcp_node.operations import Args, Result
from mcp_node.validation import ONLY_IF_GIVEN, Label, TeamName, Time

Address = Annotated[str, Field(min_length=1, max_length=200)]
EventId = Annotated[int, Field(ge=0, lt=2**62)]


class Draft(Args):
    body: Body
    subject: Subject | None = None
    kind: Kind | None = None
    reply_to: Label | None = None
    urgent: bool = False
    need_reply: bool | None = None
    auto_poke: bool = True
    expires_in_s: Lifetime = MAIL_LIFETIME_S

    def wants_reply(self) -> bool:
        return self.reply_to is None if self.need_reply is None else self.need_reply


class SendMessage(Draft):
    to_agent_name: Address | None = Field(
        None, description="name:device, or a name on this device. Optional with reply_to"
    )
    to_team: TeamName | None = None


class SendMessageById(Draft):
    to_agent_id: Label


class Broadcast(Draft):
    def wants_reply(self) -> bool:
        return bool(self.need_reply)


class BroadcastToRole(Broadcast):
    to_role: Label


class Sent(Struct):
    message_id: str
    event_id: int
    recipients: list[str]
    status: Status
    offline: list[str]
    """The recipients whose conversation is closed or whose device is away. The mail waits."""


class GetInbox(Args):
    wait_s: float = Field(0, ge=0, description="Wait this long for mail if there is none")
    limit: int = Field(50, ge=1)
    since_event_id: EventId | None = Field(
        None, description="Peek at all mail after this event, read or not, marking nothing"
    )
    message_id: Label | None = Field(None, description="Read one message, from offset")
    offset: int = Field(0, ge=0)


class Message(TypedDict):
    """Not a model: a page has up to 200, and making models of them would be much of its cost."""

    id: str
    event_id: int
    from_address: str
    from_name: str
    from_device: str
    from_agent_id: str | None
    from_team: str
    from_role: str
    subject: str | None
    kind: str | None
    reply_to: str | None
    need_reply: bool
    urgent: bool
    late: bool
    """It arrived after a message that was sent later."""
    sent_at: str
    body: str
    files: NotRequired[list[str]]
    """Where the files that came with it are saved."""
    next_offset: NotRequired[int]
    """Present if the body goes on: ask again with `message_id` and this `offset`."""


class Inbox(Struct):
    messages: list[Message]
    has_more: bool
    last_event_id: int


class OneMessage(Args):
    message_id: Label


class GetStatus(OneMessage):
    offset: int = Field(0, ge=0)


class Outcome(Result):
    status: Status


class CopyStatus(Result):
    agent_id: str
    address: str
    status: Status
    wake_status: WakeStatus
    reason: str | None


class DeliveryStatus(Result):
    message_id: str
    statuses: list[CopyStatus]
    next_offset: int | None = ONLY_IF_GIVEN


class Step(Result):
    step: str
    at: Time


class Journey(CopyStatus):
    steps: list[Step]


class Trace(Result):
    message: Message
    to_team: str
    recipients: list[Journey]
