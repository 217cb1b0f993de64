"""`mesh mcp`: carries lines between a host's pipes and the node's socket.

A host never restarts a server that has died, so the relay outlives the node: it keeps each line
until the node has answered it, and sends it again to the next node. It reads no MCP.
`mcp_node.serve.relayed` describes the tags.
"""

import json
import os
import select
import socket
import sys
import time
from contextlib import suppress

from mcp_node.cli.connection import Json, open_door
from mcp_node.home import Home
from mcp_node.limits import MAX_REQUEST_BYTES
from mesh.errors import MeshError

_CHUNK = 1 << 16
_TICK_S = 0.25
_ROOM_FOR_TAG = 64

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
        self._count = 0
        self._from_host = bytearray()
        self._from_node = bytearray()

    def run(self) -> None:
        """Return when the host has closed its end or has died."""
        self._connect(start=True)
        leave_at = None
        while os.getppid() == self._hello["host_pid"]:
            if leave_at and (not self._unanswered or time.monotonic() > leave_at):
                return
            sources = [self._node.fileno()] if self._node else []
            ready, _, _ = select.select(
                sources if leave_at else [*sources, 0], [], [], 0.01 if leave_at else _TICK_S
            )
            if self._node is None:
                self._reconnect(needed=bool(self._unanswered) and self._down_for(_HOLD_S))
            elif sources[0] in ready:
                self._read_node(self._node)
            if 0 in ready and not self._read_host():
                leave_at = time.monotonic() + _LINGER_S

    def _read_host(self) -> bool:
        data = os.read(0, _CHUNK)
        for line in _lines(self._from_host, data):
            if len(line) > MAX_REQUEST_BYTES - _ROOM_FOR_TAG:
                _refuse(line, f"A request is {MAX_REQUEST_BYTES:,} bytes at most. Send less.")
            elif line.strip():
                self._forward(line)
        return bool(data)

    def _forward(self, line: bytes) -> None:
        self._count += 1
        slot = next(n for n in range(len(self._unanswered) + 1) if n not in self._unanswered)
        self._unanswered[slot] = tagged = b"%d.%d %b\n" % (slot, self._count, line)
        try:
            if self._node:
                self._node.sendall(tagged)
        except OSError:
            self._lose_node()
        if self._node is None:
            self._reconnect(needed=True)

    def _read_node(self, node: socket.socket) -> None:
        try:
            data = node.recv(_CHUNK)
        except OSError:
            data = b""
        if not data:
            self._lose_node()
        for line in _lines(self._from_node, data):
            tag, _, reply = line.partition(b" ")
            if tag == b"ticket":
                self._hello["ticket"] = reply.decode()
                continue
            if tag == b"post":
                _post(node, json.loads(reply))
                continue
            del self._unanswered[int(tag.partition(b".")[0])]
            if reply:
                _to_host(reply)

    def _connect(self, *, start: bool) -> None:
        self._node, _ = open_door(self._home, self._hello, start=start)
        self._node.sendall(b"".join([b"\n", *self._unanswered.values()]))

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

    def _lose_node(self) -> None:
        if self._node:
            self._node.close()
        self._node = None
        self._lost_at = time.monotonic()
        self._from_node.clear()

    def _down_for(self, seconds: float) -> bool:
        return time.monotonic() - self._lost_at > seconds


def _lines(buffer: bytearray, data: bytes) -> list[bytes]:
    """The lines that `data` completes. What follows the last of them stays in `buffer`."""
    *lines, rest = data.split(b"\n")
    if lines and buffer:
        lines[0] = bytes(buffer) + lines[0]
        buffer.clear()
    buffer += rest
    return lines


def _post(node: socket.socket, hint: str) -> None:
    """Claude Code takes a hint without asking its user only from a child of its own."""
    from mcp_node.hosts.claude_code.inbox import post

    complaint = post(os.environ, hint)
    with suppress(OSError):  # the next read finds that the node has gone
        node.sendall(b"post %b\n" % complaint.encode())


def _to_host(line: bytes) -> None:
    sys.stdout.buffer.write(line + b"\n")
    sys.stdout.buffer.flush()


def _refuse(line: bytes, message: str) -> None:
    """Answer a request that no node will."""
    try:
        request_id = json.loads(line)["id"]
    except (ValueError, LookupError, TypeError, RecursionError):
        return
    error = {"code": -32000, "message": message}
    _to_host(json.dumps({"jsonrpc": "2.0", "id": request_id, "error": error}).encode())
