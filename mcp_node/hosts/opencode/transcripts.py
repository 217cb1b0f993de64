"""opencode's conversations: rows in `<data>/opencode/opencode.db`.

The same file holds the user's credentials, so the connection may read three tables only.
"""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from mcp_node.hosts.transcripts import (
    Entry,
    Heading,
    Role,
    Skip,
    Stored,
    Transcripts,
    Turn,
    first_request,
    said,
)
from mcp_node.hosts.transcripts.files import parse
from mcp_node.hosts.transcripts.lines import MAX_LINE_BYTES

TABLES = ("session", "message", "part")
BOOKKEEPING = (
    *("agent", "compaction", "patch", "reasoning", "retry", "snapshot", "step-finish"),
    *("step-start", "subtask", "tool"),
)
SESSIONS = "SELECT id, time_updated FROM session WHERE parent_id IS NULL"
# A message's position is its place in this order.
MESSAGES = "SELECT id FROM message WHERE session_id = ? ORDER BY time_created, id"
DATA = f"CASE WHEN length(CAST(data AS BLOB)) <= {MAX_LINE_BYTES} THEN CAST(data AS BLOB) END"


class OpencodeTranscripts(Transcripts):
    host = "opencode"
    instruction_patterns = ("AGENTS.md", "CLAUDE.md")

    def scan(self) -> list[Stored]:
        data = self._environment.get("XDG_DATA_HOME") or f"{self._environment['HOME']}/.local/share"
        path = os.path.join(os.path.realpath(f"{data}/opencode"), "opencode.db")
        if not os.path.isfile(path):
            return []
        with _database(path) as database:
            return [self._stored(path, *row) for row in database.execute(SESSIONS)]

    def refresh(self, stored: Stored) -> Stored | None:
        with _database(stored.path) as database:
            row = database.execute(f"{SESSIONS} AND id = ?", (stored.id,)).fetchone()
        return self._stored(stored.path, *row) if row else None

    def heading(self, stored: Stored) -> Heading | None:
        with _database(stored.path) as database:
            query = "SELECT directory, title FROM session WHERE id = ?"
            row = database.execute(query, (stored.id,)).fetchone()
        return Heading(*row) if row else None

    def backwards(self, stored: Stored, before: int | None = None) -> Iterator[Entry]:
        with _database(stored.path) as database:
            messages = database.execute(MESSAGES, (stored.id,)).fetchall()[:before]
            for position in reversed(range(len(messages))):
                for item in _items(database, messages[position][0]):
                    yield Entry(position, position + 1, item)

    def opening(self, stored: Stored) -> str:
        with _database(stored.path) as database:
            messages = database.execute(MESSAGES, (stored.id,)).fetchall()
            return first_request(item for row in messages for item in _items(database, row[0]))

    def size(self, stored: Stored) -> int:
        with _database(stored.path) as database:
            query = "SELECT total(length(CAST(data AS BLOB))) FROM part WHERE session_id = ?"
            return int(database.execute(query, (stored.id,)).fetchone()[0])

    def start_arguments(self, prompt: str) -> list[str]:
        return ["--prompt", prompt]

    def _stored(self, path: str, session_id: str, updated_ms: int) -> Stored:
        return Stored(self.host, session_id, path, updated_ms * 1_000_000, size=0)


@contextmanager
def _database(path: str) -> Iterator[sqlite3.Connection]:
    if os.path.realpath(path) != path:
        raise OSError(f"{path} lies behind a link")
    try:
        with closing(sqlite3.connect(f"{Path(path).as_uri()}?mode=ro", uri=True)) as database:
            database.set_authorizer(_only_conversations)
            yield database
    except sqlite3.Error as error:
        raise OSError(f"{path} cannot be read: {error}") from error


def _only_conversations(action: int, table: str | None, *_: str | None) -> int:
    forbidden = action == sqlite3.SQLITE_READ and table not in TABLES
    return sqlite3.SQLITE_DENY if forbidden else sqlite3.SQLITE_OK


def _items(database: sqlite3.Connection, message_id: str) -> Iterator[Turn | Skip]:
    """A skip for each part of a message that cannot be read, then what was said in the rest."""
    row = database.execute(f"SELECT {DATA} FROM message WHERE id = ?", (message_id,)).fetchone()
    role: Role
    match row and row[0] and parse(row[0]):
        case {"summary": True}:  # what compaction wrote
            return
        case {"role": "user"}:
            role = "user"
        case {"role": "assistant"}:
            role = "assistant"
        case _:
            yield Skip.BROKEN
            return
    texts = []
    query = f"SELECT {DATA} FROM part WHERE message_id = ? ORDER BY id"
    for (data,) in database.execute(query, (message_id,)):
        text = Skip.TOO_LARGE if data is None else _text(data)
        if isinstance(text, Skip):
            yield text
        else:
            texts.append(text)
    if turn := said(role, texts):
        yield turn


def _text(data: bytes) -> str | Skip:
    match parse(data):
        case None:
            return Skip.BROKEN
        case {"synthetic": True}:
            return ""
        case {"type": "text", "text": str(text)}:
            return text
        case {"type": "file", "mime": str(mime)}:
            return "[image]" if mime.startswith("image/") else "[file]"
        case {"type": kind} if kind in BOOKKEEPING:
            return ""
    return Skip.UNKNOWN


READER = OpencodeTranscripts
