"""A waiting call takes its mail in the transaction that stores it."""

import asyncio
import sqlite3
from contextlib import suppress

import pytest

from mcp_node.mail.waiters import Waiters
from mesh.store import Database


class Office:
    def __init__(self):
        self.store = Database(sqlite3.connect(":memory:"))
        self.store.execute("CREATE TABLE unread (body)")
        self.waiters = Waiters(self.store)

    def take(self):
        return [row[0] for row in self.store.all("DELETE FROM unread RETURNING body")] or None

    async def park(self, take=None, timeout_s=30):
        task = asyncio.create_task(self.waiters.wait("bob", take or self.take, timeout_s))
        await asyncio.sleep(0)
        return task

    def deliver(self, *bodies, then=lambda: None):
        with self.store.transaction():
            for body in bodies:
                self.store.execute("INSERT INTO unread VALUES (?)", (body,))
                self.waiters.offer("bob")
            self.store.before_commit(then)


@pytest.fixture
def office():
    return Office()


def fail():
    raise KeyError


async def test_one_waiter_takes_all_of_a_transaction_and_the_next_waits_on(office):
    first, second = await office.park(), await office.park()
    office.deliver(1, 2)
    office.deliver(3)
    assert (await first, await second, "bob" in office.waiters) == ([1, 2], [3], False)


async def test_mail_whose_commit_fails_is_not_handed_over(office):
    waiting = await office.park()
    with suppress(KeyError):
        office.deliver("undone", then=fail)
    office.deliver("kept")
    assert await waiting == ["kept"]


async def test_a_waiter_that_fails_or_has_gone_leaves_the_mail_unread(office):
    failing, cancelled = await office.park(fail), await office.park()
    assert await (await office.park(timeout_s=0.001)) is None
    cancelled.cancel()
    office.deliver("hello")
    with pytest.raises(KeyError):
        await failing
    assert (office.take(), "bob" in office.waiters) == (["hello"], False)
