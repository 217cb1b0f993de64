"""Reading a file of lines from either end, in memory that does not depend on its size."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from mcp_node.hosts.transcripts.files import open_regular

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

COMPRESSED_SUFFIX = ".zst"
# A pasted image is one line, and hosts accept about 20 MB of those. Parsing costs up to three
# times a line's size in memory.
MAX_LINE_BYTES = 32 << 20
# A compressed file can only be read backwards once it is unpacked. This guards the disk.
MAX_UNPACKED_BYTES = 2 << 30
BLOCK_BYTES = 1 << 16

# Where a line starts, and the line with its ending. None stands for one that is too long.
Line = tuple[int, bytes | None]


def lines_forward(path: str) -> Iterator[Line]:
    with _stream(path) as file:
        position = 0
        while line := file.readline(MAX_LINE_BYTES + 1):
            start, position = position, position + len(line)
            if len(line) <= MAX_LINE_BYTES:
                yield start, line
                continue
            while not line.endswith(b"\n") and (line := file.readline(BLOCK_BYTES)):
                position += len(line)
            yield start, None


def lines_backward(path: str, end: int | None = None) -> Iterator[Line]:
    """The lines in the first `end` bytes, last first."""
    with _unpacked(path) if path.endswith(COMPRESSED_SUFFIX) else open_regular(path) as file:
        descriptor = file.fileno()
        size = os.fstat(descriptor).st_size
        end = size if end is None else min(end, size)
        while end > 0:
            start = max(0, end - BLOCK_BYTES)
            block = os.pread(descriptor, end - start, start)
            stop = len(block)
            while stop and ((cut := block.rfind(b"\n", 0, stop - 1) + 1) or start == 0):
                yield start + cut, block[cut:stop]
                stop = cut
            if stop < len(block):
                end = start + stop
                continue
            start = _line_start(descriptor, start)
            fits = end - start <= MAX_LINE_BYTES
            yield start, os.pread(descriptor, end - start, start) if fits else None
            end = start


def last_bytes(path: str, count: int) -> bytes:
    with open_regular(path) as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - count))
        return file.read(count)


def _line_start(descriptor: int, position: int) -> int:
    while position > 0:
        start = max(0, position - BLOCK_BYTES)
        if cut := os.pread(descriptor, position - start, start).rfind(b"\n") + 1:
            return start + cut
        position = start
    return 0


@contextmanager
def _stream(path: str) -> Iterator[IO[bytes] | zstd.ZstdFile]:
    with open_regular(path) as file:
        if not path.endswith(COMPRESSED_SUFFIX):
            yield file
            return
        try:
            with zstd.ZstdFile(file) as unpacked:
                yield unpacked
        except (zstd.ZstdError, EOFError) as error:
            raise OSError(f"{path} cannot be unpacked: {error}") from error


@contextmanager
def _unpacked(path: str) -> Iterator[IO[bytes]]:
    with tempfile.TemporaryFile() as copy:
        with _stream(path) as unpacked:
            while block := unpacked.read(BLOCK_BYTES):
                copy.write(block)
                if copy.tell() > MAX_UNPACKED_BYTES:
                    raise OSError(f"{path} unpacks to more than {MAX_UNPACKED_BYTES >> 30} GB")
        copy.flush()
        yield copy
