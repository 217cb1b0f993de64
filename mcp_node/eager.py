"""Coroutines that run at once, and get a task only if they have to wait.

Most calls never wait, and a task would cost each of them two turns of the loop.
"""

import asyncio
import types
from collections.abc import Callable, Coroutine, Generator
from typing import Any, TypeVar

T = TypeVar("T")

_TASK_WANTED = object()


def run(work: Coroutine[Any, Any, None], adopt: Callable[[asyncio.Task[None]], object]) -> None:
    """Run `work` from a callback of the loop, and hand `adopt` its task if it asks for one.

    Until it has awaited `own_task`, the only wait that it may use is `briefly`.
    """
    try:
        awaited = work.send(None)
    except StopIteration:
        return
    if awaited is _TASK_WANTED:
        adopt(asyncio.create_task(work))
    else:
        assert callable(awaited), f"it waited for {awaited} with no task"
        awaited(lambda _: run(work, adopt))


@types.coroutine
def own_task() -> Generator[object, None, None]:
    """Await this before anything that may wait, wherever `run` may have been the caller."""
    if asyncio.current_task() is None:
        yield _TASK_WANTED


@types.coroutine
def briefly(future: asyncio.Future[T]) -> Generator[object, None, T]:
    """For a future that is sure to be done so soon that nobody need be able to cancel the wait."""
    if asyncio.current_task() is None:
        yield future.add_done_callback
    return (yield from future)
