"""Ed25519 identities.

A signature covers `"teammesh/1/" + label + NUL + mesh id + payload`. So one made for one purpose,
or in one mesh, is worthless for any other.
"""

import re
from functools import lru_cache
from typing import Self

import nacl.bindings
import nacl.exceptions
import nacl.utils

from mesh.crypto.hashing import base32, digest, from_checked_text, to_checked_text
from mesh.errors import MeshError, PeerError

KEY_BYTES = 32
SIGNATURE_BYTES = 64

_FINGERPRINT = re.compile(r"[a-z2-7]{25}")

# The same few keys are turned into text on every call that a node serves.
_text = lru_cache(maxsize=4096)(to_checked_text)


class PublicKey(bytes):
    """The 32 bytes that identify a device or, for its root key, a mesh."""

    __slots__ = ()

    def __new__(cls, raw: bytes) -> Self:
        if not isinstance(raw, bytes) or len(raw) != KEY_BYTES:
            raise PeerError("bad_key")
        return super().__new__(cls, raw)

    @classmethod
    def parse(cls, text: str) -> Self:
        """The inverse of `text`."""
        try:
            return cls(from_checked_text(text))
        except (ValueError, PeerError):
            raise MeshError(
                "invalid_key",
                "That is not a key, or it was cut or mistyped. A key has 56 letters and digits: "
                "copy it whole from `mesh key show` on its device.",
            ) from None

    @property
    def text(self) -> str:
        return _text(self)

    @property
    def fingerprint(self) -> str:
        """What two people compare aloud. At 125 bits, nobody can grind a look-alike."""
        letters = base32(digest(b"teammesh/1/fingerprint\0" + self))
        return "-".join(letters[start : start + 5] for start in range(0, 25, 5))

    def matches(self, typed: str) -> bool:
        """Whether `typed` is this whole key or its whole fingerprint. A prefix is not enough."""
        return _compact(typed) in (self.text, _compact(self.fingerprint))

    @classmethod
    def is_key_or_fingerprint(cls, typed: str) -> bool:
        try:
            cls.parse(typed)
        except MeshError:
            return _FINGERPRINT.fullmatch(_compact(typed)) is not None
        return True

    def verify(self, label: str, mesh: bytes, payload: bytes, signature: bytes) -> None:
        """Raises `PeerError("bad_signature")` unless this key signed exactly that."""
        if len(signature) != SIGNATURE_BYTES:
            raise PeerError("bad_signature")
        try:
            nacl.bindings.crypto_sign_open(signature + _signed(label, mesh, payload), self)
        except nacl.exceptions.BadSignatureError:
            raise PeerError("bad_signature") from None

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"PublicKey({self.text[:8]})"


class SigningKey:
    """The secret half of an identity."""

    def __init__(self, seed: bytes) -> None:
        public, self._secret = nacl.bindings.crypto_sign_seed_keypair(seed)
        self.seed = seed
        self.public = PublicKey(public)

    @classmethod
    def generate(cls) -> Self:
        return cls(nacl.utils.random(KEY_BYTES))

    def sign(self, label: str, mesh: bytes, payload: bytes) -> bytes:
        """A detached signature of `payload`, for the purpose `label` in the mesh with that id."""
        signed = nacl.bindings.crypto_sign(_signed(label, mesh, payload), self._secret)
        return signed[:SIGNATURE_BYTES]


def _compact(typed: str) -> str:
    return "".join(typed.replace("-", " ").split()).lower()


def _signed(label: str, mesh: bytes, payload: bytes) -> bytes:
    return b"teammesh/1/%b\0%b%b" % (label.encode(), mesh, payload)
