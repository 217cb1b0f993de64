"""The `send_files` tool."""

import asyncio
import uuid
from pathlib import Path
from typing import Annotated

from pydantic import Field

from mcp_node.agents.addresses import Addresses
from mcp_node.agents.caller import Caller
from mcp_node.agents.model import Agent
from mcp_node.context.reader.project import project_root
from mcp_node.context.workplace import working_folder
from mcp_node.core import Core
from mcp_node.files.courier import Courier
from mcp_node.files.depot import Depot
from mcp_node.files.parcels import MAX_FILES, Manifest, chosen_files, pack
from mcp_node.mail.letters import Body
from mcp_node.mail.models import Address, Draft, Sent
from mcp_node.operations import Args, operation
from mesh.errors import MeshError

KIND = "files"
RETRY_S = 15

FilePath = Annotated[str, Field(min_length=1, max_length=4096, pattern=r"^[^\x00]*$")]


class SendFiles(Args):
    to_agent_name: Address
    paths: list[FilePath] = Field(min_length=1, max_length=MAX_FILES)
    body: Body = ""


class FileTools:
    def __init__(self, node: Core, depot: Depot, courier: Courier) -> None:
        self._node = node
        self._depot = depot
        self._courier = courier

    @operation(toolset="mail", private=True)
    async def send_files(self, caller: Caller, args: SendFiles) -> Sent:
        """Mail files from your project, up to 25 MB each."""
        node, sender = self._node, caller.agent
        recipient = node.use(Addresses).resolve(args.to_agent_name, sender.team)
        if not node.agents.is_local(recipient) and not node.teams.is_shared(sender.team):
            raise MeshError(
                "not_allowed",
                f"The team {sender.team!r} is local to this device, so its files cannot leave. "
                f"Your user can change that with: mesh team share {sender.team}",
            )
        if (cwd := working_folder(caller)) is None:
            raise MeshError(
                "not_allowed",
                "You are in no project, and only a project's files can be sent. "
                "Call register_agent again with your git checkout as project_dir.",
            )
        files = chosen_files(args.paths, cwd, project_root(cwd), node.home)
        parcel = self._courier.outbox / uuid.uuid4().hex
        try:
            parcel.parent.mkdir(mode=0o700, exist_ok=True)
            manifest = await asyncio.to_thread(pack, files, sender.team, parcel)
            return await self._send(caller, recipient, args.body, manifest, parcel)
        except BaseException as error:
            parcel.unlink(missing_ok=True)
            if isinstance(error, OSError):
                raise MeshError(
                    "storage_unavailable",
                    f"Cannot copy the files: {error.strerror}. Nothing was sent. Free disk space.",
                ) from error
            raise

    async def _send(
        self, caller: Caller, recipient: Agent, body: str, manifest: Manifest, parcel: Path
    ) -> Sent:
        node, local = self._node, self._node.agents.is_local(recipient)
        names = ", ".join(item.name for item in manifest.items)
        draft = Draft(subject=names[:300], body=body, kind=KIND, need_reply=False)
        # The message's id names the folder, and is not known until the message is filed.
        if local:
            await asyncio.to_thread(
                self._depot.unpack, node.device.id, parcel.name, manifest, parcel
            )
            parcel.unlink()
        with node.store.transaction():
            posted = node.mail.send(caller.agent, [recipient], draft, hold=True)
            if local:
                self._depot.relabel(node.device.id, parcel.name, posted.message_id)
            else:
                self._courier.take(posted.message_id, recipient.device, parcel, manifest)
            sent = Sent(
                message_id=posted.message_id,
                event_id=posted.event_id,
                recipients=[recipient.id],
                status=posted.status,
                offline=[] if node.agents.online(recipient) else [node.agents.address(recipient)],
            )
            caller.finish(sent)
        if not local and not node.device.online(recipient.device):
            caller.notes.append("Its device is away. Files move only while both devices are on.")
        return sent


def attach(node: Core) -> None:
    depot = Depot(node.home)
    courier = Courier(node, depot)
    node.mail.files_of = depot.files
    node.operations.add(FileTools(node, depot, courier))
    node.every(RETRY_S, courier.carry_waiting)
    node.every(3600, lambda: asyncio.to_thread(depot.prune))
