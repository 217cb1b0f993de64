"""The facade for keys and membership: founding, joining, admitting, revoking and recovering."""

from mesh.membership.membership import Membership

__all__ = ["Membership"]
