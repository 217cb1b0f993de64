"""Lines out of a stream of bytes, for both ends of the stdio relay."""


def completed(buffer: bytearray, data: bytes) -> list[bytes]:
    """The lines that `data` completes. What follows the last of them stays in `buffer`."""
    lines = data.split(b"\n")
    rest = lines.pop()
    if buffer and lines:
        lines[0] = bytes(buffer) + lines[0]
        buffer.clear()
    buffer += rest
    return lines
