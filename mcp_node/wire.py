"""The payloads that features hand to the mesh: models as MessagePack maps.

A field is never renamed or given a new meaning, and its default never changes, because defaults
are not sent. A new field has a default, and a node that does not know it ignores it.
"""

from typing import Self

from pydantic import BaseModel, ConfigDict

from mesh.codec import decode, pack
from mesh.errors import MeshError, PeerError


class Wire(BaseModel):
    model_config = ConfigDict(defer_build=True)

    def pack(self) -> bytes:
        return pack(self.model_dump(exclude_defaults=True))

    @classmethod
    def unpack(cls, payload: bytes) -> Self:
        """Raises ValueError for anything that is not of this shape."""
        try:
            return cls.model_validate(decode(object, payload))
        except (MeshError, PeerError) as error:
            raise ValueError(str(error)) from None
