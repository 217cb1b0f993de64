"""The one signed format. Slots, presence, mail, receipts and calls are all records.

On the wire a record is a 64-byte signature, then the encoded `Body` that it covers. Those bytes
are stored and passed on as they came. Kind numbers are permanent, and a record of an unknown kind
is dropped.
"""

from enum import IntEnum
from typing import Annotated, Self

from msgspec import Meta, Struct

from mesh import limits
from mesh.codec import Fields, decode, decode_stored, pack
from mesh.crypto import SIGNATURE_BYTES, PublicKey, SigningKey, digest
from mesh.errors import PeerError
from mesh.gossip.fields import Count, Key, Label, Micros
from mesh.roster import DeviceId

ID_BYTES = 20
RecordId = Annotated[bytes, Meta(min_length=ID_BYTES, max_length=ID_BYTES)]

_PURPOSE = "record"


class Kind(IntEnum):
    SLOT = 0
    PROFILE = 1
    LINKS = 2
    MAIL = 3
    RECEIPT = 4
    CALL = 5
    REPLY = 6
    BUNDLE = 7


class Body(Fields, frozen=True):
    kind: Annotated[int, Meta(ge=0, lt=16)]
    key: Key
    slot: Label
    counter: Count  # of an author's records for one kind and slot, the highest wins
    signed_at: Micros
    ttl: Micros  # how long the value is in force; 0 for as long as the record is kept
    keep: Micros  # until when the record is kept; never earlier than for the one it replaces
    value: bytes | None  # None withdraws the slot


class Record(Struct, frozen=True):
    """A well-formed record, which anyone may have made."""

    body: Body
    wire: bytes

    @classmethod
    def sign(cls, body: Body, key: SigningKey, mesh: bytes) -> Self:
        encoded = pack(body)
        return cls(body, key.sign(_PURPOSE, mesh, encoded) + encoded)

    @classmethod
    def parse(cls, wire: bytes) -> Self:
        if len(wire) > limits.MAX_RECORD_BYTES:
            raise PeerError("too_large")
        return cls(decode(Body, wire[SIGNATURE_BYTES:]), wire)

    def check_storable(self) -> None:
        decode_stored(Body, self.wire[SIGNATURE_BYTES:])

    def verify(self, mesh: bytes) -> None:
        signature, encoded = self.wire[:SIGNATURE_BYTES], self.wire[SIGNATURE_BYTES:]
        PublicKey(self.body.key).verify(_PURPOSE, mesh, encoded, signature)

    @property
    def id(self) -> bytes:
        """Its hash, with the kind as the first hex digit.

        So each kind is compared apart, and a change of presence costs no walk through history.
        """
        hashed = digest(self.wire, ID_BYTES)
        return bytes([self.body.kind << 4 | hashed[0] & 15]) + hashed[1:]


class Verified(Struct, frozen=True):
    """A record whose signature holds, by a key that was a member's when it was checked."""

    author: DeviceId
    body: Body
    record: Record

    @property
    def recipient(self) -> DeviceId:
        """Whom a record of a kind from `MAIL` on is for. Their slots are `recipient/name`."""
        return DeviceId(self.body.slot.partition("/")[0])

    @property
    def name(self) -> str:
        return self.body.slot.partition("/")[2]
