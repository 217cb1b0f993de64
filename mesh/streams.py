"""Writing to something that may have gone."""

import asyncio


def write_if_open(stream: asyncio.WriteTransport | asyncio.StreamWriter, data: bytes) -> None:
    """uvloop raises an error for a write after the close. The reading side reports the close."""
    if not stream.is_closing():
        stream.write(data)
