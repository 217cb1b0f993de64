"""Background tasks that end with their owner."""

import asyncio
import logging
from collections.abc import Coroutine

log = logging.getLogger(__name__)

_CANCEL_AGAIN_S = 1.0


class Tasks:
    """Unlike a task group, it outlives a task that fails: one link must not end the others."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[None]] = set()

    def __len__(self) -> int:
        return len(self._running)

    def spawn(self, work: Coroutine[object, object, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._finished)
        return task

    async def cancel(self) -> None:
        # Again until it takes: on Python 3.11, `wait_for` in a library can swallow a cancellation.
        while others := self._running - {asyncio.current_task()}:
            for task in others:
                task.cancel()
            await asyncio.wait(others, timeout=_CANCEL_AGAIN_S)

    def _finished(self, task: asyncio.Task[None]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (fault := task.exception()):
            log.error("A network task failed", exc_info=fault)
