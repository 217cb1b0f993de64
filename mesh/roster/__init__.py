"""Who is in a mesh: signed statements, and a pure function of any set of them."""

from mesh.roster.roster import DeviceId, Exit, Member, Roster
from mesh.roster.statements import Handover, Kind, Statement

__all__ = ["DeviceId", "Exit", "Handover", "Kind", "Member", "Roster", "Statement"]
