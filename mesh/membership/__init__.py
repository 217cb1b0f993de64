"""The facade for keys and membership: founding, joining, admitting, revoking and recovering."""

from mesh.crypto import PublicKey
from mesh.membership.backup import Backup
from mesh.membership.invites import Invite, InviteCode, InviteState
from mesh.membership.lookup import matching, name_of, resolve
from mesh.membership.membership import Membership
from mesh.membership.settlement import Selection, Settlement, check_not_last_admin
from mesh.net import Address
from mesh.roster import Roster

__all__ = [
    "Address",
    "Backup",
    "Invite",
    "InviteCode",
    "InviteState",
    "Membership",
    "PublicKey",
    "Roster",
    "Selection",
    "Settlement",
    "check_not_last_admin",
    "matching",
    "name_of",
    "resolve",
]
