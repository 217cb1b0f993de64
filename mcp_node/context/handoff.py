"""The `handoff_session` tool.

A handoff to a host goes the same way as one to an agent: it is mail, for a new name that the
command's prompt tells the new conversation to register. So there is one way to take one up.
"""

import itertools
import shlex
import time
import uuid
from pathlib import Path

from msgspec.structs import replace
from pydantic import Field
from pydantic_core import from_json

from mcp_node import hosts
from mcp_node.agents.addresses import Addresses
from mcp_node.agents.caller import Caller
from mcp_node.agents.model import Agent, agent_id
from mcp_node.context.handoff_text import handoff_text
from mcp_node.context.holdings import Holdings
from mcp_node.context.models import (
    MOST_MESSAGES,
    Dossier,
    SessionId,
    SessionQuery,
    session_of,
    stored_id,
)
from mcp_node.context.reader.catalog import Catalog
from mcp_node.context.reader.client import Reader
from mcp_node.context.reader.library import Library
from mcp_node.context.succession import KIND, Succession
from mcp_node.context.tools import SessionTools, host_named, own_session, team_of
from mcp_node.core import Core
from mcp_node.limits import MAIL_HISTORY_S
from mcp_node.mail.models import Address, Draft
from mcp_node.operations import Args, Json, Result, operation
from mcp_node.validation import Label
from mesh.device import Member
from mesh.errors import MeshError
from mesh.files import write_private
from mesh.names import MAX_NAME_LENGTH, fold

SEED = (
    "Read this handoff and answer with a short account of where the work stands and what comes "
    "next. Change nothing yet. When your user continues this conversation: {prompt}\n\n{text}"
)


class HandoffSession(Args):
    to_agent: Address = Field(description="A host, like codex, or name:device")
    session_id: SessionId | None = Field(None, description="Default: this conversation")
    device: Label | None = None
    instructions: str | None = Field(None, max_length=8000)
    tail: int = Field(20, ge=1)
    launch: bool = Field(False, description="Seed the host's conversation now")


class HandedOff(Result):
    path: str
    message_id: str | None = None
    command: str | None = None
    job_id: str | None = None


class Handoffs:
    def __init__(
        self,
        node: Core,
        reader: Reader,
        catalog: Catalog,
        holdings: Holdings,
        sessions: SessionTools,
        succession: Succession,
    ) -> None:
        self._node = node
        self._reader = reader
        self._catalog = catalog
        self._holdings = holdings
        self._sessions = sessions
        self._succession = succession
        self._folder = node.home / "handoffs"

    @operation(toolset="context", private=True)
    async def handoff_session(self, caller: Caller, args: HandoffSession) -> HandedOff:
        """Pass a conversation's work, claims and leases on. To take one over, name yourself."""
        host = host_named(args.to_agent)
        taker = None if host else self._taker(caller, args)
        dossier, giver_id = await self._dossier(caller, args, taker)
        if taker and taker.id == giver_id:
            raise MeshError("invalid_request", "That agent has this conversation already.")
        instructions = args.instructions and await self._reader.ask(Library.mask, args.instructions)
        text = handoff_text(dossier, instructions, by_mail=bool(taker or giver_id))
        result = HandedOff(path=self._save(text))
        with self._node.store.transaction():
            if host and giver_id:
                taker = self._new_name(caller.agent, dossier, host)
            if taker:
                result.message_id = self._mail(caller.agent, taker, giver_id, dossier, text)
            if host:
                prompt, cwd = _prompt(taker, result.path), self._folder_for(caller, dossier)
                result.command = self._command(caller, host, prompt, cwd)
            if not args.launch:
                caller.finish(result)
                return result
        seed = SEED.format(prompt=prompt, text=text)
        await self._launch(caller, result, {"agent": host, "prompt": seed, "cwd": cwd})
        return result

    def prune(self) -> None:
        for path in self._folder.glob("*.md"):
            if path.stat().st_mtime < time.time() - MAIL_HISTORY_S:
                path.unlink()

    def _taker(self, caller: Caller, args: HandoffSession) -> Agent:
        if args.launch:
            raise MeshError(
                "invalid_request", f"`launch` needs a host as `to_agent`: {', '.join(hosts.NAMES)}."
            )
        return self._node.use(Addresses).resolve(args.to_agent, caller.agent.team)

    async def _dossier(
        self, caller: Caller, args: HandoffSession, taker: Agent | None
    ) -> tuple[Dossier, str | None]:
        """With the id of the conversation's agent, if that is in the caller's team."""
        session_id = args.session_id
        if session_id is None:
            if args.device:
                raise MeshError("invalid_request", "With `device`, also give the `session_id`.")
            session_id = stored_id(caller.conversation) or own_session(caller.agent)
        team = team_of(caller)
        query = SessionQuery(team=team, session_id=session_id, limit=min(args.tail, MOST_MESSAGES))
        member, dossier = await self._sessions.ask_owner(
            caller, None, args.device, Holdings.dossier, query
        )
        device = self._node.device
        own = (stored_id(caller.conversation), session_of(caller.known_agent))
        if taker and taker.device != device.id and (member or session_id not in own):
            self._check_taker(taker, member, query)
        dossier.session.device = member.name if member else device.name
        if not (team and dossier.session.name and fold(dossier.team or "") == fold(team)):
            return dossier, None
        return dossier, agent_id(member.id if member else device.id, team, dossier.session.name)

    def _check_taker(self, taker: Agent, owner: Member | None, query: SessionQuery) -> None:
        """To mail another's conversation to a device is to let that device read it."""
        reader = self._node.device.member(taker.device)
        if reader is None:
            raise MeshError("unknown_recipient", "That agent's device has left the mesh.")
        if owner and owner.id != reader.id:
            raise MeshError(
                "not_allowed",
                f"Only {owner.name} can let {reader.name} read that conversation. Ask "
                f"{taker.name} to take it over itself, with handoff_session.",
            )
        if owner is None:
            self._holdings.pass_on(query, reader)

    def _save(self, text: str) -> str:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        path = self._folder / f"{time.strftime('%Y-%m-%d')}-{uuid.uuid4().hex[:8]}.md"
        write_private(path, text.encode())
        return str(path)

    def _new_name(self, sender: Agent, dossier: Dossier, host: str) -> Agent:
        # The name goes into a prompt, where a peer's own choice of words has no place.
        mine = dossier.session.device == self._node.device.name
        stem = f"{((mine and dossier.session.name) or sender.name)[: MAX_NAME_LENGTH - 20]}-{host}"
        names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        agents = self._node.agents
        name = next(name for name in names if not agents.named_here(sender.team, name))
        return agents.create(sender.team, name, agent_type=host, owner=sender.owner)

    def _mail(
        self, sender: Agent, taker: Agent, giver_id: str | None, dossier: Dossier, text: str
    ) -> str:
        subject = f"Handoff: {dossier.session.title}"[:300]
        draft = Draft(subject=subject, body=text, kind=KIND, need_reply=False)
        message_id = self._node.mail.send(sender, [taker], draft).message_id
        if giver_id:
            self._succession.offer(message_id, giver_id, taker)
        return message_id

    def _folder_for(self, caller: Caller, dossier: Dossier) -> str | None:
        session = dossier.session
        if session.device == self._node.device.name and session.cwd and Path(session.cwd).is_dir():
            return session.cwd
        return str(caller.cwd) if caller.cwd else None

    def _command(self, caller: Caller, host: str, prompt: str, cwd: str | None) -> str:
        arguments = self._catalog.readers[host].start_arguments(prompt)
        if prompt not in arguments:
            caller.notes.append(f"This host takes no prompt on its command line. Type: {prompt}")
        command = shlex.join([hosts.package(host).PROGRAM, *arguments])
        return f"cd {shlex.quote(cwd)} && {command}" if cwd else command

    async def _launch(self, caller: Caller, result: HandedOff, arguments: Json) -> None:
        """The handoff stands whether or not this works, and `command` is a way to take it up."""
        operations = self._node.operations
        asker = replace(caller, notes=[], on_result=None, relayed=None)
        try:
            job = from_json(await operations.call(operations.find("ask_agent"), asker, arguments))
        except MeshError as error:
            caller.notes.append(
                f"No conversation was seeded ({error.code}; see dispatch_models and `mesh jobs`). "
                "Use `command` to start one."
            )
            return
        result.job_id, result.command = job["job_id"], job["resume_command"] or result.command
        if job["status"] != "completed":
            caller.notes.append("It is still reading. dispatch_status says when it can be resumed.")


def _prompt(taker: Agent | None, path: str) -> str:
    if taker is None:
        return f"Read the handoff in {path} and carry on from there."
    return (
        f"Call the mesh tool register_agent with name {taker.name} and team {taker.team}, then "
        f"get_inbox. Take up the handoff there and carry on. A copy of it is in {path}"
    )
