"""Group commit: writers that come in one turn of the loop share a transaction."""

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar

from msgspec import Struct

from mesh.store.database import Database

T = TypeVar("T")


class _Write(Struct):
    work: Callable[[], Any]
    writer: object
    result: Any = None
    error: Exception | None = None


class Batches:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._loop = asyncio.get_running_loop()
        self._queued: list[_Write] = []
        self._busy = False

    async def write(self, work: Callable[[], T], writer: object = None) -> T:
        """What `work` returns, once it is committed. If it raises, only its own writes are undone.

        A lone writer runs at once. A writer that is cancelled in the queue still runs.
        """
        if not self._busy:
            try:
                with self._database.transaction():
                    return work()
            finally:
                self._stay_busy()
        self._queued.append(write := _Write(work, writer))
        await asyncio.sleep(0)  # `_end_turn` is ahead of this in the loop's queue
        if write.error:
            raise write.error
        result: T = write.result
        return result

    def has_queued(self, writer: object) -> bool:
        return bool(self._queued) and any(write.writer is writer for write in self._queued)

    def flush(self) -> None:
        """Commits the queued writes, so that a reader that came after them sees them."""
        if not self._queued:
            return
        batch, self._queued = self._queued, []
        try:
            with self._database.transaction():
                for write in batch:
                    self._run(write)
        except Exception as error:
            for write in batch:
                write.error = error

    def _run(self, write: _Write) -> None:
        try:
            with self._database.transaction():
                write.result = write.work()
        except Exception as error:
            write.error = error

    def _stay_busy(self) -> None:
        self._busy = True
        self._loop.call_soon(self._end_turn)

    def _end_turn(self) -> None:
        self._busy = False
        if self._queued:
            self._stay_busy()
            self.flush()
