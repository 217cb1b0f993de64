"""Membership's frames on a link: a zero byte, then a MessagePack array that starts with a number.

Numbers are permanent. A reader ignores elements past those it knows, so fields may be appended.
`Hello` keeps its version second for ever, so that any two versions can refuse each other clearly.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, cast

import msgpack

from mesh.errors import PeerError
from mesh.membership.limits import STATEMENT_FRAME_BYTES
from mesh.roster import Statement
from mesh.roster.statements import unpack

MARK = b"\0"
GREETING_VERSION = 1


class Hello(NamedTuple):
    """The dialler's first frame. Empty fields are those that it has no use for."""

    version: int = GREETING_VERSION
    mesh: bytes = b""
    digest: bytes = b""
    credentials: tuple[bytes, ...] = ()
    invite_secret: bytes = b""
    name: str = ""  # under which to redeem the invite
    knock: bytes = b""


class Refusal(NamedTuple):
    """The last frame to a peer that is not a member."""

    reason: str
    mesh: bytes = b""
    proof: tuple[bytes, ...] = ()


class Statements(NamedTuple):
    mesh: bytes
    statements: tuple[bytes, ...]
    more: bool


class KnockHeard(NamedTuple):
    knock: bytes


Frame = Hello | Refusal | Statements | KnockHeard
_NUMBERS = {Hello: 0, Refusal: 1, Statements: 2, KnockHeard: 3}


def encode(frame: Frame) -> bytes:
    body: bytes = msgpack.packb([_NUMBERS[type(frame)], *frame])
    return MARK + body


def decode(data: bytes) -> Frame:
    match data.startswith(MARK) and unpack(data[1:]):
        case [0, int(version), *_] if version != GREETING_VERSION:
            return Hello(version)
        case [0, _, bytes(mesh), bytes(digest), shown, bytes(secret), str(name), bytes(knock), *_]:
            return Hello(GREETING_VERSION, mesh, digest, _blobs(shown), secret, name, knock)
        case [1, str(reason), bytes(mesh), proof, *_]:
            return Refusal(reason, mesh, _blobs(proof))
        case [2, bytes(mesh), statements, bool(more), *_]:
            return Statements(mesh, _blobs(statements), more)
        case [3, bytes(knock), *_]:
            return KnockHeard(knock)
    raise PeerError("bad_frame")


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


def _blobs(value: object) -> tuple[bytes, ...]:
    if not isinstance(value, tuple) or not all(isinstance(item, bytes) for item in value):
        raise PeerError("bad_frame")
    return cast(tuple[bytes, ...], value)
