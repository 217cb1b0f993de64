"""Where features take part in a conversation's turns, whatever its host.

`mcp_node.wake.gates` turns the hosts' hook events into these calls. A model takes what is
returned as the node's own words, so it may name a peer but must never quote one. A hook holds up
its host, so nothing here waits for another device.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path

from mcp_node.agents.model import Agent, Conversation
from mesh.signals import Signal

Speaker = Callable[[Agent], str | None]
"""Returns a sentence or two for the agent's model, or None if it has nothing to say."""

EditGuard = Callable[[Agent | None, list[Path]], Awaitable[str | None]]
"""Given who edits, if it has registered, and the absolute paths: why it must stop, or None."""


@dataclass(frozen=True)
class Hooks:
    edit_guards: list[EditGuard] = field(default_factory=list)

    reminders: list[Speaker] = field(default_factory=list)
    """Asked when a prompt starts."""

    recaps: list[Speaker] = field(default_factory=list)
    """Asked after `/clear` or compaction, when the model has forgotten what its agent holds."""

    cleared: Signal[[Agent, Conversation]] = field(default_factory=Signal)
    """The agent has moved on from this conversation to a fresh one. Emitted in a transaction."""
