"""The search index: a full-text copy of what was said, which can be deleted at any time.

It holds masked text only, so no query can tell anything about a secret.

A passage's rowid is its conversation's number, shifted, plus a counter. So a conversation is a
range of rowids, and descending rowids go from newer conversations to older ones.
"""

import fcntl
import json
import sqlite3
import time
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple

from mcp_node.context.reader import words
from mcp_node.hosts.transcripts import Entry, Role, Skip, Stored, Transcripts, Turn

FORMAT = 1
SHIFT = 24
# Ranking costs about a microsecond a match. A query with more matches than the first number has
# only its recent conversations ranked, each by at most the second number of its matches.
RANKED_AT_ONCE = 2000
RANKED_OF_EACH = 25
SNIPPET_WORDS = 40

SCHEMA = """
CREATE TABLE IF NOT EXISTS sessions (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    host TEXT NOT NULL,
    modified_ns INTEGER,  -- these two as they were when it was last indexed
    size INTEGER,
    newest_start INTEGER,  -- the newest entry in the index, and a checksum of it
    newest_sum INTEGER,
    passages INTEGER NOT NULL DEFAULT 0,
    skipped INTEGER NOT NULL DEFAULT 0
);
CREATE VIRTUAL TABLE IF NOT EXISTS passages USING fts5(
    text, role UNINDEXED, place UNINDEXED,
    tokenize = "porter unicode61 remove_diacritics 2 categories 'L* N* M* Co'"
);
"""


class Indexed(NamedTuple):
    number: int
    host: str
    modified_ns: int | None
    size: int | None
    skipped: int


class Found(NamedTuple):
    number: int
    role: Role
    snippet: str
    place: int


class OutOfTime(Exception):
    pass


class Rewritten(Exception):
    """A conversation no longer holds what was indexed of it."""


class Index:
    def __init__(self, folder: Path, rules_version: int) -> None:
        # What older rules let through must not stay searchable, so new rules get a new file.
        self._path = folder / f"search-{FORMAT}-{rules_version:08x}.db"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for other in folder.glob("search-*"):
            if not other.name.startswith(self._path.name):
                other.unlink(missing_ok=True)
        self._database = sqlite3.connect(self._path, timeout=30)
        self._inode = self._path.stat().st_ino
        self._sessions: dict[str, Indexed] = {}
        self._version: tuple[int, int] | None = None

    def prepare(self) -> None:
        self._database.execute("PRAGMA journal_mode = WAL")
        self._database.execute("PRAGMA synchronous = NORMAL")
        self._database.execute(f"PRAGMA journal_size_limit = {16 << 20}")
        self._database.executescript(SCHEMA)

    def close(self) -> None:
        self._database.close()

    def discard(self) -> None:
        self.close()
        for file in self._path.parent.glob("search-*"):
            file.unlink(missing_ok=True)

    def deleted(self) -> bool:
        return not self._path.exists() or self._path.stat().st_ino != self._inode

    def sessions(self) -> dict[str, Indexed]:
        """Read again only when another process, or this one, has written."""
        (others,) = self._database.execute("PRAGMA data_version").fetchone()
        if (version := (others, self._database.total_changes)) != self._version:
            query = "SELECT id, number, host, modified_ns, size, skipped FROM sessions"
            rows = self._database.execute(query)
            self._sessions = {row[0]: Indexed._make(row[1:]) for row in rows}
            self._version = version
        return self._sessions

    def search(self, expression: str, numbers: Collection[int], limit: int) -> list[Found]:
        """The best passage in each of the best `limit` of these conversations."""
        if not (rowids := self._candidates(expression, numbers, limit)):
            return []
        best: dict[int, int] = {}
        # The plus keeps this one pass. A look-up for each rowid would weigh the words each time.
        for (rowid,) in self._database.execute(
            "SELECT rowid FROM passages WHERE passages MATCH ? AND rowid BETWEEN ? AND ?"
            " AND +rowid IN (SELECT value FROM json_each(?)) ORDER BY bm25(passages), rowid DESC",
            (expression, rowids[-1], rowids[0], json.dumps(rowids)),
        ):
            best.setdefault(rowid >> SHIFT, rowid)
        chosen = islice(best.values(), limit)
        return [found for rowid in chosen for found in self._passage(expression, rowid)]

    def _candidates(self, expression: str, numbers: Collection[int], limit: int) -> list[int]:
        """All matches, descending, or if they are very many, some of each recent conversation."""
        rowids: list[int] = []
        ceiling, conversations = max(numbers, default=None), 0
        while ceiling is not None and conversations < limit:
            rows = self._database.execute(
                "SELECT rowid FROM passages WHERE passages MATCH ? AND rowid BETWEEN ? AND ?"
                " ORDER BY rowid DESC LIMIT ?",
                (expression, min(numbers) << SHIFT, _rowids(ceiling)[1], RANKED_AT_ONCE),
            ).fetchall()
            crowded = len(rows) == RANKED_AT_ONCE
            for number, group in groupby((row[0] for row in rows), lambda rowid: rowid >> SHIFT):
                if number in numbers:
                    rowids += islice(group, RANKED_OF_EACH if crowded else None)
                    conversations += 1
            if not crowded:
                break
            ceiling = max((n for n in numbers if n < rows[-1][0] >> SHIFT), default=None)
        return rowids

    def _passage(self, expression: str, rowid: int) -> Iterator[Found]:
        for role, snippet, place in self._database.execute(
            f"SELECT role, snippet(passages, 0, '', '', '…', {SNIPPET_WORDS}), place"
            " FROM passages WHERE passages MATCH ? AND rowid = ?",
            (expression, rowid),
        ):
            yield Found(rowid >> SHIFT, role, words.joined(snippet), place)

    @contextmanager
    def writing(self) -> Iterator[bool]:
        """Whether this process may write now. One does at a time, and the others do not wait."""
        with (self._path.parent / "lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                yield False
            else:
                yield True

    def update(
        self,
        stale: Sequence[Stored],
        gone: Collection[int],
        readers: Mapping[str, Transcripts],
        mask: Callable[[str], str],
        deadline: float,
    ) -> None:
        """Indexes `stale` in order and forgets `gone`, until the process's CPU time is up."""
        with self._database:
            self._database.executemany(
                "INSERT OR IGNORE INTO sessions (id, host) VALUES (?, ?)",
                [(stored.id, stored.host) for stored in reversed(stale)],
            )
        try:
            for number in gone:
                _check(deadline)
                with self._database:
                    self._clear(number)
                    self._database.execute("DELETE FROM sessions WHERE number = ?", (number,))
            for stored in stale:
                _check(deadline)
                with self._database:
                    self._index(stored, readers[stored.host], mask, deadline)
        except OutOfTime:
            return

    def _index(
        self, stored: Stored, reader: Transcripts, mask: Callable[[str], str], deadline: float
    ) -> None:
        query = "SELECT number, coalesce(size, 0) FROM sessions WHERE id = ?"
        number, size = self._database.execute(query, (stored.id,)).fetchone()
        self._database.execute(
            "UPDATE sessions SET modified_ns = ?, size = ? WHERE number = ?",
            (stored.modified_ns, stored.size, number),
        )
        try:
            if not reader.append_only or stored.size <= size:
                self._clear(number)
            if reader.heading(stored) is None:
                return
            try:
                self._add_new(number, reader.backwards(stored), mask, deadline)
            except Rewritten:
                self._clear(number)
                self._add_new(number, reader.backwards(stored), mask, deadline)
        except OSError:
            self._clear(number)
            self._database.execute("UPDATE sessions SET skipped = 1 WHERE number = ?", (number,))

    def _add_new(
        self, number: int, entries: Iterator[Entry], mask: Callable[[str], str], deadline: float
    ) -> None:
        """Adds entries from the end of a conversation back to the newest that it has already."""
        known_start, known_sum, count, skipped = self._database.execute(
            "SELECT newest_start, newest_sum, passages, skipped FROM sessions WHERE number = ?",
            (number,),
        ).fetchone()
        newest: tuple[int, int] | None = None
        for start, end, item in entries:
            _check(deadline)
            if item is Skip.UNFINISHED:
                continue
            newest = newest or (start, _checksum(item))
            if known_start is not None and start <= known_start:
                if (start, _checksum(item)) != (known_start, known_sum):
                    raise Rewritten
                break
            if isinstance(item, Skip):
                skipped += 1
                continue
            for passage in words.passages(mask(item.text)):
                self._database.execute(
                    "INSERT INTO passages (rowid, text, role, place) VALUES (?, ?, ?, ?)",
                    ((number << SHIFT) + count, passage, item.role, end),
                )
                count += 1
        else:
            if known_start is not None:
                raise Rewritten
        self._database.execute(
            "UPDATE sessions SET newest_start = ?, newest_sum = ?, passages = ?, skipped = ?"
            " WHERE number = ?",
            (*(newest or (None, None)), count, skipped, number),
        )

    def _clear(self, number: int) -> None:
        self._database.execute("DELETE FROM passages WHERE rowid BETWEEN ? AND ?", _rowids(number))
        self._database.execute(
            "UPDATE sessions SET newest_start = NULL, passages = 0, skipped = 0 WHERE number = ?",
            (number,),
        )


def _rowids(number: int) -> tuple[int, int]:
    return number << SHIFT, (number + 1 << SHIFT) - 1


def _checksum(item: Turn | Skip) -> int:
    return zlib.crc32((item.text if isinstance(item, Turn) else item).encode(errors="replace"))


def _check(deadline: float) -> None:
    if time.process_time() > deadline:
        raise OutOfTime
