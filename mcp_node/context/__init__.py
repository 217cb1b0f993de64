"""Seeing, searching and taking over other agents' work, on this device and on others."""
