"""Transactions, and a database file on a disk that fills, rots or comes from the future."""

import asyncio
import itertools
import resource
import sqlite3
import sys
from contextlib import closing, contextmanager, suppress
from subprocess import PIPE

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mesh.errors import MeshError
from mesh.store import Database, Store
from mesh.store import store as store_module
from tests.support.devices import until

SCHEMA = ["CREATE TABLE things (thing)"]


@pytest.fixture
def path(tmp_path):
    folder = tmp_path / "a home? 100% #1"
    folder.mkdir()
    return folder / "mesh.db"


@pytest.fixture
async def store(path):
    opened = await Store.open(path)
    opened.migrate("things", SCHEMA)
    yield opened
    await opened.close()


def add(store, thing):
    store.execute("INSERT INTO things VALUES (?)", (thing,))


def things(store):
    return [row["thing"] for row in store.all("SELECT thing FROM things")]


async def filled(path):
    store = await Store.open(path)
    store.migrate("things", SCHEMA)
    store.executemany("INSERT INTO things VALUES (?)", [(bytes(1000),)] * 100)
    await store.close()


def rot(path):
    with path.open("r+b") as file:
        file.seek(10 * 4096)
        file.write(b"\xff" * 4096)


@contextmanager
def files_cannot_grow_past(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


async def test_an_inner_block_is_undone_alone_with_its_callbacks(store):
    calls = []
    with store.transaction():
        add(store, "outer")
        store.after_commit(lambda: calls.append("outer committed"))
        store.on_rollback(lambda: calls.append("outer undone"))
        with suppress(KeyError), store.transaction():
            add(store, "inner")
            store.after_commit(lambda: calls.append("inner committed"))
            store.on_rollback(lambda: calls.append("first undone"))
            store.on_rollback(lambda: calls.append("second undone"))
            raise KeyError
        assert await store.read("SELECT * FROM things") == []

    assert things(store) == ["outer"]
    assert calls == ["second undone", "first undone", "outer committed"]


async def test_a_failing_listener_does_not_make_a_commit_look_failed(store):
    calls = []
    with store.transaction():
        add(store, "kept")
        store.after_commit(lambda: 1 / 0)
        store.after_commit(lambda: calls.append("next"))
    assert (things(store), calls) == (["kept"], ["next"])


async def test_a_migration_is_all_or_nothing_and_a_newer_one_is_refused(store):
    with pytest.raises(sqlite3.OperationalError):
        store.migrate("things", [*SCHEMA, "INSERT INTO things VALUES ('a;b'); nonsense"])
    assert things(store) == []

    for _ in range(2):
        store.migrate("things", [*SCHEMA, "INSERT INTO things VALUES ('a;b'); -- done;"])
    assert things(store) == ["a;b"]
    with pytest.raises(MeshError, match="newer version"):
        store.migrate("things", SCHEMA)


@pytest.mark.parametrize(
    "future", ["PRAGMA user_version = 99", "UPDATE schema_versions SET version = 99"]
)
async def test_a_newer_database_is_refused_untouched(devices, future):
    device = await devices.start("a")
    await devices.stop(device)
    path = device.home / "mesh.db"
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.execute(future)
    before = path.read_bytes()

    with pytest.raises(MeshError) as refusal:
        await devices.open("a")

    assert (refusal.value.code, path.read_bytes()) == ("newer_format", before)


async def test_a_database_that_another_program_has_open_is_refused_with_that_cause(path):
    await filled(path)
    script = (
        "import sqlite3, sys; c = sqlite3.connect(sys.argv[1]); c.execute(sys.argv[2]); input('.')"
    )
    command = [sys.executable, "-c", script, path, "SELECT * FROM things"]
    other = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE)
    await other.stdout.read(1)

    with pytest.raises(MeshError, match="Another program has the database open"):
        await Store.open(path)

    await other.communicate(b"\n")
    store = await Store.open(path)
    assert len(things(store)) == 100
    await store.close()


async def test_a_full_disk_refuses_a_send_and_damages_nothing(devices):
    a, b = await devices.mesh("a", "b")

    with (
        files_cannot_grow_past((a.home / "mesh.db-wal").stat().st_size),
        pytest.raises(MeshError, match="Free some disk space") as refusal,
    ):
        a.send(b.id, "mail", bytes(1_000_000), ttl_s=60)
    sent = a.send(b.id, "mail", b"there is room again", ttl_s=60)

    await until(lambda: a.fates == {sent: "delivered"})
    assert refusal.value.code == "storage_unavailable"
    assert [incoming.id for incoming in b.inbox] == [sent]
    assert a.store.one("PRAGMA integrity_check")[0] == "ok"


async def test_nothing_more_is_written_in_a_transaction_that_the_disk_ended(store):
    def carry_on_regardless():
        with store.transaction():
            add(store, "before")
            with suppress(MeshError):
                add(store, bytes(100_000))
            add(store, "after")

    store.execute("PRAGMA max_page_count = 1")
    with pytest.raises(MeshError):
        carry_on_regardless()
    assert things(store) == []


async def test_a_damaged_database_is_set_aside_whole(path):
    await filled(path)
    rot(path)
    damaged = path.read_bytes()

    store = await Store.open(path)

    (folder,) = path.parent.glob("damaged-*")
    ((code, message),) = store.problems()
    assert (code, str(folder) in message) == ("database_set_aside", True)
    assert (folder / path.name).read_bytes() == damaged
    assert store.all("SELECT * FROM sqlite_schema") == []
    await store.close()


async def test_damage_that_is_met_while_running_is_set_aside_at_the_next_start(path, monkeypatch):
    monkeypatch.setattr(store_module, "CHECK_AT_START_BYTES", 0)
    await filled(path)
    rot(path)
    store = await Store.open(path)

    with pytest.raises(MeshError, match="damaged"):
        things(store)

    assert [code for code, _ in store.problems()] == ["database_damaged"]
    await store.close()
    store = await Store.open(path)
    assert [code for code, _ in store.problems()] == ["database_set_aside"]
    await store.close()


@pytest.fixture
def small_log(path, monkeypatch):
    """Lowers the bound on the write-ahead log to 1 MB, and tells its size in MB."""
    monkeypatch.setattr(store_module, "WAL_BYTES", 1 << 20)
    return lambda: path.with_name("mesh.db-wal").stat().st_size / (1 << 20)


async def test_the_log_is_emptied_in_the_background(small_log, store, path):
    add(store, bytes(2_000_000))
    assert small_log() > 1

    def shrunk():
        # The log starts over at the first write after it was copied.
        if path.stat().st_size > 2_000_000:
            add(store, "more")
        return small_log() <= 1

    await until(shrunk)


async def test_the_log_stays_bounded_when_writes_leave_no_time_for_that(small_log, store):
    for _ in range(300):
        add(store, bytes(100_000))
        assert small_log() < 5


@pytest.mark.parametrize("inner", [[], ["undone"]])
async def test_a_block_is_undone_alone_even_before_the_outer_one_has_a_statement(store, inner):
    with store.transaction():
        with suppress(KeyError), store.transaction(), store.transaction():
            for thing in inner:
                add(store, thing)
            raise KeyError
        with store.transaction():
            add(store, "kept")
        assert store.connection.in_transaction
    assert (things(store), store.connection.in_transaction) == (["kept"], False)


blocks = st.recursive(
    st.just("write"), lambda inner: st.tuples(st.booleans(), st.lists(inner, max_size=4))
)


@given(st.lists(blocks, max_size=3))
def test_exactly_the_writes_of_blocks_that_ended_well_are_kept(steps):
    def run(step):
        """Carries out a write or a block, and returns what should be left of it."""
        if step == "write":
            add(database, thing := str(next(numbers)))
            return [thing]
        fails, inside = step
        with suppress(KeyError), database.transaction():
            kept = [thing for each in inside for thing in run(each)]
            if not fails:
                return kept
            raise KeyError
        return []

    database, numbers = Database(sqlite3.connect(":memory:")), itertools.count()
    database.migrate("things", SCHEMA)
    kept = [thing for step in steps for thing in run(step)]
    assert (things(database), database.connection.in_transaction) == (kept, False)
