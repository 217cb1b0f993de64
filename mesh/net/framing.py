"""Frames on a stream of bytes: each is its length (four bytes, big-endian) and then itself.

The stream is carried by binary WebSocket messages, whose boundaries mean nothing. So many small
frames share one message, and a large frame spans several.
"""

import struct

from mesh.errors import PeerError

_LENGTH = struct.Struct(">I")


def framed(frame: bytes) -> bytes:
    return _LENGTH.pack(len(frame)) + frame


class FrameReader:
    def __init__(self, max_frame_bytes: int) -> None:
        self.max_frame_bytes = max_frame_bytes
        self._partial = bytearray()

    def feed(self, chunk: bytes) -> list[bytes]:
        """The frames that `chunk` completes. A frame that is too large is refused by its length."""
        stream = self._partial
        stream += chunk
        frames, start = [], 0
        while len(stream) - start >= _LENGTH.size:
            (length,) = _LENGTH.unpack_from(stream, start)
            if length > self.max_frame_bytes:
                raise PeerError("frame_too_large")
            end = start + _LENGTH.size + length
            if end > len(stream):
                break
            frames.append(bytes(stream[start + _LENGTH.size : end]))
            start = end
        del stream[:start]
        return frames
