"""Everything that the node can ask of its reader process.

`only` confines a request to the conversations with those ids; None means all of them.
"""

import math
import sqlite3
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from mcp_node.context.reader import project, words
from mcp_node.context.reader.catalog import Catalog, Survey
from mcp_node.context.reader.index import Index, Indexed
from mcp_node.context.reader.paging import Cursor, page_of_files, page_of_messages
from mcp_node.context.reader.results import Listing, Match, Matches, Page, Session
from mcp_node.hosts.transcripts import Heading, Stored
from mesh.errors import MeshError

if TYPE_CHECKING:
    from mcp_node.context.reader.masking import Masker

INDEX_FOLDER = "search"
RULES_FOLDER = "cache"
TITLE_CHARACTERS = 80
SNIPPET_CHARACTERS = 400
# A search first spends up to this much CPU time on what is not indexed yet. That is enough for
# what running conversations have added since the last one. More is left to the background.
CATCH_UP_S = 0.1


class Library:
    def __init__(self, home: Path, environment: Mapping[str, str]) -> None:
        self._home = home
        self._catalog = Catalog(environment)
        self._described: dict[str, tuple[Stored, Session | None]] = {}
        self._index: Index | None = None

    def mask(self, text: str) -> str:
        return self._masker.mask(text)

    def sessions(
        self,
        only: Collection[str] | None,
        host: str | None,
        limit: int,
        since: float,
        attached: set[str],
    ) -> Listing:
        """Those that changed after `since` or are open, as the `attached` ones are known to be."""
        survey = self._catalog.survey()
        attached = attached.union(*(r.open_now() for r in self._catalog.readers.values()))
        wanted = (
            s
            for s in _chosen(survey, only, host)
            if s.modified_ns >= since * 1e9 or s.id in attached
        )
        found = list(islice(filter(None, map(self._describe, wanted)), limit + 1))
        return Listing(found[:limit], attached, len(found) > limit, _problems(survey, only))

    def session(self, session_id: str) -> Session:
        with self._reading(session_id) as stored:
            if session := self._describe(stored):
                return session
            raise unknown_session(session_id)

    def opening(self, session_id: str) -> str:
        with self._reading(session_id) as stored:
            return self.mask(self._catalog.readers[stored.host].opening(stored))

    def tail(self, session_id: str, limit: int, before: str | None) -> tuple[str, Page]:
        """The conversation's host, and a page of it."""
        cursor = Cursor.parse(before) if before else None
        with self._reading(session_id) as stored:
            backwards = partial(self._catalog.readers[stored.host].backwards, stored)
            return stored.host, page_of_messages(backwards, self.mask, cursor, limit)

    def files(
        self, session_id: str, part: Literal["memory", "instructions"], before: str | None
    ) -> tuple[str, Page]:
        cursor = Cursor.parse(before) if before else None
        with self._reading(session_id) as stored:
            reader = self._catalog.readers[stored.host]
            heading = reader.heading(stored)
            if not heading or not (cwd := Path(heading.cwd)).is_absolute():
                raise MeshError(
                    "not_found", f"{stored.host} did not record this conversation's folder."
                )
            if part == "instructions":
                files = project.instruction_files(cwd, reader.instruction_patterns, self.mask)
            else:
                checkout = project.main_checkout(project.project_root(cwd))
                folder = reader.memory_folder(stored, checkout)
                files = project.memory_files(folder, self.mask) if folder else iter(())
            return stored.host, page_of_files(files, cursor)

    def search(
        self, query: str, only: Collection[str] | None, host: str | None, limit: int
    ) -> Matches:
        expression = words.expression(query)
        survey = self._catalog.survey()
        chosen = list(_chosen(survey, only, host))
        try:
            try:
                return self._search(expression, survey, chosen, only, limit)
            except sqlite3.DatabaseError as error:
                if self._index is None or isinstance(error, sqlite3.OperationalError):
                    raise
                self._index.discard()  # it is damaged, and holds nothing of its own
                return self._search(expression, survey, chosen, only, limit)
        except (sqlite3.Error, OSError) as error:
            raise MeshError(
                "storage_unavailable",
                f"The search index cannot be used ({error}). Free some disk space, or delete "
                f"the folder `{INDEX_FOLDER}` in the node's home.",
            ) from error

    def index_everything(self) -> None:
        survey = self._catalog.survey()
        self._catch_up(self._open_index(), survey, survey.sessions, math.inf)

    def _search(
        self,
        expression: str,
        survey: Survey,
        chosen: list[Stored],
        only: Collection[str] | None,
        limit: int,
    ) -> Matches:
        index = self._open_index()
        indexed = self._catch_up(index, survey, chosen, time.process_time() + CATCH_UP_S)
        by_number = {indexed[s.id].number: s for s in chosen if s.id in indexed}
        matches = []
        for found in index.search(expression, by_number, limit):
            if session := self._describe(by_number[found.number]):
                snippet = found.snippet[:SNIPPET_CHARACTERS]
                matches.append(Match(session, found.role, snippet, str(Cursor(found.place))))
        skipped = sum(indexed[stored.id].skipped for stored in by_number.values())
        return Matches(matches, len(_stale(chosen, indexed)), skipped, _problems(survey, only))

    def _catch_up(
        self, index: Index, survey: Survey, chosen: list[Stored], deadline: float
    ) -> dict[str, Indexed]:
        indexed = index.sessions()
        present = {stored.id for stored in survey.sessions}
        gone = [
            session.number
            for session_id, session in indexed.items()
            if session_id not in present and session.host not in survey.unreadable
        ]
        stale = _stale(chosen, indexed)
        if not stale and not gone:
            return indexed
        with index.writing() as allowed:
            if allowed:
                index.update(stale, gone, self._catalog.readers, self.mask, deadline)
        return index.sessions()

    def _open_index(self) -> Index:
        if self._index is None or self._index.deleted():
            if self._index:
                self._index.close()
            self._index = Index(self._home / INDEX_FOLDER, self._masker.version)
            self._index.prepare()
        return self._index

    @cached_property
    def _masker(self) -> "Masker":
        # The node imports this module for the methods' names, and must not load the scanner.
        from mcp_node.context.reader.masking import Masker

        return Masker(self._home / RULES_FOLDER)

    def _describe(self, stored: Stored) -> Session | None:
        known = self._described.get(stored.id)
        if known and known[0] == stored:
            return known[1]
        try:
            heading = self._catalog.readers[stored.host].heading(stored)
        except OSError:
            heading = Heading("", "(cannot be read)")
        session = None
        if heading:
            title = " ".join(self.mask(heading.title)[:1000].split())[:TITLE_CHARACTERS]
            cwd = self.mask(heading.cwd)[:1000]
            updated_at = datetime.fromtimestamp(stored.modified_ns // 1_000_000 / 1000, UTC)
            session = Session(stored.id, stored.host, cwd, title, updated_at)
        self._described[stored.id] = stored, session
        return session

    @contextmanager
    def _reading(self, session_id: str) -> Iterator[Stored]:
        try:
            if not (stored := self._catalog.find(session_id)):
                raise unknown_session(session_id)
            yield stored
        except OSError as error:
            raise MeshError("unreadable", f"The conversation cannot be read: {error}") from error


def unknown_session(session_id: str) -> MeshError:
    return MeshError(
        "unknown_session",
        f"No stored conversation has the id {session_id!r}. Call list_sessions for the ids.",
    )


def _chosen(survey: Survey, only: Collection[str] | None, host: str | None) -> Iterator[Stored]:
    for stored in survey.sessions:
        if (only is None or stored.id in only) and host in (None, stored.host):
            yield stored


def _stale(sessions: list[Stored], indexed: Mapping[str, Indexed]) -> list[Stored]:
    return [
        stored
        for stored in sessions
        if not (known := indexed.get(stored.id))
        or known.modified_ns != stored.modified_ns
        or known.size != stored.size
    ]


def _problems(survey: Survey, only: Collection[str] | None) -> list[str]:
    """A request that is confined learns nothing of the stores beyond it."""
    return list(survey.unreadable.values()) if only is None else []
