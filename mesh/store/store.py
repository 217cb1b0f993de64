"""The database as a file: opening, recovery, syncing to disk and checkpoints.

Commits run on the event loop and reach the operating system, which is enough to survive a killed
process. Whatever waits for the disk (syncs, checkpoints, heavy reads) runs in other threads.
"""

import asyncio
import logging
import os
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import Self

import aiosqlite

from mesh.errors import MeshError
from mesh.store.database import Callback, Database, Params, Row, disk_fault, is_damage, newer_format
from mesh.system import flush_to_disk

log = logging.getLogger(__name__)

FORMAT = 1
# A commit writes whole pages, and most change a short row in each of several tables and indexes.
PAGE_BYTES = 2048
# The log starts over after this many changed rows, or at this size. Writing over it is cheaper than
# growing it, but each checkpoint ends with a short pause of the loop.
WAL_CHANGES = 2000
WAL_BYTES = 16 << 20
WAL_CHECK_S = 0.1
# Checking reads the whole file. In larger ones, damage is found when it is met.
CHECK_AT_START_BYTES = 64 << 20


class Store(Database):
    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        super().__init__(connection)
        self.path = path
        self._loop = asyncio.get_running_loop()
        self._wal = os.open(f"{path}-wal", os.O_RDWR | os.O_CREAT, 0o600)
        self._reader = aiosqlite.connect(_uri(path), uri=True)
        self._checkpointer = aiosqlite.connect(_uri(path), uri=True)
        self._upkeep: asyncio.Task[None] | None = None
        self._waiting: set[asyncio.Task[None]] = set()
        self._syncing = asyncio.Lock()
        self._synced_changes = -1
        self._checkpointed_changes = 0
        self.damaged.connect(_damage_marker(path).touch)

    @classmethod
    async def open(cls, path: Path) -> Self:
        """Opens or creates the database. A damaged one is set aside and a new one begun."""
        try:
            if path.exists() and _is_damaged(path):
                _set_aside(path)
            store = cls(path, _connect(path))
        except (sqlite3.Error, OSError) as error:
            raise disk_fault(error) from error
        await store._reader
        store._reader.row_factory = Row
        await store._reader.execute_fetchall("PRAGMA query_only = ON")
        await store._checkpointer
        await store._checkpointer.execute_fetchall("PRAGMA checkpoint_fullfsync = ON")
        return store

    async def close(self) -> None:
        await self.settled()
        if self._upkeep:
            self._upkeep.cancel()
        await self._reader.close()
        await self._checkpointer.close()
        async with self._syncing:
            self.connection.close()
            os.close(self._wal)

    async def synced(self) -> None:
        """Returns once all that is committed would survive a power cut. Callers share syncs."""
        needed = self.connection.total_changes
        async with self._syncing:
            if self._synced_changes >= needed:
                return
            changes = self.connection.total_changes
            try:
                await asyncio.to_thread(flush_to_disk, self._wal)
            except OSError as error:
                raise disk_fault(error) from error
            self._synced_changes = changes

    def when_synced(self, callback: Callback) -> None:
        """Calls back after `synced`, or never if the disk fails."""
        task = self._loop.create_task(self._call_when_synced(callback))
        self._waiting.add(task)
        task.add_done_callback(self._waiting.discard)

    async def _call_when_synced(self, callback: Callback) -> None:
        try:
            await self.synced()
        except MeshError as error:
            log.error("%s", error.message)
        else:
            callback()

    async def settled(self) -> None:
        """Returns once all that `when_synced` was given has been called."""
        while self._waiting:
            await asyncio.wait(self._waiting)

    async def read(self, sql: str, params: Params = ()) -> list[Row]:
        """Runs a heavy query off the loop. It sees only what is committed."""
        try:
            return list(await self._reader.execute_fetchall(sql, params))
        except sqlite3.Error as error:
            raise self.explain(error) from error

    @property
    def is_damaged(self) -> bool:
        return _damage_marker(self.path).exists()

    def problems(self) -> list[tuple[str, str]]:
        found = [
            (
                "database_set_aside",
                f"A damaged database was set aside in {folder}. Keys and membership are intact, "
                "and peers send back what they hold; mail that was already read is only in that "
                "folder. Delete the folder to clear this notice.",
            )
            for folder in sorted(self.path.parent.glob("damaged-*"))
        ]
        if self.is_damaged:
            cure = "Run `mesh down` and `mesh up` to set it aside and refill it from peers."
            found.append(("database_damaged", f"The database is damaged. {cure}"))
        return found

    def _committed(self) -> None:
        if self._upkeep is None:
            self._upkeep = self._loop.create_task(self._bound_wal())

    async def _bound_wal(self) -> None:
        try:
            await asyncio.sleep(WAL_CHECK_S)
            changes = self.connection.total_changes - self._checkpointed_changes
            if changes > WAL_CHANGES or os.fstat(self._wal).st_size > WAL_BYTES:
                for _ in range(2):  # the second copies what was written during the first
                    await self._checkpointer.execute_fetchall("PRAGMA wal_checkpoint(PASSIVE)")
                # The log starts over only once all of it is copied, which unbroken writes would
                # prevent for ever. So the short tail is copied here, between two transactions.
                self.all("PRAGMA wal_checkpoint(PASSIVE)")
                self._checkpointed_changes = self.connection.total_changes
        except (sqlite3.Error, MeshError) as error:
            log.warning("Could not checkpoint the database: %s", error)
        finally:
            self._upkeep = None


def _uri(path: Path) -> str:
    """With this VFS the process locks the file once, and not for each transaction."""
    return f"{path.absolute().as_uri()}?vfs=unix-excl"


def _connect(path: Path) -> sqlite3.Connection:
    if not path.exists():
        path.touch(0o600)
    connection = sqlite3.connect(_uri(path), uri=True, cached_statements=512)
    try:
        (version,) = connection.execute("PRAGMA user_version").fetchone()
    except sqlite3.Error:
        connection.close()
        raise
    if version > FORMAT:
        connection.close()
        raise newer_format()
    connection.executescript(
        f"""
        PRAGMA page_size = {PAGE_BYTES};
        PRAGMA journal_mode = WAL;
        PRAGMA synchronous = NORMAL;
        PRAGMA checkpoint_fullfsync = ON;
        PRAGMA foreign_keys = ON;
        PRAGMA temp_store = MEMORY;
        PRAGMA cache_size = -2048;
        PRAGMA journal_size_limit = {WAL_BYTES};
        -- A backstop: writes wait for a checkpoint if they outrun the ones in the background.
        PRAGMA wal_autocheckpoint = {4 * WAL_BYTES // PAGE_BYTES};
        """
    )
    if version < FORMAT:
        connection.execute(f"PRAGMA user_version = {FORMAT}")
    return connection


def _damage_marker(path: Path) -> Path:
    return path.with_name(f"{path.name}.damaged")


def _is_damaged(path: Path) -> bool:
    if _damage_marker(path).exists():
        return True
    # Read-only, so that a file that turns out to be damaged or too new stays as it was found.
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as connection:
        try:
            if connection.execute("PRAGMA user_version").fetchone()[0] > FORMAT:
                raise newer_format()
            connection.execute("SELECT count(*) FROM sqlite_schema").fetchone()
            if path.stat().st_size > CHECK_AT_START_BYTES:
                return False
            return bool(connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",))
        except sqlite3.Error as error:
            if is_damage(error):
                return True
            raise


def _set_aside(path: Path) -> None:
    stamp = time.strftime("%Y%m%d-%H%M%S")
    folder = Path(tempfile.mkdtemp(prefix=f"damaged-{stamp}-", dir=path.parent))
    for suffix in ("-wal", "-shm", ""):
        part = path.with_name(path.name + suffix)
        if part.exists():
            part.rename(folder / part.name)
    _damage_marker(path).unlink(missing_ok=True)
    log.error("The database was damaged. It is kept in %s, and a new one was begun.", folder)
