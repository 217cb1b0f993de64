"""The records that this device holds, with what each author has used and each bucket's digest."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from mesh import limits
from mesh.crypto import digest
from mesh.errors import PeerError
from mesh.gossip.ports import Storage
from mesh.gossip.records import ID_BYTES, Kind, Record, Verified
from mesh.roster import DeviceId

DIGEST_BYTES = 16
HEX_DIGITS = "0123456789abcdef"

_SCHEMA = [
    """
    CREATE TABLE records (
        kind INTEGER NOT NULL,
        slot TEXT NOT NULL,
        author TEXT NOT NULL,
        id BLOB,                 -- NULL once its key was replaced: in view, but not passed on
        counter INTEGER NOT NULL,
        live INTEGER NOT NULL,   -- it has a value that is in force
        due INTEGER,             -- when that ends, by this device's clock
        keep INTEGER NOT NULL,
        wire BLOB NOT NULL
    );
    CREATE UNIQUE INDEX records_by_slot ON records (kind, slot, author);
    CREATE UNIQUE INDEX records_by_id ON records (id);
    CREATE INDEX records_by_due ON records (due) WHERE due IS NOT NULL;
    CREATE INDEX records_by_keep ON records (keep) WHERE keep < 1 << 62;
    """
]
_SELECT = "SELECT rowid, author, id, live, wire FROM records WHERE "
_LAST_CHARACTER = "\U0010ffff"
_PAGE = 64


class Entry(NamedTuple):
    row: int
    id: bytes | None
    live: bool
    signed: Verified


class Table:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        storage.migrate("records", _SCHEMA)
        self._digests: dict[str, bytes] = {}
        self._records: Counter[tuple[str, int]] = Counter()
        self._bytes: Counter[tuple[str, int]] = Counter()
        totals = "SELECT author, kind, count(*), sum(length(wire)) FROM records GROUP BY 1, 2"
        for author, kind, count, size in storage.all(totals):
            self._records[author, kind], self._bytes[author, kind] = count, size

    # Reading

    def get(self, kind: int, slot: str, author: DeviceId) -> Entry | None:
        return self._first("kind = ? AND slot = ? AND author = ?", kind, slot, author)

    def has(self, identifier: bytes) -> bool:
        return self.counter_of(identifier) is not None

    def counter_of(self, identifier: bytes) -> int | None:
        row = self._storage.one("SELECT counter FROM records WHERE id = ?", (identifier,))
        return row[0] if row else None

    def wire_of(self, identifier: bytes) -> bytes | None:
        row = self._storage.one("SELECT wire FROM records WHERE id = ?", (identifier,))
        return row[0] if row else None

    def under(self, kind: Kind, prefix: str = "") -> Iterator[Entry]:
        """The records in force whose slots begin with `prefix`, in the order of their slots."""
        where = (
            "kind = ? AND (slot, author) > (?, ?) AND slot < ? AND live"
            f" ORDER BY slot, author LIMIT {_PAGE}"
        )
        after = (prefix, "")
        while page := self._select(where, kind, *after, prefix + _LAST_CHARACTER):
            yield from page
            after = (page[-1].signed.body.slot, page[-1].signed.author)

    def by_author(self, author: DeviceId) -> Iterator[Entry]:
        """What `author` has now. The table may be changed along the way."""
        for (row,) in self._storage.all("SELECT rowid FROM records WHERE author = ?", (author,)):
            yield from self._select("rowid = ? AND author = ?", row, author)

    def first_due(self, moment: int) -> Entry | None:
        return self._first("due <= ?", moment)

    def first_outdated(self, moment: int) -> Entry | None:
        return self._first("keep < 1 << 62 AND keep < ?", moment)

    def next_due(self) -> int | None:
        due: int | None = self._storage.one("SELECT min(due) FROM records WHERE due NOT NULL")[0]
        return due

    def _first(self, where: str, *params: object) -> Entry | None:
        row = self._storage.one(f"{_SELECT}{where} LIMIT 1", params)
        return self._entry(row) if row else None

    def _select(self, where: str, *params: object) -> list[Entry]:
        return [self._entry(row) for row in self._storage.all(_SELECT + where, params)]

    def _entry(self, row: Any) -> Entry:
        number, author, identifier, live, wire = row
        try:
            record = Record.parse(wire)
        except PeerError:
            raise self._storage.report_damage("a record cannot be read") from None
        return Entry(number, identifier, bool(live), Verified(author, record.body, record))

    # Writing, always in a transaction

    def has_room(self, new: Verified, old: Entry | None) -> bool:
        account = (new.author, new.body.kind)
        growth = len(new.record.wire) - (len(old.signed.record.wire) if old else 0)
        return self._bytes[account] + growth <= limits.MAX_BYTES_PER_AUTHOR and (
            old is not None or self._records[account] < limits.MAX_RECORDS_PER_AUTHOR
        )

    def insert(self, signed: Verified, identifier: bytes, live: bool, due: int | None) -> None:
        author, body, record = signed.author, signed.body, signed.record
        self._storage.execute(
            "INSERT INTO records VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                *(body.kind, body.slot, author, identifier, body.counter),
                *(live, due if live else None, body.keep, record.wire),
            ),
        )
        self._changed(signed, identifier, +1)

    def delete(self, entry: Entry) -> None:
        self._storage.execute("DELETE FROM records WHERE rowid = ?", (entry.row,))
        self._changed(entry.signed, entry.id, -1)

    def end_value(self, entry: Entry) -> None:
        sql = "UPDATE records SET live = 0, due = NULL WHERE rowid = ?"
        self._storage.execute(sql, (entry.row,))

    def retire(self, entry: Entry, keep: int) -> None:
        sql = "UPDATE records SET id = NULL, keep = min(keep, ?) WHERE rowid = ?"
        self._storage.execute(sql, (keep, entry.row))
        self._changed(entry.signed, entry.id, 0)

    def _changed(self, signed: Verified, identifier: bytes | None, sign: int) -> None:
        account, size = (signed.author, signed.body.kind), len(signed.record.wire)
        path = identifier.hex() if identifier else ""

        def count(direction: int) -> None:
            self._records[account] += direction
            self._bytes[account] += direction * size
            for depth in range(1, limits.MAX_BUCKET_DEPTH + 1):
                self._digests.pop(path[:depth], None)

        count(sign)
        self._storage.on_rollback(lambda: count(-sign))

    # Buckets

    def ids(self, prefix: str) -> list[bytes]:
        """The ids in a bucket, oldest first, which is the order in which mail is best fetched."""
        sql = "SELECT id FROM records WHERE id BETWEEN ? AND ? ORDER BY counter"
        return [row[0] for row in self._storage.all(sql, _span(prefix))]

    def listing(self, prefix: str) -> tuple[bytes, ...] | None:
        """The ids in a bucket in their own order, or None if it is large enough to be split."""
        deepest = len(prefix) == limits.MAX_BUCKET_DEPTH
        sql = "SELECT id FROM records WHERE id BETWEEN ? AND ? ORDER BY id LIMIT ?"
        most = limits.MAX_BATCH_ITEMS if deepest else limits.BUCKET_IDS + 1
        ids = tuple(row[0] for row in self._storage.all(sql, (*_span(prefix), most)))
        return ids if deepest or len(ids) <= limits.BUCKET_IDS else None

    def digest(self, prefix: str) -> bytes:
        if prefix in self._digests:
            return self._digests[prefix]
        ids = self.listing(prefix)
        if ids is None:
            content = b"\1" + b"".join(self.digest(prefix + digit) for digit in HEX_DIGITS)
        else:
            content = b"\0" + b"".join(ids)
        result = digest(content, DIGEST_BYTES)
        # Empty buckets are not cached, or a peer could fill memory by asking for them.
        if ids != ():
            self._digests[prefix] = result
        return result


def _span(prefix: str) -> tuple[bytes, bytes]:
    digits = 2 * ID_BYTES
    return bytes.fromhex(prefix.ljust(digits, "0")), bytes.fromhex(prefix.ljust(digits, "f"))
