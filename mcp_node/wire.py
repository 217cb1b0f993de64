"""The payloads that features hand to the mesh: models and dataclasses as MessagePack maps.

A field is never renamed or given a new meaning, and its default never changes, because defaults
are not sent. A new field has a default, and a node that does not know it ignores it.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, Self, TypeVar

import msgpack
from pydantic import BaseModel, ConfigDict, TypeAdapter

from mesh.errors import MeshError

Shape = TypeVar("Shape")

_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)
_packer = msgpack.Packer()  # making one costs more than using it


def pack(value: object, **changes: object) -> bytes:
    fields = _adapter(type(value)).serializer.to_python(value, exclude_defaults=True)
    packed: bytes = _packer.pack(fields | changes)
    return packed


def checked(shape: type[Shape], fields: object) -> Shape:
    value: Shape = _adapter(shape).validator.validate_python(fields)
    return value


def unpack(shape: type[Shape], payload: bytes) -> Shape:
    """Raises ValueError for anything that is not of that shape."""
    try:
        return checked(shape, msgpack.unpackb(payload))
    except MeshError as error:
        raise ValueError(error.message) from None


class Wire(BaseModel):
    model_config = ConfigDict(defer_build=True)

    def pack(self) -> bytes:
        return pack(self)

    @classmethod
    def unpack(cls, payload: bytes) -> Self:
        return unpack(cls, payload)
