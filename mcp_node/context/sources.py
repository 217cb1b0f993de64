"""Puts a query to a device, this one or another, and answers the queries of others."""

import asyncio
import shlex
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from mcp_node.agents.devices import member_named
from mcp_node.context.holdings import Holdings
from mcp_node.context.models import Query, SessionQuery
from mcp_node.core import Core
from mesh.device import Member
from mesh.errors import MeshError
from mesh.names import fold

Asked = TypeVar("Asked", bound=Query)
Answer = TypeVar("Answer", bound=BaseModel)
Question = Callable[[Holdings, Asked, Member | None], Awaitable[Answer]]

SERVED = (Holdings.offering, Holdings.sessions, Holdings.search, Holdings.read, Holdings.dossier)
# A device's first answer includes compiling the rules for secrets.
ANSWER_S = 40
# A device that is slow to say whether it shares anything must not hold up a local listing.
OFFERING_S = 5


class Sources:
    def __init__(self, node: Core, holdings: Holdings) -> None:
        self._node = node
        self._device = node.device
        self._holdings = holdings
        for question in SERVED:
            self._device.on_call(_topic(question), partial(self._answer, question))

    def named(self, name: str) -> Member | None:
        """The device with this name. Here and below, None is this one."""
        if fold(name) == fold(self._device.name):
            return None
        member = member_named(self._device, name)
        return None if member.id == self._device.id else member

    async def sharing_with_us(self) -> tuple[list[Member], list[str]]:
        """With why others did not say. It is asked first, so a search goes to these alone."""
        with_agents = {agent.device for agent in self._node.agents} - {self._device.id}
        online = filter(None, map(self._device.member, filter(self._device.online, with_agents)))
        answers, problems = await self.ask_each(online, Holdings.offering, Query(), OFFERING_S)
        return [member for member, answer in answers if answer.anything], problems

    async def ask_each(
        self,
        members: Iterable[Member],
        question: Question[Asked, Answer],
        query: Asked,
        timeout_s: float = ANSWER_S,
    ) -> tuple[list[tuple[Member, Answer]], list[str]]:
        """The answers, and why the other devices gave none."""
        answers: list[tuple[Member, Answer]] = []
        problems: list[str] = []

        async def ask(member: Member) -> None:
            try:
                answers.append((member, await self.ask(member, question, query, timeout_s)))
            except MeshError as error:
                problems.append(error.message)

        await asyncio.gather(*map(ask, members))
        return answers, problems

    async def ask(
        self,
        member: Member | None,
        question: Question[Asked, Answer],
        query: Asked,
        timeout_s: float = ANSWER_S,
    ) -> Answer:
        if member is None:
            return await question(self._holdings, query, None)
        payload = query.model_dump_json().encode()
        try:
            reply = await self._device.call(
                member.id, _topic(question), payload, timeout_s=timeout_s
            )
        except MeshError as error:
            raise self._reworded(error, member, query) from None
        model: type[Answer] = question.__annotations__["return"]
        try:
            return model.model_validate_json(reply)
        except (ValidationError, MeshError):
            raise _unintelligible(member) from None

    async def _answer(self, question: Question[Any, Any], asker: Member, payload: bytes) -> bytes:
        try:
            query = question.__annotations__["query"].model_validate_json(payload)
        except ValidationError:
            raise MeshError("invalid_request", "The query is malformed.") from None
        try:
            answer = await question(self._holdings, query, asker)
        except MeshError as error:
            if error.code in ("unreadable", "storage_unavailable"):  # these name our files
                raise MeshError(error.code, "Its owner's device cannot read it now.") from None
            raise
        return to_json(answer)

    def _reworded(self, error: MeshError, member: Member, query: Query) -> MeshError:
        """A command that a user is asked to run comes from us, never from a peer."""
        if error.code == "not_allowed":
            words = ["mesh", "allow", self._device.name, "read", "--team", query.team or "TEAM"]
            reason = f"{member.name} does not let this device read its conversations."
        elif error.code == "unknown_session" and isinstance(query, SessionQuery):
            agent = self._node.agents.get(query.agent_id or "")
            words = ["mesh", "call", "share_session", '{"shared": true}']
            words += ["--as", agent.name if agent else "AGENT", "--team", query.team or "TEAM"]
            reason = f"{member.name} shares no such conversation."
        else:
            return MeshError(error.code, f"{member.name}: {error.message[:500]}")
        command = shlex.join(words)
        return MeshError(error.code, f"{reason} Its owner can run: {command}", command=command)


def _topic(question: Callable[..., object]) -> str:
    return f"context.{question.__name__}"


def _unintelligible(member: Member) -> MeshError:
    return MeshError(
        "peer_error",
        f"The answer of {member.name} makes no sense. Update teammesh on both devices.",
    )
