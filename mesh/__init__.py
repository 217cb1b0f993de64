"""Devices that trust each other, and the three ways they talk: publish, send and call."""
