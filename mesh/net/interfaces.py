"""This device's own addresses."""

import socket
from dataclasses import dataclass

import psutil

from mesh.net.address import IP, as_ip
from mesh.net.settings import NetSettings


@dataclass(frozen=True)
class Interface:
    """One address of an interface that is up."""

    name: str
    ip: IP
    multicast: bool


def usable_interfaces(settings: NetSettings) -> tuple[Interface, ...]:
    """Those within `listen`, IPv4 first. Loopback counts only when there is nothing else."""
    states = psutil.net_if_stats()
    found = [
        Interface(name, ip, ip.is_loopback or _reaches_a_lan(states[name].flags))
        for name, entries in psutil.net_if_addrs().items()
        if name in states and states[name].isup
        for entry in entries
        if entry.family in (socket.AF_INET, socket.AF_INET6)
        # An IPv6 link-local address means nothing without a zone, which differs at each end.
        if (ip := as_ip(entry.address)) and not (ip.version == 6 and ip.is_link_local)
    ]
    loopback = [each for each in found if each.ip.is_loopback]
    if (own := settings.confined_to) is None:
        found = [each for each in found if each not in loopback] or loopback
    elif own.is_loopback:
        found = [Interface(each.name, own, True) for each in loopback[:1]]
    else:
        found = [each for each in found if each.ip == own]
    return tuple(sorted(found, key=lambda each: (each.ip.version, each.name, int(each.ip))))


def _reaches_a_lan(flags: str) -> bool:
    return "multicast" in flags and "pointopoint" not in flags
