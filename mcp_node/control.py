"""Operations on the node itself: its status, its token, and stopping it."""

import asyncio
import os
from typing import Any

from pydantic import ConfigDict

from mcp_node import __version__
from mcp_node.agents.caller import Caller
from mcp_node.core import Core
from mcp_node.operations import Args, Done, Result, operation
from mcp_node.serve.http import HttpDoor
from mcp_node.settings import checked_flags
from mesh.errors import MeshError
from mesh.names import fold

# Long enough for the reply to the call that caused a restart, and its last frames, to leave.
_FAREWELL_S = 0.3


class MeshName(Result):
    id: str
    name: str


class Finding(Result):
    code: str
    message: str


class NodeStatus(Result):
    """Other features add fields, such as the devices that are knocking."""

    model_config = ConfigDict(extra="allow")

    running: bool = True
    pid: int
    version: str = __version__
    home: str
    device: str
    key: str
    mesh: MeshName | None
    admin: bool
    mcp_url: str
    peer_port: int | None
    peers: int
    peers_online: int
    problems: list[Finding]


class Token(Result):
    token: str


class Flags(Args):
    flags: dict[str, Any]


class FlagsInForce(Result):
    same: bool


class Control:
    def __init__(self, node: Core, http: HttpDoor) -> None:
        self._node = node
        self._http = http
        self._moved: list[tuple[str, str]] = []
        self.stopping = asyncio.Event()
        self.restart_wanted = False
        node.store.damaged.connect(self.restart)
        node.device.membership.identity_changed.connect(self.restart)
        node.device.members_changed.connect(self.remember_ports)

    def restart(self) -> None:
        """Start afresh in this process: nothing has to cope with a key or a database changing."""
        self.restart_wanted = True
        asyncio.get_running_loop().call_later(_FAREWELL_S, self.stopping.set)

    def remember_ports(self) -> None:
        if not self._http.port:
            return
        asked, _ = self._node.settings.port("port")
        if asked not in (0, self._http.port):
            moved = (
                f"Port {asked} was taken, so local HTTP is on port {self._http.port} from now on."
            )
            self._moved = [("port_moved", moved)]
        self._node.settings.remember(port=self._http.port, peer_port=self._node.device.peer_port)

    @operation(read_only=True)
    def node_status(self, caller: Caller, args: Args) -> NodeStatus:
        """Who this device is, where it serves, and what is wrong."""
        return self.status()

    def status(self) -> NodeStatus:
        device = self._node.device
        me = device.member(device.id)
        peers = [member for member in device.members() if member.id != device.id]
        problems = [*device.problems(), *self._moved]
        problems += [problem for ask in self._node.problems for problem in ask()]
        return NodeStatus(
            pid=os.getpid(),
            home=str(self._node.home),
            device=device.name,
            key=device.key,
            mesh=MeshName(id=device.mesh.id, name=device.mesh.name) if device.mesh else None,
            admin=bool(me and me.admin),
            mcp_url=f"http://127.0.0.1:{self._http.port}/mcp",
            peer_port=device.peer_port,
            peers=len(peers),
            peers_online=sum(device.online(peer.id) for peer in peers),
            problems=[Finding(code=code, message=message) for code, message in problems],
            **{name: value for ask in self._node.status for name, value in ask().items()},
        )

    @operation(read_only=True)
    def local_token(self, caller: Caller, args: Args) -> Token:
        """The token that the local HTTP routes ask for."""
        return Token(token=self._http.token)

    @operation(read_only=True)
    def check_flags(self, caller: Caller, args: Flags) -> FlagsInForce:
        """Whether the node already runs as these flags of `mesh up` ask."""
        flags = checked_flags(args.flags)
        device = self._node.device
        if device.mesh and fold(flags.get("device", device.name)) != fold(device.name):
            raise MeshError(
                "invalid_request",
                f"This device is {device.name!r} in its mesh, and that name is bound to its key. "
                "To change it, run `mesh leave` and join again with --device.",
            )
        return FlagsInForce(same=self._node.settings.already_remembers(flags))

    @operation(read_only=True)
    def stop_node(self, caller: Caller, args: Args) -> Done:
        """Stop the node."""
        self.restart_wanted = False
        asyncio.get_running_loop().call_later(0.01, self.stopping.set)
        return Done()
