"""Where a device may be listening."""

import ipaddress
import re
from dataclasses import dataclass
from typing import Self

from mesh.errors import MeshError

DEFAULT_PEER_PORT = 9101

IP = ipaddress.IPv4Address | ipaddress.IPv6Address

_HOST_AND_PORT = re.compile(r"(?:\[(?P<v6>[^\]]+)\]|(?P<host>[^:\[\]]+))(?::(?P<port>[0-9]{1,5}))?")
_LABEL = re.compile(r"[a-z0-9_]([a-z0-9_-]{0,61}[a-z0-9])?")
_ZONE = re.compile(r"[A-Za-z0-9_.-]{1,16}")
# Resolvers read names such as `127.1` and `0x7f000001` as addresses.
_NUMBER = re.compile(r"[0-9]+|0x[0-9a-f]*")
_MAX_NAME_LENGTH = 253
_MAX_TEXT_LENGTH = 270


@dataclass(frozen=True, order=True)
class Address:
    """An IP address or DNS name, with a port. Text from outside goes through `parse`."""

    host: str
    port: int = DEFAULT_PEER_PORT

    @classmethod
    def parse(cls, text: str) -> Self:
        """Reads `HOST`, `HOST:PORT`, a bare IPv6 address or `[IPV6]:PORT`."""
        try:
            return cls(*_split(text.strip()))
        except ValueError as fault:
            raise MeshError(
                "invalid_request",
                f"{text[:80]!r} is not an address: {fault}. Write it like 192.168.1.7:9101, "
                "[fd7a::7]:9101 or laptop.example.net:9101; the port may be left out.",
            ) from None

    @property
    def ip(self) -> IP | None:
        """None for a DNS name."""
        return as_ip(self.host)

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def as_ip(text: str) -> IP | None:
    """The IP address that `text` spells, with IPv4-in-IPv6 unwrapped."""
    try:
        ip = ipaddress.ip_address(text)
    except ValueError:
        return None
    return (ip.ipv4_mapped or ip) if isinstance(ip, ipaddress.IPv6Address) else ip


def _split(text: str) -> tuple[str, int]:
    if len(text) > _MAX_TEXT_LENGTH:
        raise ValueError("it is too long")
    if as_ip(text):
        return _host(text), DEFAULT_PEER_PORT
    parts = _HOST_AND_PORT.fullmatch(text)
    if parts is None or (parts["v6"] and not as_ip(parts["v6"])):
        raise ValueError("it is not a host followed by a port")
    port = int(parts["port"] or DEFAULT_PEER_PORT)
    if not 0 < port < 65536:
        raise ValueError("a port is a number from 1 to 65535")
    return _host(parts["v6"] or parts["host"]), port


def _host(text: str) -> str:
    if ip := as_ip(text):
        zone = str(ip).partition("%")[2]
        if ip.is_unspecified or ip.is_multicast or (zone and not _ZONE.fullmatch(zone)):
            raise ValueError("it does not name one machine")
        return str(ip)
    name = text.lower().removesuffix(".")
    labels = name.split(".")
    well_formed = len(name) <= _MAX_NAME_LENGTH and all(map(_LABEL.fullmatch, labels))
    if not well_formed or _NUMBER.fullmatch(labels[-1]):
        raise ValueError("the host is neither an IP address nor a DNS name")
    return name
