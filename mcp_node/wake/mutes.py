"""Senders whose mail still arrives, and wakes nobody on this device."""

from collections.abc import Iterable

from pydantic import Field

from mcp_node.agents.caller import Caller
from mcp_node.core import Core
from mcp_node.operations import Args, Result, operation
from mcp_node.validation import near_matches
from mesh.errors import MeshError
from mesh.names import fold
from mesh.signals import Signal
from mesh.store import Row

_SCHEMA = ["CREATE TABLE mutes (device TEXT, name TEXT, PRIMARY KEY (device, name));"]
# No agent can be called this, so it stands for all of a device's.
_EVERYONE = ""


class Mute(Args):
    address: str | None = Field(None, max_length=200)
    muted: bool = True


class Muted(Result):
    muted: list[str]


class Mutes:
    def __init__(self, node: Core) -> None:
        self._node = node
        self._store = node.store
        self.changed: Signal[[]] = Signal()
        self._store.migrate("mutes", _SCHEMA)

    def among(self, copies: Iterable[Row]) -> list[int]:
        """The event ids of those from muted senders. The node's own notices have no sender."""
        muted = set(self._muted())
        return [
            copy["event_id"]
            for copy in copies
            if muted and copy["from_agent_id"]
            if muted & _forms(copy["from_device"], copy["from_name"])
        ]

    def silences(self, device: str, name: str) -> bool:
        """Whether that agent is muted, so that a notice of what it did must wake nobody either."""
        return not _forms(device, name).isdisjoint(self._muted())

    @operation()
    def mute(self, caller: Caller, args: Mute) -> Muted:
        """Mute or unmute an agent, in all teams, or a whole device. Lists what is muted."""
        if args.address and args.muted:
            self._store.execute("REPLACE INTO mutes VALUES (?, ?)", self._find(args.address, False))
        elif args.address:
            sender = self._find(args.address, True)
            self._store.execute("DELETE FROM mutes WHERE device = ? AND name = ?", sender)
        if args.address:
            self._store.after_commit(self.changed.emit)
        return Muted(muted=sorted(self._addresses(self._muted())))

    def _find(self, address: str, among_muted: bool) -> tuple[str, str]:
        senders = [(str(agent.device), fold(agent.name)) for agent in self._node.agents]
        senders += [(member.id, _EVERYONE) for member in self._node.device.members()]
        known = self._addresses(self._muted() if among_muted else senders)
        # As in mail, a bare name means this device. Failing that, it is a device's.
        for form in (address, f"{address}:{self._node.device.name}", f"*:{address}"):
            if sender := known.get(fold(form)):
                return sender
        near = near_matches(address, known)
        advice = f"Did you mean {' or '.join(near)}?" if near else "See `mesh agents`, `mesh mute`."
        raise MeshError(
            "unknown_recipient",
            f"{address!r} is {'not muted' if among_muted else 'no agent or device'}. {advice}",
            suggestions=near,
        )

    def _muted(self) -> list[tuple[str, str]]:
        return [(row[0], row[1]) for row in self._store.all("SELECT device, name FROM mutes")]

    def _addresses(self, senders: list[tuple[str, str]]) -> dict[str, tuple[str, str]]:
        return {
            fold(f"{name or '*'}:{device_name}"): (device, name)
            for device, name in senders
            if (device_name := self._node.agents.device_name(device))
        }


def _forms(device: str, name: str) -> set[tuple[str, str]]:
    return {(device, fold(name)), (device, _EVERYONE)}
