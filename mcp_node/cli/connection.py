"""Reaching the node from another process: connect, start it if need be, and stop it."""

import json
import os
import socket
import time
from typing import Any

from mcp_node import __version__
from mcp_node.home import Home
from mcp_node.limits import MAX_REQUEST_BYTES
from mcp_node.system import node_command
from mesh.errors import MeshError

Json = dict[str, Any]

_PATIENCE_S = 60
_POLL_S = 0.02


class NotRunning(MeshError):
    def __init__(self) -> None:
        super().__init__("not_running", "The node is not running. Start it with `mesh up`.")


def ask(home: Home, hello: Json, *, start: bool = True, timeout_s: float | None = None) -> Json:
    """Run one operation, and return its result."""
    connection, result = open_door(home, {"door": "cli", **hello}, start=start, timeout_s=timeout_s)
    connection.close()
    return result


def open_door(
    home: Home, hello: Json, *, start: bool, timeout_s: float | None = None
) -> tuple[socket.socket, Json]:
    """Say hello. With `start`, a node that is missing is started and an older one is replaced."""
    line = json.dumps({"version": __version__, "cwd": _current_folder(), **hello}).encode() + b"\n"
    if len(line) > MAX_REQUEST_BYTES:
        raise MeshError(
            "too_large", f"A request is {MAX_REQUEST_BYTES:,} bytes at most. Send less."
        )
    try:
        return _greet(connect_or_start(home) if start else _connect(home), line, timeout_s)
    except MeshError as error:
        if error.code != "older_node" or not start:
            raise
    stop_node(home)
    return _greet(connect_or_start(home), line, timeout_s)


def connect_or_start(home: Home, flags: Json | None = None) -> socket.socket:
    """Of any number of callers at once, the one that gets the home's lock starts the node."""
    deadline = time.monotonic() + _PATIENCE_S
    while time.monotonic() < deadline:
        try:
            return _connect(home)
        except NotRunning:
            home.create()
        if (lock := home.lock()) is None:
            time.sleep(_POLL_S)
        else:
            _launch(home, lock, flags or {})
    raise MeshError("not_running", "The node does not answer. `mesh logs` may say why.")


def stop_node(home: Home) -> bool:
    """Return once no node runs in this home, and say whether one did."""
    was_running = False
    deadline = time.monotonic() + _PATIENCE_S
    while home.is_locked():
        try:
            ask(home, {"operation": "stop_node"}, start=False, timeout_s=_PATIENCE_S)
        except MeshError as error:
            if time.monotonic() > deadline:
                raise MeshError("not_stopped", f"The node does not stop. {error.message}") from None
        was_running = True
        time.sleep(_POLL_S)
    return was_running


def _connect(home: Home) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.connect(home.socket)
    except OSError as error:
        connection.close()
        if isinstance(error, PermissionError):
            raise MeshError(
                "not_allowed",
                f"This process may not open {home.socket}. If it runs in a sandbox or as another "
                "user, run it outside, or use the MCP tools.",
            ) from None
        raise NotRunning from None
    return connection


def _greet(
    connection: socket.socket, line: bytes, timeout_s: float | None
) -> tuple[socket.socket, Json]:
    try:
        connection.settimeout(timeout_s)
        connection.sendall(line)
        # The node says nothing more until it is asked, so the buffer holds this line alone.
        with connection.makefile("rb") as reader:
            reply = json.loads(reader.readline())
    except (OSError, ValueError):
        connection.close()
        raise MeshError(
            "no_answer",
            "The node stopped or stalled before it answered, so this may or may not have been "
            "done. `mesh status` and `mesh logs` show how it is.",
        ) from None
    if "error" in reply:
        connection.close()
        raise MeshError(reply.pop("error"), reply.pop("message"), **reply)
    return connection, reply["result"]


def _launch(home: Home, lock: int, flags: Json) -> None:
    """Start a node that owns `lock`, and wait until it serves or has said why it cannot."""
    import subprocess

    report, reporter = os.pipe()
    request = {"lock": lock, "report": reporter, "flags": flags}
    log = os.open(home.log, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    try:
        # By way of a shell that ends at once, so that the node is not our descendant: when
        # opencode exits, it kills all the descendants of its MCP servers.
        subprocess.run(
            ["/bin/sh", "-c", '"$@" &', "sh", *node_command(request)],
            env=os.environ | {"MESH_HOME": home.path},
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=(lock, reporter),
            start_new_session=True,
        )
    finally:
        for descriptor in (lock, reporter, log):
            os.close(descriptor)
    with open(report, "rb") as reader:
        refusal = reader.read()
    if refusal:
        error = json.loads(refusal)
        raise MeshError(error.pop("error"), error.pop("message"), **error)
    try:
        _connect(home).close()
    except NotRunning:
        raise MeshError("not_running", "The node failed to start. `mesh logs` says why.") from None


def _current_folder() -> str | None:
    try:
        folder = os.getcwd()
        folder.encode()
    except (FileNotFoundError, UnicodeEncodeError):
        return None
    return folder
