"""The one hash function, and the text form of bytes that people copy by hand."""

import base64
import hashlib

_CHECK_BYTES = 3


def digest(data: bytes, size: int = 32) -> bytes:
    """BLAKE2b of `data`, with an output length of `size` bytes."""
    return hashlib.blake2b(data, digest_size=size).digest()


def base32(data: bytes) -> str:
    """Lower case and unpadded, so that a double click selects all of it."""
    return base64.b32encode(data).decode().rstrip("=").lower()


def to_checked_text(data: bytes) -> str:
    """`data` as text that ends in a checksum, which catches a slip in copying."""
    return base32(data + digest(data, _CHECK_BYTES))


def from_checked_text(text: str) -> bytes:
    """The inverse of `to_checked_text`, whatever the letter case and line breaks.

    Raises `ValueError` for any other text.
    """
    compact = "".join(text.split()).lower()
    data = base64.b32decode(compact + "=" * (-len(compact) % 8), casefold=True)[:-_CHECK_BYTES]
    if to_checked_text(data) != compact:
        raise ValueError("the checksum does not match")
    return data
