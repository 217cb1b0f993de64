"""This device's mail as a person browses it: conversations, search, and each message's journey.

There is no search index, because every message would pay for one. A search walks back through the
history off the loop, in slices so short that they hold up neither checkpoints nor other readers.
"""

import asyncio
import re
import time
import unicodedata
from itertools import takewhile
from typing import Any

from pydantic import Field

from mcp_node.agents.caller import Caller
from mcp_node.mail.models import EventId, Trace
from mcp_node.mail.post import Post
from mcp_node.mail.reading import Reading
from mcp_node.operations import Args, Result, operation
from mcp_node.validation import Label, TeamName, Time
from mesh.names import fold
from mesh.store import Row, Store

_SLICE_S = 0.01
# On a busy machine the loop and the search share one processor, and mail must get most of it.
_REST_FACTOR = 4
_SLICE_SIZES = (16, 16_384)
# One call searches for this long, and then says where the next should go on.
_SEARCH_S = 0.25
# Conversations are listed from this many of the newest messages.
_RECENT = 2_000
_MOST_CONVERSATIONS = 100
_PREVIEW_CHARACTERS = 140
# `Reading.trace` keeps most of this for headers, which leaves about 2,000 for a body.
_ROOM_FOR_CLIPPED = 6_000

_TO = "EXISTS (SELECT 1 FROM copies WHERE event_id = messages.event_id AND agent_id = {})"
_FROM = "coalesce(from_agent_id, '') = {}"
_SEVERAL = "EXISTS (SELECT 1 FROM copies WHERE event_id = messages.event_id LIMIT 1 OFFSET 1)"
_TEXT = ("subject", "body", "from_name", "id")

# With max(), SQLite takes the other columns from the row that has the maximum.
_CONVERSATIONS = f"""
    WITH recent AS (
        SELECT event_id, coalesce(from_agent_id, '') AS sender, to_team, {_SEVERAL} AS several,
            (SELECT agent_id FROM copies WHERE event_id = messages.event_id) AS recipient
        FROM messages ORDER BY event_id DESC LIMIT {_RECENT}
    ), newest AS (
        SELECT max(event_id) AS event_id, several, recipient FROM recent
        GROUP BY iif(several, to_team, min(sender, recipient) || max(sender, recipient))
    )
    SELECT several, agent_id, name, device, from_agent_id, from_name, from_device,
        from_device_name, from_team, to_team, stored_at,
        substr(coalesce(subject, body), 1, {_PREVIEW_CHARACTERS}) AS preview
    FROM newest CROSS JOIN messages USING (event_id)
    CROSS JOIN copies ON copies.event_id = newest.event_id AND agent_id = recipient
    ORDER BY newest.event_id DESC
"""


class OfTeam(Args):
    team: TeamName | None = None


class Conversation(Result):
    between: tuple[str, str] | None
    """Two agent ids, of which a notice's sender is empty. None for a team's broadcasts."""
    addresses: tuple[str, str]
    team: str
    at: Time
    preview: str


class Conversations(Result):
    conversations: list[Conversation]


class FindMessages(OfTeam):
    query: str = Field("", max_length=200, pattern=r"^[^\x00]*$")
    """Words that must all occur, in any letter case."""
    between: tuple[Label, Label] | None = None
    broadcasts: bool = False
    before: EventId | None = None
    after: EventId = 0
    limit: int = Field(30, ge=1, le=200)


class Found(Result):
    event_ids: list[int]
    """Newest first."""
    newest: int
    """The last event of all. Give it as `after` to find only what is new."""
    next_before: int | None
    """Where to go on, if older messages have not been looked at."""


class ShowMessages(Args):
    event_ids: list[EventId] = Field(max_length=200)
    whole: bool = False


class Shown(Result):
    messages: list[Trace]


class History:
    def __init__(self, store: Store, post: Post, reading: Reading) -> None:
        self._store = store
        self._post = post
        self._reading = reading

    @operation(read_only=True)
    async def list_conversations(self, caller: Caller, args: OfTeam) -> Conversations:
        """Who has lately written to whom, the latest first."""
        rows = [row for row in await self._store.read(_CONVERSATIONS) if _in_team(row, args.team)]
        return Conversations(conversations=list(map(self._listed, rows[:_MOST_CONVERSATIONS])))

    @operation(read_only=True)
    async def find_messages(self, caller: Caller, args: FindMessages) -> Found:
        """The newest messages that match, as far as a short search gets."""
        oldest, newest = self._span()
        sql, values = _search(args)
        floor, high = max(oldest, args.after + 1), min(args.before or newest + 1, newest + 1)
        size, deadline = _SLICE_SIZES[0], time.monotonic() + _SEARCH_S
        found: list[int] = []
        while high > floor and len(found) < args.limit and time.monotonic() < deadline:
            low, room = max(floor, high - size), args.limit - len(found)
            rows, taken_s = await self._read(sql, values | {"low": low, "high": high, "room": room})
            found += [row["event_id"] for row in rows]
            high = rows[-1]["event_id"] if len(rows) == room else low
            size = size * 2 if taken_s < _SLICE_S else size // 2
            size = max(_SLICE_SIZES[0], min(size, _SLICE_SIZES[1]))
        return Found(event_ids=found, newest=newest, next_before=high if high > floor else None)

    @operation(read_only=True)
    async def show_messages(self, caller: Caller, args: ShowMessages) -> Shown:
        """Messages with their journeys. Long bodies are cut short, unless `whole`."""
        room = caller.room if args.whole else _ROOM_FOR_CLIPPED
        traces = []
        for event_id in args.event_ids:
            if copies := self._copies(event_id):
                traces.append(self._reading.trace(copies, room))
            await asyncio.sleep(0)  # mail goes first
        return Shown(messages=traces)

    async def _read(self, sql: str, values: dict[str, Any]) -> tuple[list[Row], float]:
        """One slice, and how long it took. It then gives way, if the node has had other work."""
        began, changes = time.monotonic(), self._store.connection.total_changes
        rows = await self._store.read(sql, values)
        taken_s = time.monotonic() - began
        if self._store.connection.total_changes != changes:
            await asyncio.sleep(taken_s * _REST_FACTOR)
        return rows, taken_s

    def _copies(self, event_id: int) -> list[Row]:
        newest = self._post.mailboxes.newest(before_event_id=event_id + 1)
        return list(takewhile(lambda copy: copy["event_id"] == event_id, newest))

    def _span(self) -> tuple[int, int]:
        row = self._store.one(
            "SELECT (SELECT min(event_id) FROM messages), (SELECT max(event_id) FROM messages)"
        )
        return (row[0], row[1]) if row and row[0] else (1, 0)

    def _listed(self, row: Row) -> Conversation:
        return Conversation(
            between=None if row["several"] else (row["from_agent_id"] or "", row["agent_id"]),
            addresses=(self._post.sender_address(row), self._post.recipient_address(row)),
            team=row["to_team"],
            at=row["stored_at"],
            preview=row["preview"],
        )


def _in_team(row: Row, team: str | None) -> bool:
    return team is None or fold(team) in (fold(row["from_team"]), fold(row["to_team"]))


def _search(args: FindMessages) -> tuple[str, dict[str, Any]]:
    """The query for one slice. What the person typed is only ever among its values."""
    conditions = ["event_id >= :low", "event_id < :high"]
    values: dict[str, Any] = {}
    if args.between:
        values["one"], values["other"] = args.between
        ways = [(":one", ":other"), (":other", ":one")]
        conditions.append(" OR ".join(f"{_FROM.format(a)} AND {_TO.format(b)}" for a, b in ways))
    if args.broadcasts:
        conditions.append(_SEVERAL)
    if args.team:
        values["team"] = _any_case(args.team)
        conditions.append("from_team GLOB :team OR to_team GLOB :team")
    for word in unicodedata.normalize("NFC", args.query).split():
        tests = []
        for test, pattern in _tests_for(word):
            values[name := f"pattern{len(values)}"] = pattern
            tests += [f"{column} {test.format(':' + name)}" for column in _TEXT]
        conditions.append(" OR ".join(tests))
    where = " AND ".join(f"({condition})" for condition in conditions)
    return f"SELECT event_id FROM messages WHERE {where} ORDER BY event_id DESC LIMIT :room", values


def _tests_for(word: str) -> list[tuple[str, str]]:
    """Comparisons with their patterns, of which one holds for a text that has the word."""
    if word.isascii():  # LIKE knows the letter cases of ASCII alone
        return [("LIKE {} ESCAPE '\\'", "%" + re.sub(r"[%_\\]", r"\\\g<0>", word) + "%")]
    # GLOB is several times faster if it begins with a character, and not with a choice of them.
    return [("GLOB {}", f"*{_one_of({first})}{_any_case(word[1:])}*") for first in _cases(word[0])]


def _any_case(text: str) -> str:
    return "".join(_one_of(_cases(character)) for character in text)


def _cases(character: str) -> set[str]:
    return {form for form in (character, character.lower(), character.upper()) if len(form) == 1}


def _one_of(characters: set[str]) -> str:
    """A GLOB pattern for one character."""
    text = "".join(characters)
    return f"[{text}]" if len(text) > 1 or text in "*?[" else text
