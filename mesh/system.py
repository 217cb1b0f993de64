"""What differs between Linux and macOS, for the mesh."""

import fcntl
import os
import socket
import sys
import time
from functools import partial

_MACOS = sys.platform == "darwin"

MULTICAST_ADVICE = (
    "Allow the program that starts the node (your terminal or editor) under System Settings > "
    "Privacy & Security > Local Network."
    if _MACOS
    else "Check that the firewall lets UDP port 5353 through."
)

TAILSCALE_PROGRAMS = (
    ("tailscale", "/Applications/Tailscale.app/Contents/MacOS/Tailscale")
    if _MACOS
    else ("tailscale",)
)

# Python 3.11 has no names for these options of macOS (netinet/in.h, netinet6/in6.h).
_IP_BOUND_IF = 25
_IPV6_BOUND_IF = 125


def flush_to_disk(descriptor: int) -> None:
    """Returns once a file would survive a power cut. On macOS, `fsync` does not promise that."""
    if sys.platform == "darwin":
        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    else:
        os.fsync(descriptor)


if sys.platform == "linux":
    _COUNTS_SLEEP = time.CLOCK_BOOTTIME
else:
    _COUNTS_SLEEP = time.CLOCK_MONOTONIC

uptime = partial(time.clock_gettime, _COUNTS_SLEEP)
"""Seconds on a clock that never goes back and, unlike `time.monotonic`, counts sleep."""


def confine_to_interface(sock: socket.socket, interface: str) -> None:
    """Makes a socket deaf and mute on every other interface, whatever address it is bound to."""
    if sys.platform == "linux":
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, interface.encode())
    elif sock.family == socket.AF_INET6:
        sock.setsockopt(socket.IPPROTO_IPV6, _IPV6_BOUND_IF, socket.if_nametoindex(interface))
    else:
        sock.setsockopt(socket.IPPROTO_IP, _IP_BOUND_IF, socket.if_nametoindex(interface))
