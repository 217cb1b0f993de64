"""Candidate addresses from Tailscale, so that nobody has to type one.

`tailscale status --json` prints the `Status` type of Tailscale's ipn/ipnstate package. It says
which machines are online, but not which of them run a node: only a handshake can tell.
"""

import asyncio
import json
import logging
import shutil
from contextlib import suppress
from subprocess import DEVNULL, PIPE
from typing import Any

from mesh.errors import MeshError
from mesh.net import limits
from mesh.net.address import Address
from mesh.system import TAILSCALE_PROGRAMS

log = logging.getLogger(__name__)

_TIMEOUT_S = 5.0
_RUNS_NO_NODE = {"ios", "android", "tvos"}


async def tailnet_addresses() -> list[Address]:
    """Empty where Tailscale is absent or not running."""
    program = next(filter(None, map(shutil.which, TAILSCALE_PROGRAMS)), None)
    if program is None:
        return []
    try:
        return addresses_in(json.loads(await _output(program, "status", "--json")))
    except (OSError, ValueError, TypeError, AttributeError, MeshError) as fault:
        log.debug("Tailscale gave no status: %r", fault)
        return []


def addresses_in(status: Any) -> list[Address]:
    """One address for each machine that could be running a node, the likeliest first."""
    if status.get("BackendState") != "Running":
        return []
    peers = [peer for peer in (status.get("Peer") or {}).values() if _could_run_a_node(peer)]
    # A tagged machine is a server, and teammates are mostly on laptops.
    peers.sort(key=lambda peer: (not peer.get("Active"), bool(peer.get("Tags"))))
    return [Address.parse(peer["TailscaleIPs"][0]) for peer in peers[: limits.MAX_TAILNET_PEERS]]


def _could_run_a_node(peer: Any) -> bool:
    return bool(
        peer.get("Online")
        and peer.get("TailscaleIPs")
        and str(peer.get("OS")).lower() not in _RUNS_NO_NODE
        # These may only connect to us, and only rented exit nodes have a location.
        and not peer.get("ShareeNode")
        and not peer.get("Location")
    )


async def _output(*command: str) -> bytes:
    process = await asyncio.create_subprocess_exec(
        *command, stdin=DEVNULL, stdout=PIPE, stderr=DEVNULL
    )
    try:
        async with asyncio.timeout(_TIMEOUT_S):
            output, _ = await process.communicate()
    finally:
        with suppress(ProcessLookupError):
            process.kill()
    return output
