"""The values of the records that pass between two devices."""

import re
from typing import Annotated, NamedTuple

from pydantic import Field

from mesh import limits
from mesh.errors import PeerError
from mesh.gossip.codec import Boot, Count, Key, Label, Micros
from mesh.gossip.records import Verified

_MESSAGE_ID = re.compile("[0-9a-f]{32}")

MessageId = Annotated[str, Field(pattern=f"^{_MESSAGE_ID.pattern}$")]
"""A number that grows with each message of its sender, then 72 random bits."""
Reason = Annotated[str, Field(max_length=limits.MAX_REASON_LENGTH)]
Address = Annotated[str, Field(max_length=limits.MAX_ADDRESS_LENGTH)]


class Profile(NamedTuple):
    """How to reach a device, and how to seal to it."""

    sealing_key: Key
    addresses: Annotated[tuple[Address, ...], Field(max_length=limits.MAX_ADDRESSES)]
    boots: Annotated[
        tuple[tuple[Boot, Count], ...], Field(min_length=1, max_length=limits.REMEMBERED_BOOTS)
    ]
    """Its latest boots, oldest first, each with the serial of receipts that it began from."""


class Sealed(NamedTuple):
    """The value of mail, a bundle, a call or a reply."""

    sender_key: Key
    recipient_key: Key
    box: bytes


class Letter(NamedTuple):
    topic: Label
    lane: Label
    after: MessageId | None  # the one before it in its lane, if that is not confirmed yet
    payload: bytes


class Bundle(NamedTuple):
    """Messages under one seal and one signature, each with its id and when it expires."""

    messages: tuple[tuple[MessageId, Micros, Letter], ...]


class Receipt(NamedTuple):
    """Signed and not sealed, so that carriers can read it."""

    boot: Boot
    edition: Count  # the counter of its author's profile at the time
    serial: Count
    outcomes: tuple[tuple[MessageId, Reason | None], ...]  # a reason if it was refused


class Request(NamedTuple):
    callee_boot: Boot
    caller_boot: Boot
    number: Count
    topic: Label
    payload: bytes


class Response(NamedTuple):
    caller_boot: Boot
    number: Count
    failed: bool
    payload: bytes  # the answer, or else the error as JSON


def message_id(mail: Verified) -> str:
    if not _MESSAGE_ID.fullmatch(mail.name):
        raise PeerError("bad_slot")
    return mail.name
