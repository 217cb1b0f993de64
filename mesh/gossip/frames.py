"""What members say to each other on a link.

A link message is the byte 0x01, then an array of frames. A frame is an array: its type number,
then its fields. Type numbers are permanent, and a frame of an unknown type is skipped.
"""

from collections.abc import Sequence
from typing import Annotated, get_args

from msgspec import Meta, Raw
from msgspec.msgpack import Decoder

from mesh import codec, limits
from mesh.codec import Fields
from mesh.errors import PeerError
from mesh.gossip.fields import BATCH, Boot, Count, Label, Micros
from mesh.gossip.records import RecordId

CHANNEL = b"\x01"
VERSION = 2
BUNDLES_SINCE = 2

Prefix = Annotated[str, Meta(pattern=rf"^[0-9a-f]{{1,{limits.MAX_BUCKET_DEPTH}}}\Z")]
"""Names the bucket of the records whose ids, in hex, begin with it."""
Ids = Annotated[tuple[RecordId, ...], BATCH]


class Hello(Fields, tag=0, frozen=True):
    """Opens a link, and is repeated now and then so that clocks can be compared."""

    version: Count
    boot: Boot
    time: Micros


class Push(Fields, tag=1, frozen=True):
    """A record to store and pass on."""

    record: bytes


class Have(Fields, tag=2, frozen=True):
    ids: Ids


class Want(Fields, tag=3, frozen=True):
    ids: Ids


class Summary(Fields, tag=4, frozen=True):
    """The digest of a bucket. If it differs, the answer is a listing or 16 finer summaries."""

    prefix: Prefix
    digest: bytes


class Listing(Fields, tag=5, frozen=True):
    """All the ids in a bucket. The answer is a `Want` and a `Have` for the difference."""

    prefix: Prefix
    ids: Ids


class Direct(Fields, tag=6, frozen=True):
    """A record for one device, which members on the way pass on and do not store."""

    hops_left: Annotated[int, Meta(ge=0, le=limits.MAX_HOPS)]
    record: bytes


class Holding(Fields, tag=7, frozen=True):
    """A carrier has these slots of the receiver's mail safely on disk."""

    slots: Annotated[tuple[Label, ...], BATCH]


Frame = Hello | Push | Have | Want | Summary | Listing | Direct | Holding


class _Numbered(Fields, frozen=True):
    number: Count


_KNOWN = {shape.__struct_config__.tag for shape in get_args(Frame)}
_FRAMES: Decoder[list[Frame]] = Decoder(Annotated[list[Frame], BATCH])
_ITEMS: Decoder[list[Raw]] = Decoder(Annotated[list[Raw], BATCH])


def encode(frames: Sequence[Frame]) -> bytes:
    return CHANNEL + codec.pack(frames)


def decode(message: bytes) -> list[Frame]:
    """The frames of a message, or `PeerError` if any is malformed."""
    if not message.startswith(CHANNEL):
        raise PeerError("bad_frame")
    try:
        return codec.decode(_FRAMES, message[1:])
    except PeerError:
        items = codec.decode(_ITEMS, message[1:])
        known = [item for item in items if codec.decode(_Numbered, bytes(item)).number in _KNOWN]
        return codec.decode(_FRAMES, codec.pack(known))
