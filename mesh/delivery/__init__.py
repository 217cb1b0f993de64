"""Sealed messages and calls between two devices. Pure: it acts only through `gossip.ports`."""
