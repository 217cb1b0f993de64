"""Structures as MessagePack, checked against their annotations as they are decoded."""

from typing import TypeVar

from msgspec import DecodeError, Struct, ValidationError, msgpack

from mesh.errors import PeerError

Shape = TypeVar("Shape")

MAX_APPENDED_BYTES = 512


class Fields(Struct, array_like=True, frozen=True):
    """An array. Fields keep their place for ever, and those that a later version appends are
    ignored.
    """


def _plain(key: bytes) -> bytes:
    """The encoder takes no subclass of `bytes` by itself, and a public key is one."""
    return memoryview(key).tobytes()


pack = msgpack.Encoder(enc_hook=_plain).encode


def decode(shape: type[Shape] | msgpack.Decoder[Shape], data: bytes | None) -> Shape:
    """Raises `PeerError` for anything else. A shape that is no `Struct` is slow unless it comes
    as a decoder.
    """
    data = data or b""
    try:
        if isinstance(shape, msgpack.Decoder):
            return shape.decode(data)
        return msgpack.decode(data, type=shape)
    except ValidationError:
        raise PeerError("bad_shape") from None
    except (DecodeError, RecursionError):
        raise PeerError("bad_encoding") from None


def decode_stored(shape: type[Shape], data: bytes | None) -> Shape:
    """As `decode`, for what is stored, and so must never pass once and fail later.

    Appended fields can nest as deep as they are long, and how deep the decoder follows them depends
    on its caller's stack.
    """
    value = decode(shape, data)
    if len(data or b"") - len(pack(value)) > MAX_APPENDED_BYTES:
        raise PeerError("too_large")
    return value
