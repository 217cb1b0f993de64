"""`mesh mcp`: carries lines between a host's pipes and the node's socket.

A host never restarts a server that has died, so the relay outlives the node: it keeps each line
until the node has answered it, and sends it again to the next node. It reads no MCP.
`mcp_node.serve.relayed` describes the tags.
"""

import json
import os
import select
import socket
import time

from mcp_node.cli.connection import Json, open_door
from mcp_node.home import Home
from mcp_node.limits import MAX_REQUEST_BYTES
from mcp_node.lines import completed
from mesh.errors import MeshError

_HOST = 0
_CHUNK = 1 << 16
_TICK_S = 0.25
_LONGEST_LINE = MAX_REQUEST_BYTES - 64  # leaves room for its tag

# After `mesh down` the node stays down until it is needed: for a new line, or one kept this long.
_HOLD_S = 10
# A script may close its end and still read. A dead host's calls must not go on taking mail.
_LINGER_S = 5

# How hosts tell their children who they are, and where they can be reached. None is a secret.
_TELLING = (
    *("HOME", "CLAUDE_CONFIG_DIR", "CLAUDE_CODE_MESSAGING_SOCKET"),
    *("CODEX_HOME", "MESH_OPENCODE_SOCKET", "TMUX", "TMUX_PANE"),
)


class Relay:
    def __init__(self, home: Home, hello: Json) -> None:
        self._home = home
        self._hello = {
            "door": "stdio",
            "id": os.urandom(12).hex(),
            "host_pid": os.getppid(),
            "env": {name: os.environ[name] for name in _TELLING if name in os.environ},
            **hello,
        }
        self._node: socket.socket | None = None
        self._lost_at = 0.0
        self._unanswered: dict[int, bytes] = {}
        self._free_slots: list[int] = []
        self._count = 0
        self._unsent = bytearray()
        self._from_host = bytearray()
        self._from_node = bytearray()

    def run(self) -> None:
        """Return when the host has closed its end or has died."""
        self._connect(start=True)
        while self._turn([_HOST], _TICK_S):
            pass
        leave_at = time.monotonic() + _LINGER_S
        while self._unanswered and time.monotonic() < leave_at and self._turn([], 0.01):
            pass

    def _turn(self, host: list[int], patience_s: float) -> bool:
        """Carry what is ready. False when the host closes its end, and once it has died."""
        if self._node is None:
            ready = select.select(host, (), (), patience_s)[0]
            self._reconnect(needed=bool(self._unanswered) and self._down_for(_HOLD_S))
        else:
            # A node reads no more while its replies are unread, so a write must never block.
            node = self._node.fileno()
            sources, sinks = ([node], [node]) if self._unsent else ([node, *host], [])
            ready, writable, _ = select.select(sources, sinks, (), patience_s)
            if node in ready:
                self._read_node(self._node)
            if writable:
                self._write_node(b"")
        if _HOST in ready:
            return self._read_host()
        return bool(ready) or os.getppid() == self._hello["host_pid"]

    def _read_host(self) -> bool:
        data = os.read(_HOST, _CHUNK)
        for line in completed(self._from_host, data):
            if len(line) > _LONGEST_LINE:
                _refuse(line, f"A request is {MAX_REQUEST_BYTES:,} bytes at most. Send less.")
            elif line.strip():
                self._forward(line)
        return bool(data)

    def _forward(self, line: bytes) -> None:
        self._count += 1
        slot = self._free_slots.pop() if self._free_slots else len(self._unanswered)
        self._unanswered[slot] = tagged = b"%d.%d %b\n" % (slot, self._count, line)
        self._write_node(tagged)
        if self._node is None:
            self._reconnect(needed=True)

    def _write_node(self, data: bytes) -> None:
        if self._node is None:
            return
        self._unsent += data
        try:
            del self._unsent[: self._node.send(self._unsent)]
        except BlockingIOError:
            pass
        except OSError:
            self._lose_node()

    def _read_node(self, node: socket.socket) -> None:
        try:
            data = node.recv(_CHUNK)
        except OSError:
            data = b""
        if not data:
            self._lose_node()
        for line in completed(self._from_node, data):
            tag, _, reply = line.partition(b" ")
            if tag == b"ticket":
                self._hello["ticket"] = reply.decode()
            elif tag == b"post":
                complaint = _post(json.loads(reply))
                self._write_node(b"post %b\n" % complaint.encode())
            else:
                if reply:
                    _to_host(reply)
                slot = int(tag.partition(b".")[0])
                del self._unanswered[slot]
                self._free_slots.append(slot)

    def _connect(self, *, start: bool) -> None:
        self._node, _ = open_door(self._home, self._hello, start=start)
        self._node.setblocking(False)
        self._write_node(b"".join([b"\n", *self._unanswered.values()]))

    def _reconnect(self, *, needed: bool) -> None:
        # A node that was stopped took its socket away. One that crashed is started again at once,
        # because an idle agent makes no call, and must still be woken.
        crashed = self._lost_at > 0 and os.path.exists(self._home.socket)
        try:
            self._connect(start=needed or crashed)
        except OSError:
            self._lose_node()
        except MeshError as error:
            if (needed or crashed) and error.code != "no_answer":
                self._lost_at = 0
                for tagged in self._unanswered.values():
                    _refuse(tagged.partition(b" ")[2], error.message)
                self._unanswered.clear()
                self._free_slots.clear()

    def _lose_node(self) -> None:
        if self._node:
            self._node.close()
        self._node = None
        self._lost_at = time.monotonic()
        self._from_node.clear()
        self._unsent.clear()

    def _down_for(self, seconds: float) -> bool:
        return time.monotonic() - self._lost_at > seconds


def _post(hint: str) -> str:
    """Claude Code takes a hint without asking its user only from a child of its own."""
    from mcp_node.hosts.claude_code.inbox import post

    return post(os.environ, hint)


def _to_host(line: bytes) -> None:
    rest = line + b"\n"
    while rest:
        rest = rest[os.write(1, rest) :]


def _refuse(line: bytes, message: str) -> None:
    """Answer a request that no node will."""
    try:
        request_id = json.loads(line)["id"]
    except (ValueError, LookupError, TypeError, RecursionError):
        return
    error = {"code": -32000, "message": message}
    _to_host(json.dumps({"jsonrpc": "2.0", "id": request_id, "error": error}).encode())
