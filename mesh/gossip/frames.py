"""What members say to each other on a link.

A link message is the byte 0x01, then an array of frames. A frame is an array: its type number,
then its fields. Type numbers are permanent, and a frame of an unknown type is skipped.
"""

from collections.abc import Iterable
from typing import Annotated, NamedTuple

from pydantic import Field

from mesh import limits
from mesh.errors import PeerError
from mesh.gossip.codec import Boot, Count, Label, Micros, checked, pack, unpack
from mesh.gossip.records import RecordId

CHANNEL = b"\x01"
VERSION = 2
BUNDLES_SINCE = 2

Prefix = Annotated[str, Field(pattern=f"^[0-9a-f]{{1,{limits.MAX_BUCKET_DEPTH}}}$")]
"""Names the bucket of the records whose ids, in hex, begin with it."""


class Hello(NamedTuple):
    """Opens a link, and is repeated now and then so that clocks can be compared."""

    version: Count
    boot: Boot
    time: Micros


class Push(NamedTuple):
    """A record to store and pass on."""

    record: bytes


class Have(NamedTuple):
    ids: tuple[RecordId, ...]


class Want(NamedTuple):
    ids: tuple[RecordId, ...]


class Summary(NamedTuple):
    """The digest of a bucket. If it differs, the answer is a listing or 16 finer summaries."""

    prefix: Prefix
    digest: bytes


class Listing(NamedTuple):
    """All the ids in a bucket. The answer is a `Want` and a `Have` for the difference."""

    prefix: Prefix
    ids: tuple[RecordId, ...]


class Direct(NamedTuple):
    """A record for one device, which members on the way pass on and do not store."""

    hops_left: Annotated[int, Field(ge=0, le=limits.MAX_HOPS)]
    record: bytes


class Holding(NamedTuple):
    """A carrier has these slots of the receiver's mail safely on disk."""

    slots: tuple[Label, ...]


Frame = Hello | Push | Have | Want | Summary | Listing | Direct | Holding

_TYPES: tuple[type[Frame], ...] = (Hello, Push, Have, Want, Summary, Listing, Direct, Holding)
_NUMBERS = {shape: number for number, shape in enumerate(_TYPES)}


def encode(frames: Iterable[Frame]) -> bytes:
    return CHANNEL + pack([(_NUMBERS[type(frame)], *frame) for frame in frames])


def decode(message: bytes) -> list[Frame]:
    """The frames of a message, or `PeerError` if any is malformed."""
    items = unpack(message[1:]) if message.startswith(CHANNEL) else None
    if not isinstance(items, tuple):
        raise PeerError("bad_frame")
    frames = []
    for item in items:
        if not (isinstance(item, tuple) and item and type(item[0]) is int and item[0] >= 0):
            raise PeerError("bad_frame")
        if item[0] < len(_TYPES):
            frames.append(checked(_TYPES[item[0]], item[1:]))
    return frames
