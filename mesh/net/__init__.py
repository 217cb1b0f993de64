"""Authenticated links between devices, and the ways to find the other end.

This package proves which key is at the other end of a link. Whether that key is a member is for
its caller to decide.
"""

from mesh.net.address import Address
from mesh.net.link import Link, LinkClosed
from mesh.net.mdns import Sighting
from mesh.net.network import Network
from mesh.net.race import Attempt
from mesh.net.settings import NetSettings

__all__ = [
    "Address",
    "Attempt",
    "Link",
    "LinkClosed",
    "NetSettings",
    "Network",
    "Sighting",
]
