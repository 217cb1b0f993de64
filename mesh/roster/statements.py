"""The signed statements that membership is made of.

A statement is a 64-byte signature, then the MessagePack array that it covers:

    [kind, issuer, subject, name, line, signed_at]

Kind numbers and this layout are permanent. A device that ignored a statement would disagree with
the others about who is a member, so a new kind needs a new version of the link greeting.
"""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Annotated, NamedTuple, Self

from msgspec import Meta
from msgspec.msgpack import Decoder

from mesh.codec import decode, pack
from mesh.crypto import SIGNATURE_BYTES, PublicKey, SigningKey, digest
from mesh.errors import MeshError, PeerError
from mesh.names import checked_name

# How often one device can replace its key. A guess, far above real use; it bounds a statement.
MAX_LINE = 32
MAX_STATEMENT_BYTES = 4096
# The end of the year 9999, so that any accepted time can be shown as a date.
_LAST_SECOND = 253_402_214_400


class Kind(IntEnum):
    FOUND = 0  # by the root, about itself: gives the mesh its name
    APPOINT = 1  # by the root: makes the subject an admin
    ADMIT = 2  # by the root or an admin
    REVOKE = 3  # by the root or an admin
    LEAVE = 4  # by the subject itself, and final


class Handover(NamedTuple):
    """An old key's consent that the next key in a line takes its place."""

    key: PublicKey
    signature: bytes

    @classmethod
    def sign(cls, old: SigningKey, mesh: PublicKey, new: PublicKey) -> Self:
        return cls(old.public, old.sign("handover", mesh, new))


Line = tuple[Handover, ...]
UncheckedLine = Annotated[tuple[tuple[bytes, bytes], ...], Meta(max_length=MAX_LINE)]

_Time = Annotated[int, Meta(ge=0, lt=_LAST_SECOND)]
_BODY = Decoder(tuple[Kind, bytes, bytes, str, UncheckedLine, _Time])


@dataclass(frozen=True)
class Statement:
    """A statement whose shape and signatures hold. Whether it counts is for the roster to say."""

    kind: Kind
    issuer: PublicKey
    subject: PublicKey
    name: str  # empty in a revocation or a leave
    line: Line  # the keys that the subject replaces, oldest first
    signed_at: int  # by the issuer's clock; only ever shown, never relied on
    raw: bytes = field(repr=False)
    id: bytes = field(repr=False)

    @classmethod
    def sign(
        cls,
        issuer: SigningKey,
        mesh: PublicKey,
        kind: Kind,
        subject: PublicKey,
        name: str = "",
        line: Line = (),
        *,
        now: float = 0,
    ) -> Self:
        body = pack([kind, issuer.public, subject, name, line, int(now)])
        return cls.verify(issuer.sign("statement", mesh, body) + body, mesh)

    @classmethod
    def verify(cls, raw: bytes, mesh: PublicKey) -> Self:
        """Decodes `raw`, or raises `PeerError`."""
        if len(raw) > MAX_STATEMENT_BYTES:
            raise PeerError("too_large")
        kind, by, about, name, steps, at = decode(_BODY, raw[SIGNATURE_BYTES:])
        issuer, subject = PublicKey(by), PublicKey(about)
        issuer.verify("statement", mesh, raw[SIGNATURE_BYTES:], raw[:SIGNATURE_BYTES])
        line = verified_line(steps, subject, mesh)
        statement = cls(kind, issuer, subject, name, line, at, raw, cls.id_of(raw))
        if not statement._well_formed(mesh):
            raise PeerError("bad_statement")
        return statement

    @staticmethod
    def id_of(raw: bytes) -> bytes:
        return digest(raw[SIGNATURE_BYTES:])

    @property
    def admits(self) -> bool:
        return self.kind in (Kind.APPOINT, Kind.ADMIT)

    @property
    def former_keys(self) -> tuple[PublicKey, ...]:
        return tuple(handover.key for handover in self.line)

    def _well_formed(self, root: PublicKey) -> bool:
        if self.kind is Kind.FOUND:
            return self.issuer == self.subject == root and is_name(self.name) and not self.line
        if root in (self.subject, *self.former_keys):
            return False
        if self.admits:
            return is_name(self.name) and (self.kind is Kind.ADMIT or self.issuer == root)
        bare = not self.name and not self.line
        return bare and (self.kind is Kind.REVOKE or self.issuer == self.subject)


def verified_line(steps: UncheckedLine, newest: PublicKey, mesh: PublicKey) -> Line:
    """Checks that each key of a decoded line handed over to the next, and the last to `newest`."""
    line: Line = ()
    successor = newest
    for key, signature in reversed(steps):
        handover = Handover(PublicKey(key), signature)
        handover.key.verify("handover", mesh, successor, signature)
        line, successor = (handover, *line), handover.key
    if len({newest, *(handover.key for handover in line)}) <= len(line):
        raise PeerError("bad_line")
    return line


def is_name(text: str) -> bool:
    try:
        checked_name(text, "device")
    except MeshError:
        return False
    return True
