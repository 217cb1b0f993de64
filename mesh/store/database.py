"""Statements, nested transactions and migrations on one connection."""

import logging
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from sqlite3 import Row as Row
from types import NoneType
from typing import Any, Protocol

from mesh.errors import MeshError
from mesh.signals import Signal

log = logging.getLogger(__name__)

Params = Sequence[Any] | Mapping[str, Any]
Callback = Callable[[], object]

_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_DISK_FAULTS = (
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_READONLY,
    sqlite3.SQLITE_BUSY,
)

# For a value of a type with no adapter, `sqlite3` raises and catches an error before it binds it.
sqlite3.register_adapter(bool, int)
sqlite3.register_adapter(bytes, bytes)
sqlite3.register_adapter(NoneType, {None: None}.get)


def newer_format() -> MeshError:
    return MeshError(
        "newer_format",
        "The database was written by a newer version of teammesh, and was left untouched. "
        "Upgrade teammesh on this device.",
    )


def is_damage(error: sqlite3.Error) -> bool:
    return _primary_code(error) in _DAMAGE


def disk_fault(error: Exception) -> MeshError:
    if _primary_code(error) == sqlite3.SQLITE_BUSY:
        return MeshError(
            "storage_unavailable",
            "Another program has the database open, so nothing was changed. Close it first.",
        )
    return MeshError(
        "storage_unavailable",
        f"The database cannot be written ({error}), so nothing was changed. "
        "Free some disk space or check the disk, then try again.",
    )


def _primary_code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


class Written(Protocol):
    """What a statement did. It holds until the next one."""

    @property
    def rowcount(self) -> int: ...
    @property
    def lastrowid(self) -> int | None: ...


class Database:
    """Synchronous access. A full or broken disk surfaces as `storage_unavailable`."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        connection.isolation_level = None
        connection.row_factory = Row
        self.connection = connection
        self._cursor = connection.cursor()
        self.damaged: Signal[[]] = Signal()
        self._transaction = _Transaction(self)

    def execute(self, sql: str, params: Params = ()) -> Written:
        """Runs one statement. Outside a transaction it commits by itself."""
        transaction = self._transaction
        try:
            if transaction.begun < len(transaction.levels) or not self.connection.in_transaction:
                transaction.prepare()
            written = self._cursor.execute(sql, params)
        except sqlite3.Error as error:
            raise self.explain(error) from error
        if not transaction.levels:
            self._committed()
        return written

    def rows(self, sql: str, params: Params = ()) -> sqlite3.Cursor:
        """The rows of a query, fetched as far as they are read."""
        self.execute(sql, params)
        cursor, self._cursor = self._cursor, self.connection.cursor()
        return cursor

    def executemany(self, sql: str, rows: Iterable[Params]) -> sqlite3.Cursor:
        with self.transaction():
            try:
                self._transaction.prepare()
                return self.connection.executemany(sql, rows)
            except sqlite3.Error as error:
                raise self.explain(error) from error

    def one(self, sql: str, params: Params = ()) -> Row | None:
        try:
            row: Row | None = self.rows(sql, params).fetchone()
        except sqlite3.Error as error:
            raise self.explain(error) from error
        return row

    def all(self, sql: str, params: Params = ()) -> list[Row]:
        self.execute(sql, params)
        try:
            return self._cursor.fetchall()
        except sqlite3.Error as error:
            raise self.explain(error) from error

    def transaction(self) -> AbstractContextManager[None]:
        """Commits on leaving; an exception undoes just this block. Never hold it over an await."""
        return self._transaction

    def after_commit(self, callback: Callback) -> None:
        """Calls back once the outermost transaction has committed, or now if none is open."""
        if self._transaction.levels:
            self._transaction.after_commit.append(callback)
        else:
            callback()

    def on_rollback(self, callback: Callback) -> None:
        """Calls back, latest first, if what has been written so far in this block is undone."""
        if self._transaction.levels:
            self._transaction.on_rollback.append(callback)

    def migrate(self, component: str, steps: Sequence[str]) -> None:
        """Runs those SQL scripts of `steps` that this database has not had. Steps only grow."""
        with self.transaction():
            self.execute(
                "CREATE TABLE IF NOT EXISTS schema_versions"
                " (component TEXT PRIMARY KEY, version INTEGER NOT NULL) WITHOUT ROWID"
            )
            row = self.one("SELECT version FROM schema_versions WHERE component = ?", (component,))
            version = row["version"] if row else 0
            if version > len(steps):
                raise newer_format()
            for number, script in enumerate(steps[version:], version + 1):
                for statement in _statements(script):
                    self.execute(statement)
                self.execute("REPLACE INTO schema_versions VALUES (?, ?)", (component, number))

    def explain(self, error: sqlite3.Error) -> Exception:
        """What to raise for `error`: a `MeshError` if the disk is at fault, else itself."""
        if is_damage(error):
            return self.report_damage(str(error))
        return disk_fault(error) if _primary_code(error) in _DISK_FAULTS else error

    def report_damage(self, cause: str) -> MeshError:
        """Has the database set aside at the next start, and returns the error to raise now."""
        self.damaged.emit()
        return MeshError(
            "storage_unavailable",
            f"The database is damaged ({cause}). The node sets it aside as it restarts, and gets "
            "back from its peers what they hold. Try again then.",
        )

    def _committed(self) -> None:
        """Called whenever something may have been committed."""


class _Transaction:
    """The outermost block is a transaction, and each block inside it a savepoint.

    SQLite hears of a block only with its first statement. Blocks that have the same first statement
    begin at the same state, and share one savepoint, or the transaction itself.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self.after_commit: list[Callback] = []
        self.on_rollback: list[Callback] = []
        # For each open block, how many callbacks of either kind there were when it began.
        self.levels: list[tuple[int, int]] = []
        self.begun = 0  # how many of them, from the outermost, SQLite has heard of
        self._marks: list[int] = []  # for the transaction and each savepoint, its outermost block

    def prepare(self) -> None:
        """Makes sure that the next statement is part of every open block."""
        connection = self._database.connection
        # On a full disk SQLite may undo the whole transaction by itself. If a caller then went
        # on, its remaining statements would each commit alone.
        if self.begun and not connection.in_transaction:
            raise disk_fault(OSError("an earlier write failed"))
        if self.begun < len(self.levels):
            self._database._cursor.execute("SAVEPOINT block" if self.begun else "BEGIN")
            self._marks.append(self.begun)
            self.begun = len(self.levels)

    def __enter__(self) -> None:
        self.levels.append((len(self.after_commit), len(self.on_rollback)))

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure:
            self._undo()
            return
        depth = len(self.levels) - 1
        if self.begun > depth:
            if self._marks[-1] == depth:
                self._end(depth)
            self.begun = depth
        self.levels.pop()
        if not depth:
            self._announce()

    def _end(self, depth: int) -> None:
        try:
            self._database.execute("RELEASE block" if depth else "COMMIT")
        except BaseException:
            self._undo()
            raise
        self._marks.pop()
        if not depth:
            self._database._committed()

    def _announce(self) -> None:
        callbacks, self.after_commit, self.on_rollback = self.after_commit, [], []
        for callback in callbacks:
            # The commit stands, so a listener's fault must not look to the caller like a failure.
            try:
                callback()
            except Exception:
                log.exception("A callback failed after a commit")

    def _undo(self) -> None:
        commits, rollbacks = self.levels.pop()
        connection = self._database.connection
        if self.begun > len(self.levels):
            self.begun = self._marks.pop()
            if connection.in_transaction and self.begun:
                connection.execute("ROLLBACK TO block")
                connection.execute("RELEASE block")
            elif connection.in_transaction:
                connection.execute("ROLLBACK")
        del self.after_commit[commits:]
        while len(self.on_rollback) > rollbacks:
            self.on_rollback.pop()()


def _statements(script: str) -> Iterator[str]:
    # `executescript` would commit first, and a migration must be all or nothing.
    statement = ""
    for piece in script.split(";"):
        statement += piece + ";"
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
    yield statement
