"""Group commit: writers that come close together share a transaction."""

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar

from msgspec import Struct

from mesh.store.database import Database

T = TypeVar("T")

# A writer that comes this soon after another is taken to be one of a crowd.
CROWDED_S = 0.004
# A batch takes writers for one turn of the loop. If they come in tasks, as HTTP requests do, each
# needs several turns to get here, so it takes them for this many.
TURNS_OF_TASKS = 5


class _Write(Struct):
    work: Callable[[], Any]
    writer: object
    checks_first: bool
    outcome: "asyncio.Future[Any]"
    result: Any = None
    error: Exception | None = None


class Batches:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._loop = asyncio.get_running_loop()
        self._queued: list[_Write] = []
        self._last: tuple[object, float] = (None, 0)
        self._turns_left = 0

    def write(
        self, work: Callable[[], T], writer: object, checks_first: bool = False
    ) -> "T | asyncio.Future[T]":
        """What `work` returns, once it is committed. If it raises, only its own writes are undone.

        A lone writer runs at once. One of a crowd gets a future, and runs even if it cancels that.
        Work that `checks_first` raises only before it writes, and so needs no savepoint. If it
        breaks its word, the whole batch fails.
        """
        (other, then), now = self._last, self._loop.time()
        self._last = writer, now
        if not self._queued:
            if writer is other or now - then > CROWDED_S:
                with self._database.transaction():
                    return work()
            if not self._turns_left:
                self._loop.call_soon(self._count_down)
            self._turns_left = TURNS_OF_TASKS if asyncio.current_task(self._loop) else 1
        self._queued.append(write := _Write(work, writer, checks_first, self._loop.create_future()))
        return write.outcome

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
        self._last = self._last[0], self._loop.time()
        for write in batch:
            if write.outcome.cancelled():
                continue
            if isinstance(write.error, StopIteration):  # which a future refuses to hold
                write.outcome.set_exception(RuntimeError("a writer raised StopIteration"))
            elif write.error:
                write.outcome.set_exception(write.error)
            else:
                write.outcome.set_result(write.result)

    def _run(self, write: _Write) -> None:
        changes = self._database.connection.total_changes
        try:
            if write.checks_first:
                write.result = write.work()
            else:
                with self._database.transaction():
                    write.result = write.work()
        except Exception as error:
            if write.checks_first and changes != self._database.connection.total_changes:
                raise
            write.error = error

    def _count_down(self) -> None:
        self._turns_left -= 1
        if self._turns_left:
            self._loop.call_soon(self._count_down)
        else:
            self.flush()
