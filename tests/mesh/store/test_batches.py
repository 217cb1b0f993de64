"""Writers that share a commit."""

import asyncio
import sqlite3
from functools import partial

import pytest

from mcp_node import eager
from mesh.errors import MeshError
from mesh.store import Batches, Database


@pytest.fixture
def store():
    store = Database(sqlite3.connect(":memory:"))
    store.execute("CREATE TABLE things (thing)")
    store.statements = []
    store.connection.set_trace_callback(store.statements.append)
    return store


def add(store, thing):
    store.execute("INSERT INTO things VALUES (?)", (thing,))
    if thing == "bad":
        raise KeyError(thing)
    return thing


def things(store):
    return [row[0] for row in store.all("SELECT thing FROM things")]


@pytest.fixture
async def batches(store, monkeypatch):
    monkeypatch.setattr("mesh.store.batches.CROWDED_S", float("inf"))
    batches = Batches(store)
    batches._last = "first", 0
    return batches


async def together(store, batches, *given, checks_first=False):
    async def write(writer, work):
        result = batches.write(work, writer, checks_first)
        result = await result if asyncio.isfuture(result) else result
        assert not store.connection.in_transaction
        return result

    works = [each if callable(each) else partial(add, store, each) for each in given]
    writes = map(write, ["first", *range(len(works))], works)
    return await asyncio.gather(*writes, return_exceptions=True)


async def test_the_first_of_a_crowd_commits_at_once_and_the_rest_together(store, batches):
    assert await together(store, batches, *range(8)) == things(store) == list(range(8))
    assert store.statements.count("COMMIT") == 2


async def test_a_writer_who_is_alone_never_waits(store, batches, monkeypatch):
    assert [batches.write(partial(add, store, n), "first") for n in range(3)] == [0, 1, 2]
    monkeypatch.setattr("mesh.store.batches.CROWDED_S", -1)
    assert batches.write(partial(add, store, 3), "a later one") == 3


async def test_a_writer_that_fails_is_undone_alone(store, batches):
    *_, failure, last = await together(store, batches, 1, 2, "bad", 3)
    assert (type(failure), last, things(store)) == (KeyError, 3, [1, 2, 3])


async def test_an_error_that_no_future_can_hold_leaves_nobody_waiting(store, batches):
    *_, failure, last = await together(store, batches, 1, iter([]).__next__, 3)
    assert (type(failure), last) == (RuntimeError, 3)


async def test_writers_with_no_task_are_answered_once_their_turn_is_committed(store, batches):
    async def write(thing):
        answers.append(await eager.briefly(batches.write(partial(add, store, thing), thing)))
        assert not store.connection.in_transaction

    answers, tasks = [], []
    for thing in range(3):
        asyncio.get_running_loop().call_soon(eager.run, write(thing), tasks.append)
    for _ in range(3):
        await asyncio.sleep(0)
    assert (answers, tasks, store.statements.count("COMMIT")) == ([0, 1, 2], [], 1)


async def test_a_writer_that_checks_first_fails_alone_without_a_savepoint(store, batches):
    *_, failure, last = await together(store, batches, 1, 2, lambda: {}[0], 3, checks_first=True)
    assert (type(failure), last, things(store)) == (KeyError, 3, [1, 2, 3])
    assert not any("SAVEPOINT" in statement for statement in store.statements)


async def test_one_that_breaks_its_word_leaves_nothing_and_nobody_is_told_otherwise(store, batches):
    first, *others = await together(store, batches, 1, 2, "bad", 3, checks_first=True)
    assert [type(error) for error in others] == [KeyError] * 3
    assert things(store) == [first] == [1]


@pytest.mark.parametrize("checks_first", [False, True])
async def test_a_full_disk_fails_everyone_whose_writes_it_undid(store, batches, checks_first):
    store.execute("PRAGMA max_page_count = 1")
    given = 1, 2, bytes(100_000), 3
    first, *others = await together(store, batches, *given, checks_first=checks_first)
    assert [(type(error), error.code) for error in others] == [
        (MeshError, "storage_unavailable")
    ] * 3
    assert things(store) == [first] == [1]


async def test_a_reader_sees_the_writers_that_came_before_it_even_if_they_left(store, batches):
    left, stayed = (batches.write(partial(add, store, thing), thing) for thing in range(2))
    left.cancel()
    batches.flush()
    assert (things(store), stayed.result()) == ([0, 1], 1)
