"""X25519 sealing keys, and NaCl boxes between two of them."""

from typing import NewType, Self

import nacl.bindings
import nacl.exceptions
import nacl.public
import nacl.utils

from mesh.errors import PeerError

SealingPublicKey = NewType("SealingPublicKey", bytes)

_NONCE_BYTES = nacl.public.Box.NONCE_SIZE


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
        self._shared = box.shared_key()

    def seal(self, plain: bytes) -> bytes:
        """A random 24-byte nonce, then the ciphertext with its 16-byte tag."""
        nonce = nacl.utils.random(_NONCE_BYTES)
        return nonce + nacl.bindings.crypto_box_easy_afternm(plain, nonce, self._shared)

    def open(self, sealed: bytes) -> bytes:
        nonce, box = sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:]
        try:
            return nacl.bindings.crypto_box_open_easy_afternm(box, nonce, self._shared)
        except nacl.exceptions.CryptoError:
            raise PeerError("bad_seal") from None
