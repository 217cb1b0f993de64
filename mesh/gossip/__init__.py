"""Signed records, and how they reach every member. Pure: it acts only through `ports`."""
