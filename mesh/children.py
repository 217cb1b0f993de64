"""Child processes, started by the standard library and then attached to the loop.

uvloop's own way gives a child sockets in place of pipes, leaves it second copies of them, and
passes on every descriptor that the node has inherited.
"""

import asyncio
import threading
from contextlib import suppress
from functools import partial
from os import PathLike
from subprocess import DEVNULL, PIPE, Popen
from typing import Any, Self

from mesh.streams import write_if_open

Word = str | PathLike[str]


class Child:
    """A stream that was not asked for as `PIPE` stays empty."""

    def __init__(self, process: Popen[bytes], line_bytes: int) -> None:
        self.pid = process.pid
        self.stdout = asyncio.StreamReader(line_bytes)
        self.stderr = asyncio.StreamReader()
        self.status: int | None = None
        """Its exit status, once it has ended."""
        self._process = process
        self._stdin: asyncio.WriteTransport | None = None
        self._ended = asyncio.Event()
        loop = asyncio.get_running_loop()
        threading.Thread(target=self._reap, args=(loop,), daemon=True).start()

    @classmethod
    async def start(cls, *command: Word, line_bytes: int = 1 << 16, **options: Any) -> Self:
        """`options` are those of `subprocess.Popen`."""
        process = Popen(command, **options)  # noqa: ASYNC220
        child, loop = cls(process, line_bytes), asyncio.get_running_loop()
        try:
            for pipe, reader in ((process.stdout, child.stdout), (process.stderr, child.stderr)):
                if pipe:
                    protocol = partial(asyncio.StreamReaderProtocol, reader)
                    await loop.connect_read_pipe(protocol, pipe)
                else:
                    reader.feed_eof()
            if process.stdin:
                child._stdin, _ = await loop.connect_write_pipe(asyncio.Protocol, process.stdin)
        except BaseException:
            child.kill()
            raise
        return child

    def write(self, data: bytes) -> None:
        """Writes to its input, unless it no longer reads that."""
        if self._stdin:
            write_if_open(self._stdin, data)

    def close_input(self) -> None:
        if self._stdin:
            self._stdin.close()

    def kill(self) -> None:
        self._process.kill()

    async def wait(self) -> int:
        await self._ended.wait()
        return self._process.returncode

    def _reap(self, loop: asyncio.AbstractEventLoop) -> None:
        self._process.wait()
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(self._end)

    def _end(self) -> None:
        self.status = self._process.returncode
        self.close_input()
        self._ended.set()


async def output(*command: Word, timeout_s: float, **options: Any) -> tuple[int, bytes]:
    """A command's status and what it printed. Raises `OSError`, which `TimeoutError` is too."""
    child = await Child.start(*command, stdin=DEVNULL, stdout=PIPE, stderr=DEVNULL, **options)
    try:
        async with asyncio.timeout(timeout_s):
            printed = await child.stdout.read()
            return await child.wait(), printed
    finally:
        child.kill()
