"""Calls that wait for mail. Each takes its mail in the transaction that stores it."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from mcp_node.eager import own_task
from mesh.store import Database

T = TypeVar("T")


@dataclass(eq=False, slots=True)
class _Waiter:
    take: Callable[[], object]
    outcome: asyncio.Future[Any]
    taken: object = None
    """In a transaction that may still be undone."""

    def settle(self, taken: object) -> None:
        if not self.outcome.done():
            self.outcome.set_result(taken)

    def hand_over(self) -> None:
        if self.taken is not None:
            self.settle(self.taken)

    def put_back(self) -> None:
        self.taken = None


class Waiters:
    def __init__(self, store: Database) -> None:
        self._store = store
        self._by_agent: dict[str, list[_Waiter]] = {}

    def __contains__(self, agent_id: str) -> bool:
        return agent_id in self._by_agent

    async def wait(self, agent_id: str, take: Callable[[], T | None], timeout_s: float) -> T | None:
        """What `take` returns, once it is committed. It is tried whenever the agent gets mail."""
        loop = asyncio.get_running_loop()
        waiter = _Waiter(take, loop.create_future())
        waiters = self._by_agent.setdefault(agent_id, [])
        waiters.append(waiter)
        timer = loop.call_later(timeout_s, waiter.settle, None)
        try:
            await own_task()
            taken: T | None = await waiter.outcome
        finally:
            timer.cancel()
            waiters.remove(waiter)
            if not waiters:
                del self._by_agent[agent_id]
        return taken

    def offer(self, agent_id: str) -> None:
        """The open transaction has mail for this agent."""
        for waiter in self._by_agent.get(agent_id, ()):
            self._store.before_commit(partial(self._serve, waiter))
            self._store.after_commit(waiter.hand_over)

    def _serve(self, waiter: _Waiter) -> None:
        if waiter.taken is not None or waiter.outcome.done():
            return
        self._store.on_rollback(waiter.put_back)
        try:
            waiter.taken = waiter.take()
        except Exception as error:  # it is the reader's failure, and must not undo the mail
            waiter.outcome.set_exception(error)
