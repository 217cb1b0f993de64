"""The payloads that features hand to the mesh: pydantic models as MessagePack maps.

A field is never renamed or given a new meaning, and its default never changes, because defaults
are not sent. A new field has a default, and a node that does not know it ignores it.
"""

from typing import Self

import msgpack
from pydantic import BaseModel

from mesh.errors import MeshError


class Wire(BaseModel):
    def pack(self, **changes: object) -> bytes:
        return msgpack.packb(self.model_dump(exclude_defaults=True) | changes)

    @classmethod
    def unpack(cls, payload: bytes) -> Self:
        """Raises ValueError for anything that is not one of these."""
        try:
            return cls.model_validate(msgpack.unpackb(payload))
        except MeshError as error:
            raise ValueError(error.message) from None
