"""Keys that are the same on every run, and statements written the way a story tells them."""

from functools import cache

from mesh.crypto import SigningKey, digest
from mesh.roster import Handover, Kind, Roster, Statement


@cache
def secret(who):
    return SigningKey(digest(who.encode()))


def key(who):
    return secret(who).public


MESH = key("root")


def line_to(who, *former):
    """The handovers from each of `former` to the next, and from the last to `who`."""
    successors = [*former[1:], who]
    return tuple(
        Handover.sign(secret(old), MESH, key(new))
        for old, new in zip(former, successors, strict=False)
    )


def appoint(who, name=None, replacing=()):
    line = line_to(who, *replacing)
    return Statement.sign(secret("root"), MESH, Kind.APPOINT, key(who), name or who, line)


def admit(by, who, name=None, replacing=()):
    line = line_to(who, *replacing)
    return Statement.sign(secret(by), MESH, Kind.ADMIT, key(who), name or who, line)


def revoke(by, who):
    return Statement.sign(secret(by), MESH, Kind.REVOKE, key(who))


def leave(who):
    return Statement.sign(secret(who), MESH, Kind.LEAVE, key(who))


def roster_of(*statements):
    return Roster(MESH, statements)


def names(roster):
    """The members' names, with a star on each admin's."""
    return {member.name + "*" * member.admin for member in roster.members.values()}
