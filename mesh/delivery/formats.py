"""The values of the records that pass between two devices."""

import re
from typing import Annotated

from msgspec import Meta

from mesh import limits
from mesh.codec import Fields
from mesh.errors import PeerError
from mesh.gossip.fields import BATCH, Boot, Count, Key, Label, Micros
from mesh.gossip.records import Verified

_MESSAGE_ID = re.compile("[0-9a-f]{32}")

MessageId = Annotated[str, Meta(pattern=rf"^{_MESSAGE_ID.pattern}\Z")]
"""A number that grows with each message of its sender, then 72 random bits."""
Reason = Annotated[str, Meta(max_length=limits.MAX_REASON_LENGTH)]
Address = Annotated[str, Meta(max_length=limits.MAX_ADDRESS_LENGTH)]


class Profile(Fields, frozen=True):
    """How to reach a device, and how to seal to it."""

    sealing_key: Key
    addresses: Annotated[tuple[Address, ...], Meta(max_length=limits.MAX_ADDRESSES)]
    boots: Annotated[
        tuple[tuple[Boot, Count], ...], Meta(min_length=1, max_length=limits.REMEMBERED_BOOTS)
    ]
    """Its latest boots, oldest first, each with the serial of receipts that it began from."""


class Sealed(Fields, frozen=True):
    """The value of mail, a bundle, a call or a reply."""

    sender_key: Key
    recipient_key: Key
    box: bytes


class Letter(Fields, frozen=True):
    topic: Label
    lane: Label
    after: MessageId | None  # the one before it in its lane, if that is not confirmed yet
    payload: bytes


class Bundle(Fields, frozen=True):
    """Messages under one seal and one signature, each with its id and when it expires."""

    messages: Annotated[tuple[tuple[MessageId, Micros, Letter], ...], BATCH]


class Receipt(Fields, frozen=True):
    """Signed and not sealed, so that carriers can read it."""

    boot: Boot
    edition: Count  # the counter of its author's profile at the time
    serial: Count
    outcomes: Annotated[tuple[tuple[MessageId, Reason | None], ...], BATCH]
    """With a reason for each that was refused."""


class Request(Fields, frozen=True):
    callee_boot: Boot
    caller_boot: Boot
    number: Count
    topic: Label
    payload: bytes


class Response(Fields, frozen=True):
    caller_boot: Boot
    number: Count
    failed: bool
    payload: bytes  # the answer, or else the error as JSON


def message_id(mail: Verified) -> str:
    if not _MESSAGE_ID.fullmatch(name := mail.name):
        raise PeerError("bad_slot")
    return name
