"""The payloads that features hand to the mesh: models as MessagePack maps.

A field is never renamed or given a new meaning, and its default never changes, because defaults
are not sent. A new field has a default, and a node that does not know it ignores it.
"""

from collections.abc import Callable
from typing import Self, TypeVar

from pydantic import BaseModel, ConfigDict

from mesh.codec import decode, pack
from mesh.errors import MeshError, PeerError

Shape = TypeVar("Shape")
Checked = TypeVar("Checked")


def unpack(shape: type[Shape], payload: bytes, check: Callable[[Shape], Checked]) -> Checked:
    """Raises ValueError for anything that is not of that shape, or that `check` refuses."""
    try:
        return check(decode(shape, payload))
    except (MeshError, PeerError) as error:
        raise ValueError(str(error)) from None


class Wire(BaseModel):
    model_config = ConfigDict(defer_build=True)

    def pack(self) -> bytes:
        return pack(self.model_dump(exclude_defaults=True))

    @classmethod
    def unpack(cls, payload: bytes) -> Self:
        return unpack(object, payload, cls.model_validate)
