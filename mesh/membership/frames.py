"""Membership's frames on a link: a zero byte, then a MessagePack array that starts with a number.

Numbers are permanent. A reader ignores elements past those it knows, so fields may be appended.
`Hello` keeps its version second for ever, so that any two versions can refuse each other clearly.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from msgspec.msgpack import Decoder

from mesh import codec
from mesh.codec import Fields
from mesh.errors import PeerError
from mesh.membership.limits import STATEMENT_FRAME_BYTES
from mesh.roster import Statement

MARK = b"\0"
GREETING_VERSION = 1


class Hello(Fields, tag=0, frozen=True):
    """The dialler's first frame. Empty fields are those that it has no use for."""

    version: int = GREETING_VERSION
    mesh: bytes = b""
    digest: bytes = b""
    credentials: tuple[bytes, ...] = ()
    invite_secret: bytes = b""
    name: str = ""  # under which to redeem the invite
    knock: bytes = b""


class Refusal(Fields, tag=1, frozen=True):
    """The last frame to a peer that is not a member."""

    reason: str
    mesh: bytes = b""
    proof: tuple[bytes, ...] = ()


class Statements(Fields, tag=2, frozen=True):
    mesh: bytes
    statements: tuple[bytes, ...]
    more: bool


class KnockHeard(Fields, tag=3, frozen=True):
    knock: bytes


Frame = Hello | Refusal | Statements | KnockHeard
_FRAME: Decoder[Frame] = Decoder(Frame)


class _AnyHello(Fields, tag=0, frozen=True):
    version: int


def encode(frame: Frame) -> bytes:
    return MARK + codec.pack(frame)


def decode(data: bytes) -> Frame:
    if not data.startswith(MARK):
        raise PeerError("bad_frame")
    with suppress(PeerError):
        if (version := codec.decode(_AnyHello, data[1:]).version) != GREETING_VERSION:
            return Hello(version)
    return codec.decode(_FRAME, data[1:])


def batch(mesh: bytes, statements: Iterable[Statement]) -> Iterator[Statements]:
    """One frame or more, which the receiver applies as one."""
    raws: list[bytes] = []
    size = 0
    for statement in statements:
        if size > STATEMENT_FRAME_BYTES:
            yield Statements(mesh, tuple(raws), more=True)
            raws, size = [], 0
        raws.append(statement.raw)
        size += len(statement.raw)
    yield Statements(mesh, tuple(raws), more=False)
