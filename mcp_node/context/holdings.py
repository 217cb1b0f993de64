"""This device's answers about its own conversations: to its own agents, and to other devices.

Every answer for another device passes through `_permitted`.
"""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mcp_node.agents.model import Agent, Conversation
from mcp_node.context.briefs import Briefs
from mcp_node.context.consent import Consent
from mcp_node.context.models import (
    Dossier,
    Excerpt,
    Hit,
    Hits,
    ListQuery,
    Liveness,
    Offering,
    Query,
    SearchQuery,
    Session,
    SessionQuery,
    Sessions,
    session_of,
)
from mcp_node.context.reader import results
from mcp_node.context.reader.client import Reader
from mcp_node.context.reader.library import Library
from mcp_node.context.standing import standing
from mcp_node.core import Core
from mesh.device import Member
from mesh.errors import MeshError

RECENT_S = 15 * 60
OPENING_CHARACTERS = 4000


class Holdings:
    def __init__(self, node: Core, reader: Reader, consent: Consent, briefs: Briefs) -> None:
        self._node = node
        self._reader = reader
        self._consent = consent
        self._briefs = briefs

    async def offering(self, query: Query, asker: Member | None) -> Offering:
        return Offering(anything=asker is None or bool(self._consent.visible_to(asker)))

    async def sessions(self, query: ListQuery, asker: Member | None) -> Sessions:
        attached = {a.conversation.id for a in self._node.agents if a.attached and a.conversation}
        since = time.time() - RECENT_S if query.active_only else 0
        with self._permitted(query, asker, "list", "the shared conversations") as only:
            listing = await self._reader.ask(
                Library.sessions, only, query.host, query.limit, since, attached
            )
        return Sessions(
            sessions=[self._shown(s, s.session_id in listing.attached) for s in listing.sessions],
            has_more=listing.has_more,
            problems=listing.problems,
        )

    async def search(self, query: SearchQuery, asker: Member | None) -> Hits:
        with self._permitted(query, asker, "search", "the shared conversations") as only:
            found = await self._reader.ask(
                Library.search, query.words, only, query.host, query.limit
            )
        problems = found.problems
        if found.waiting:
            await self._reader.index_in_background()
            problems.append(
                f"{found.waiting} conversations are still being indexed, so hits may be missing. "
                "Search again shortly."
            )
        hits = [
            Hit(
                session_id=match.session.session_id,
                agent=match.session.agent,
                device=self._node.device.name,
                title=match.session.title,
                updated_at=match.session.updated_at,
                role=match.role,
                snippet=match.snippet,
                before=match.before,
            )
            for match in found.matches
        ]
        return Hits(hits=hits, complete=not problems, skipped=found.skipped, problems=problems)

    async def read(self, query: SessionQuery, asker: Member | None) -> Excerpt:
        with self._permitted_session(query, asker, f"the {query.part} of") as session_id:
            if query.part == "tail":
                answer = self._reader.ask(Library.tail, session_id, query.limit, query.before)
            else:
                answer = self._reader.ask(Library.files, session_id, query.part, query.before)
            host, page = await answer
        return Excerpt(
            session_id=session_id,
            agent=host,
            device=self._node.device.name,
            messages=page.messages if query.part == "tail" else None,
            files=None if query.part == "tail" else page.files,
            skipped=sum(page.skipped.values()),
            skipped_because=page.skipped,
            before=page.before,
        )

    async def locate(self, query: SessionQuery, asker: Member | None) -> Session:
        with self._permitted_session(query, asker, "a copy, for a job, of") as session_id:
            return self._shown(await self._reader.ask(Library.session, session_id), False)

    async def dossier(self, query: SessionQuery, asker: Member | None) -> Dossier:
        with self._permitted_session(query, asker, "a handoff of") as session_id:
            session = await self._reader.ask(Library.session, session_id)
            opening, (_, page), checkout = await asyncio.gather(
                self._reader.ask(Library.opening, session_id),
                self._reader.ask(Library.tail, session_id, query.limit, None),
                standing(Path(session.cwd), self._mask),
            )
        agent = self._agent_of(session)
        return Dossier(
            session=self._shown(session, attached=bool(agent and agent.attached)),
            team=agent.team if agent else None,
            opening=opening[:OPENING_CHARACTERS],
            brief=self._briefs.text_of(agent) if agent else None,
            messages=page.messages,
            has_earlier=page.before is not None,
            skipped=sum(page.skipped.values()),
            standing=checkout,
        )

    def pass_on(self, query: SessionQuery, reader: Member) -> None:
        """Log that one of our agents mails a conversation to `reader`, or refuse it."""
        agent = self._consent.visible_to(reader).get(query.session_id or "")
        if agent is None:
            raise MeshError(
                "not_allowed",
                f"That conversation is not your own, and {reader.name} may not read it. It needs "
                "share_session in that conversation, and from your user: "
                f"mesh allow {reader.name} read --team {query.team}",
            )
        text = f"a handoff of {agent.name}'s {query.session_id}"
        self._consent.record(reader, agent.team, "read", text)

    @contextmanager
    def _permitted(
        self, query: Query, asker: Member | None, action: str, text: str
    ) -> Iterator[frozenset[str] | None]:
        """The ids that the asker may see, or None for all."""
        if asker is None:
            yield None
            return
        visible = self._consent.visible_to(asker)
        if not visible:
            self._need_grant(query, asker)
        yield frozenset(visible)
        # Consent that was withdrawn while the reader worked counts too.
        if not visible.keys() <= self._consent.visible_to(asker).keys():
            raise MeshError("not_allowed", "What is shared has just changed.")
        for team in {agent.team for agent in visible.values()}:
            self._consent.record(asker, team, action, text)

    @contextmanager
    def _permitted_session(
        self, query: SessionQuery, asker: Member | None, what: str
    ) -> Iterator[str]:
        session_id = query.session_id or session_of(self._node.agents.get(query.agent_id or ""))
        if asker is None:
            if session_id is None:
                raise MeshError(
                    "unknown_session", "That agent has no conversation that its host has stored."
                )
            yield session_id
            return
        self._visible_agent(query, asker, session_id)
        assert session_id
        yield session_id
        agent = self._visible_agent(query, asker, session_id)
        self._consent.record(asker, agent.team, "read", f"{what} {agent.name}'s {session_id}")

    def _visible_agent(self, query: Query, asker: Member, session_id: str | None) -> Agent:
        if agent := self._consent.visible_to(asker).get(session_id or ""):
            return agent
        # Neither refusal depends on whether the conversation exists.
        self._need_grant(query, asker)
        raise MeshError("unknown_session", "No shared conversation has that id.")

    def _need_grant(self, query: Query, asker: Member) -> None:
        grants = self._consent.grants
        if not (grants.may_read(asker, query.team) if query.team else grants.of(asker, "read")):
            team = query.team or "TEAM"
            raise MeshError("not_allowed", f"It needs: mesh allow {asker.name} read --team {team}")

    def _agent_of(self, session: results.Session) -> Agent | None:
        return self._node.agents.of_conversation(Conversation(session.agent, session.session_id))

    def _shown(self, session: results.Session, attached: bool) -> Session:
        agent = self._agent_of(session)
        liveness: Liveness = (
            "recent" if time.time() - session.updated_at.timestamp() < RECENT_S else "idle"
        )
        return Session(
            session_id=session.session_id,
            agent=session.agent,
            device=self._node.device.name,
            cwd=session.cwd,
            title=session.title,
            liveness="attached" if attached else liveness,
            updated_at=session.updated_at,
            name=agent.name if agent else None,
        )

    async def _mask(self, text: str) -> str:
        return await self._reader.ask(Library.mask, text)
