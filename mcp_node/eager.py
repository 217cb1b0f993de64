"""Coroutines that run at once, and get a task only if they have to wait.

Most calls never wait, and a task would cost each of them a turn of the loop. Python 3.12 has this
as `eager_start`.
"""

import asyncio
from collections.abc import Coroutine
from typing import Any


def begin(work: Coroutine[Any, Any, None]) -> asyncio.Task[None] | None:
    """Run `work` from a callback of the loop. Its first wait must be `own_task` or `sleep(0)`."""
    try:
        awaited = work.send(None)
    except StopIteration:
        return None
    assert awaited is None, f"it waited for {awaited} with no task"
    return asyncio.create_task(work)


async def own_task() -> None:
    """Await this before anything that may wait, wherever `begin` may have been the caller."""
    if asyncio.current_task() is None:
        await asyncio.sleep(0)
