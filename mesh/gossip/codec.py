"""Named tuples as MessagePack arrays, checked against their annotations as they are decoded.

Fields keep their place for ever. A later version may append some, which this one ignores.
"""

from functools import cache
from typing import Annotated, Any, TypeVar

import msgpack
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from mesh import limits
from mesh.errors import PeerError

Shape = TypeVar("Shape", bound=tuple[Any, ...])

NEVER = 1 << 62
BOOT_BYTES = 8

Count = Annotated[int, Field(ge=0, le=NEVER)]
Micros = Count
"""Microseconds: since 1970, or as a length of time."""
Key = Annotated[bytes, Field(min_length=32, max_length=32)]
Boot = Annotated[bytes, Field(min_length=BOOT_BYTES, max_length=BOOT_BYTES)]
"""Random, and new each time that a node starts."""
Label = Annotated[str, Field(max_length=limits.MAX_LABEL_LENGTH)]

_packer = msgpack.Packer()  # making one costs more than using it


def micros(seconds: float) -> int:
    return int(seconds * 1_000_000)


def pack(value: object) -> bytes:
    packed: bytes = _packer.pack(value)
    return packed


def unpack(data: bytes) -> object:
    try:
        return msgpack.unpackb(
            data,
            use_list=False,
            max_array_len=limits.MAX_BATCH_ITEMS,
            max_map_len=0,
            max_ext_len=0,
        )
    except (ValueError, msgpack.UnpackException):
        raise PeerError("bad_encoding") from None


def checked(shape: type[Shape], fields: object) -> Shape:
    if not isinstance(fields, tuple):
        raise PeerError("bad_shape")
    validate, known = _validator(shape)
    try:
        value: Shape = validate(fields[:known])
    except ValidationError:
        raise PeerError("bad_shape") from None
    return value


def decode(shape: type[Shape], data: bytes | None) -> Shape:
    return checked(shape, unpack(data or b""))


@cache
def _validator(shape: Any) -> tuple[Any, int]:
    adapter = TypeAdapter(shape, config=ConfigDict(strict=True))
    return adapter.validator.validate_python, len(shape._fields)
