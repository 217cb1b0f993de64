"""Agents in their hosts: who is in which terminal, waking them for mail, and the turn gates."""
