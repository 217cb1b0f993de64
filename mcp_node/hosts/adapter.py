"""A running host, as the node sees it: which conversation calls, and how to wake it.

A host's `live` facet has an `ADAPTER`. A host without that facet gets the plain `Adapter`, which
learns of conversations from hooks alone, and knows no safe way to start a turn.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from mcp_node.agents.caller import Client
from mcp_node.limits import DEFAULT_WAIT_S


class Origin(NamedTuple):
    session: str | None = None
    subagent: bool = False
    call_id: str | None = None
    """By which a hook may have said that a subagent makes this call."""


class Busy(Exception):
    """The conversation is in a turn or a dialog, and can be woken after it."""


class Unwakeable(Exception):
    """The conversation may not be woken, or cannot be. The text says why, to the sender."""


class NoRoute(Unwakeable):
    def __init__(self) -> None:
        super().__init__("its host cannot be woken; it is told at its next prompt or tool call")


@dataclass(frozen=True)
class Adapter:
    longest_wait_s: float = DEFAULT_WAIT_S
    """Below the host's timeout for a tool call."""

    prompts_show: bool = True
    """Whether a process has one conversation at a time, so that a prompt says which is open."""

    @property
    def has_route(self) -> bool:
        return type(self).wake is not Adapter.wake

    def origin(self, client: Client, meta: dict[str, Any], arguments: dict[str, Any]) -> Origin:
        """What the call itself tells. Takes out of `arguments` what a plugin has put there."""
        return Origin()

    async def wake(self, client: Client, session: str, hint: str, *, urgent: bool) -> None:
        """Start a turn with `hint`, in the mode that the conversation is in.

        Raises `Busy`, `Unwakeable`, or an OSError if it is worth another try. An `urgent` hint may
        join a running turn, where the host can do that safely.
        """
        raise NoRoute


class SharedProcess(Adapter):
    """A host whose terminals share one daemon, so that no process stands for a terminal."""

    async def open_sessions(self, env: Mapping[str, str]) -> set[str]:
        """Those that a terminal is attached to. They need not have started a relay."""
        raise NotImplementedError

    def in_daemon(self, client: Client) -> bool:
        """False for a conversation that runs in a process of its own, as a headless one does."""
        raise NotImplementedError

    def sees_closing(self, env: Mapping[str, str]) -> bool:
        """Whether a conversation ends when its terminal does."""
        raise NotImplementedError

    def created_at(self, session: str) -> float:
        raise NotImplementedError
