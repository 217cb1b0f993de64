"""`mesh hook`: passes a host's event to the node, and the node's answer back.

A hook runs on every prompt and edit, and must never get in its user's way. So it starts no node,
and if anything is amiss it says nothing.
"""

import json
import os
import socket
import sys

from mcp_node import hosts
from mcp_node.cli.connection import ask
from mcp_node.home import Home
from mesh.errors import MeshError

_TIMEOUT_S = 5


def run_as_installed(words: list[str]) -> int | None:
    """The exit status if `words` are `hook HOST` as an install writes it. This skips argparse."""
    match words:
        case ["hook", host, *options] if host in hosts.NAMES and options in ([], ["--project"]):
            return run_hook(host, project=bool(options))
    return None


def run_hook(host: str, *, project: bool) -> int:
    """Returns the exit status."""
    facet = hosts.facet(host, "hooks")
    assert facet
    try:
        payload = json.loads(sys.stdin.buffer.read())
        event = facet.DIALECT.read(payload)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return 0
    if event is None:
        return 0
    event |= {"host": host, "project": project, "parent_pid": os.getppid()}
    socket.setdefaulttimeout(_TIMEOUT_S)  # connecting blocks too, once a stalled node has a queue
    try:
        hello = {"operation": "hook_event", "arguments": event}
        text = ask(Home(), hello, start=False, timeout_s=_TIMEOUT_S)["text"]
    except (MeshError, OSError):
        return 0
    return int(facet.DIALECT.answer(payload["hook_event_name"], text)) if text else 0
