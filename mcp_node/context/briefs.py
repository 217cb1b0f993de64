"""Briefs: each conversation's own account of its work, which the whole team sees.

A brief is a slot of its author's device. How far the transcript has grown since is a second, small
slot, so that news of that does not send the text around again.
"""

import asyncio
import hashlib
import time
from collections.abc import Iterator
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, BaseModel, Field, ValidationError

from mcp_node.agents.model import Agent
from mcp_node.context.models import session_of
from mcp_node.context.reader.catalog import Catalog
from mcp_node.context.reader.paging import weight
from mcp_node.core import Core
from mcp_node.validation import AgentName, Label, Seconds
from mesh.device import DeviceId
from mesh.errors import MeshError
from mesh.names import fold
from mesh.store import Row

MAX_BRIEF_BYTES = 32 * 1024
# The same as JSON, where a control character takes six. It must fit in one result.
MAX_BRIEF_WEIGHT = 41_000
LIFETIME_S = 14 * 86_400
# Most of a transcript is tool output and bookkeeping. This much is some dozens of steps.
FAR_BEHIND_BYTES = 1_000_000

_TEXT, _BEHIND = "brief/", "brief-behind/"
_SCHEMA = [
    """
    CREATE TABLE briefs (
        key TEXT PRIMARY KEY,  -- its team's digest, a slash, and its conversation's digest
        team TEXT NOT NULL,
        session_id TEXT,
        written_at REAL NOT NULL,
        size INTEGER,          -- of the transcript then
        behind INTEGER NOT NULL,
        reminded INTEGER NOT NULL,
        content BLOB NOT NULL
    );
    """
]


def _within_limit(text: str) -> str:
    if (size := len(text.encode())) > MAX_BRIEF_BYTES or weight(text) > MAX_BRIEF_WEIGHT:
        raise MeshError(
            "too_large",
            f"The brief is {size:,} bytes, and the limit is {MAX_BRIEF_BYTES:,} (less if much of "
            "it needs escaping in JSON). The earlier brief is unchanged. Shorten this one.",
        )
    return text


BriefText = Annotated[str, AfterValidator(_within_limit)]


class Content(BaseModel):
    name: AgentName
    host: Label
    written_at: Seconds
    text: BriefText


class Growth(BaseModel):
    written_at: Seconds
    """Of the brief that this is about: the two slots may arrive in either order."""
    bytes: int = Field(ge=0, lt=2**62)


class Brief(NamedTuple):
    key: str
    device: DeviceId
    content: Content
    behind_bytes: int


class Briefs:
    def __init__(self, node: Core, catalog: Catalog) -> None:
        self._node = node
        self._device = node.device
        self._store = node.store
        # Only sizes are looked up here, which is not worth keeping the reader process for.
        self._catalog = catalog
        self._measuring = asyncio.Lock()
        self._store.migrate("context.briefs", _SCHEMA)
        node.teams.sharing_changed.connect(self._publish_team)

    async def write(self, agent: Agent, text: str) -> None:
        """Replace the brief of the agent's conversation with masked text, or remove it."""
        session_id = session_of(agent)
        size = await self._size(session_id)
        key, now = key_of(agent), time.time()
        content = Content(name=agent.name, host=agent.agent_type, written_at=now, text=text)
        with self._store.transaction():
            self._store.execute("DELETE FROM briefs WHERE key = ?", (key,))
            if not text.strip():
                self._withdraw(key)
                return
            self._store.execute(
                "INSERT INTO briefs VALUES (?, ?, ?, ?, ?, 0, 0, ?)",
                (key, agent.team, session_id, now, size, content.model_dump_json().encode()),
            )
            self._publish(self._rows(key)[0])

    def text_of(self, agent: Agent) -> str | None:
        rows = self._rows(key_of(agent))
        return Content.model_validate_json(rows[0]["content"]).text if rows else None

    def of_team(self, team: str) -> list[Brief]:
        """Newest first."""
        prefix, here = _team_prefix(team), self._device.id
        briefs = {(b.device, b.key): b for b in self._published(team, prefix)}
        for row in self._rows(prefix):
            content = Content.model_validate_json(row["content"])
            briefs[here, row["key"]] = Brief(row["key"], here, content, row["behind"])
        return sorted(briefs.values(), key=lambda brief: -brief.content.written_at)

    def teams(self) -> list[str]:
        return [row[0] for row in self._store.all("SELECT DISTINCT team FROM briefs")]

    def delete_team(self, team: str) -> int:
        count = sum(brief.device == self._device.id for brief in self.of_team(team))
        self._store.execute("DELETE FROM briefs WHERE key GLOB ?", (_team_prefix(team) + "*",))
        self._withdraw(_team_prefix(team))
        return count

    async def measure(self, team: str | None = None) -> None:
        """Bring `behind_bytes` up to date: for a team's briefs, or else for all open ones."""
        if team:
            rows = self._rows(_team_prefix(team))
        else:
            here = (a for a in self._node.agents if a.attached and a.conversation)
            rows = [row for agent in here for row in self._rows(key_of(agent))]
        for row in rows:
            await self._measure(row)

    def reminder(self, agent: Agent) -> str | None:
        """Once for each brief that has fallen far behind."""
        rows = self._rows(key_of(agent))
        if not rows or rows[0]["reminded"] or rows[0]["behind"] < FAR_BEHIND_BYTES:
            return None
        with self._store.transaction():
            self._store.execute("UPDATE briefs SET reminded = 1 WHERE key = ?", (rows[0]["key"],))
        return "Your brief is far behind this conversation. Update it with sync_brief."

    def prune(self) -> None:
        with self._store.transaction():
            cutoff = time.time() - LIFETIME_S
            self._store.execute("DELETE FROM briefs WHERE written_at < ?", (cutoff,))

    async def _measure(self, row: Row) -> None:
        size = await self._size(row["session_id"])
        behind = row["behind"] if size is None else max(0, size - (row["size"] or 0))
        if behind == row["behind"]:
            return
        with self._store.transaction():
            if self._store.execute(
                "UPDATE briefs SET behind = ? WHERE key = ? AND written_at = ?",
                (behind, row["key"], row["written_at"]),
            ).rowcount:
                self._publish_growth(row, behind)

    async def _size(self, session_id: str | None) -> int | None:
        if session_id is None:
            return None
        async with self._measuring:
            return await asyncio.to_thread(self._catalog.size, session_id)

    def _rows(self, prefix: str) -> list[Row]:
        return self._store.all(
            "SELECT * FROM briefs WHERE key >= ?1 AND key < ?1 || '~' AND written_at > ?2",
            (prefix, time.time() - LIFETIME_S),
        )

    def _published(self, team: str, prefix: str) -> Iterator[Brief]:
        if not self._node.teams.is_shared(team):
            return
        growths = {
            (record.author, record.slot.removeprefix(_BEHIND)): record.value
            for record in self._device.published(_BEHIND + prefix)
        }
        for record in self._device.published(_TEXT + prefix):
            key, behind = record.slot.removeprefix(_TEXT), 0
            try:
                content = Content.model_validate_json(record.value or b"")
                if news := growths.get((record.author, key)):
                    growth = Growth.model_validate_json(news)
                    behind = growth.bytes if growth.written_at == content.written_at else 0
            except (ValidationError, MeshError):
                continue
            yield Brief(key, record.author, content, behind)

    def _publish(self, row: Row) -> None:
        if self._node.teams.is_shared(row["team"]):
            self._device.publish(_TEXT + row["key"], row["content"], ttl_s=_time_left(row))

    def _publish_growth(self, row: Row, behind: int) -> None:
        if self._node.teams.is_shared(row["team"]):
            growth = Growth(written_at=row["written_at"], bytes=behind).model_dump_json()
            self._device.publish(_BEHIND + row["key"], growth.encode(), ttl_s=_time_left(row))

    def _publish_team(self, team: str) -> None:
        if not self._node.teams.is_shared(team):
            self._withdraw(_team_prefix(team))
        for row in self._rows(_team_prefix(team)):
            self._publish(row)
            self._publish_growth(row, row["behind"])

    def _withdraw(self, prefix: str) -> None:
        for kind in (_TEXT, _BEHIND):
            for record in list(self._device.published(kind + prefix)):
                if record.author == self._device.id:
                    self._device.publish(record.slot, None)


def key_of(agent: Agent) -> str:
    """It is a digest, because a session's id is only for those who may read the session."""
    return _team_prefix(agent.team) + _digest(session_of(agent) or agent.id)


def _team_prefix(team: str) -> str:
    return f"{_digest(fold(team))}/"


def _digest(text: str) -> str:
    return hashlib.sha256(f"brief:{text}".encode()).hexdigest()[:24]


def _time_left(row: Row) -> float:
    return max(1.0, float(row["written_at"]) + LIFETIME_S - time.time())
