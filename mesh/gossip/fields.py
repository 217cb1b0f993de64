"""The kinds of value that records and frames are made of, with their bounds."""

from typing import Annotated

from msgspec import Meta

from mesh import limits

NEVER = 1 << 62
BOOT_BYTES = 8

Count = Annotated[int, Meta(ge=0, le=NEVER)]
Micros = Count
"""Microseconds: since 1970, or as a length of time."""
Key = Annotated[bytes, Meta(min_length=32, max_length=32)]
Boot = Annotated[bytes, Meta(min_length=BOOT_BYTES, max_length=BOOT_BYTES)]
"""Random, and new each time that a node starts."""
Label = Annotated[str, Meta(max_length=limits.MAX_LABEL_LENGTH)]
BATCH = Meta(max_length=limits.MAX_BATCH_ITEMS)


def micros(seconds: float) -> int:
    return int(seconds * 1_000_000)
