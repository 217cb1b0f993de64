"""X25519 sealing keys, and NaCl boxes between two of them."""

from typing import NewType, Self

import nacl.exceptions
import nacl.public

from mesh.errors import PeerError

SealingPublicKey = NewType("SealingPublicKey", bytes)


class SealingKey:
    """The secret with which a device opens what is sealed to it. Devices rotate theirs."""

    def __init__(self, secret: bytes) -> None:
        self._key = nacl.public.PrivateKey(secret)
        self.secret = secret
        self.public = SealingPublicKey(bytes(self._key.public_key))

    @classmethod
    def generate(cls) -> Self:
        return cls(bytes(nacl.public.PrivateKey.generate()))

    def box(self, peer: bytes) -> "Box":
        """The box shared with `peer`. Keep it: making one costs as much as ten uses."""
        try:
            return Box(nacl.public.Box(self._key, nacl.public.PublicKey(peer)))
        except nacl.exceptions.CryptoError:
            raise PeerError("bad_key") from None


class Box:
    """Authenticated encryption that only the holders of two sealing keys can make or open."""

    def __init__(self, box: nacl.public.Box) -> None:
        self._box = box

    def seal(self, plain: bytes) -> bytes:
        """A random 24-byte nonce, then the ciphertext with its 16-byte tag."""
        return bytes(self._box.encrypt(plain))

    def open(self, sealed: bytes) -> bytes:
        try:
            return self._box.decrypt(sealed)
        except nacl.exceptions.CryptoError:
            raise PeerError("bad_seal") from None
