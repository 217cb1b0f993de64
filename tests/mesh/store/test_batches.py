"""Writers that share a commit."""

import asyncio
import sqlite3
from functools import partial

import pytest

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


async def together(store, *given):
    batches = Batches(store)

    async def write(thing):
        result = await batches.write(partial(add, store, thing))
        assert not store.connection.in_transaction
        return result

    return await asyncio.gather(*map(write, given), return_exceptions=True)


async def test_the_first_writer_commits_at_once_and_the_rest_of_its_turn_together(store):
    assert await together(store, *range(8)) == things(store) == list(range(8))
    assert store.statements.count("COMMIT") == 2


async def test_a_writer_that_fails_is_undone_alone(store):
    *_, failure, last = await together(store, 1, 2, "bad", 3)
    assert (type(failure), last, things(store)) == (KeyError, 3, [1, 2, 3])


async def test_a_full_disk_fails_everyone_whose_writes_it_undid(store):
    store.execute("PRAGMA max_page_count = 1")
    first, *others = await together(store, 1, 2, bytes(100_000), 3)
    assert [(type(error), error.code) for error in others] == [
        (MeshError, "storage_unavailable")
    ] * 3
    assert things(store) == [first] == [1]


async def test_a_reader_sees_the_writers_that_came_before_it(store):
    batches = Batches(store)

    async def read():
        batches.flush()
        return things(store)

    writes = [batches.write(partial(add, store, thing)) for thing in range(3)]
    assert await asyncio.gather(*writes, read()) == [0, 1, 2, [0, 1, 2]]
