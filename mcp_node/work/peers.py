"""What asking has taught us of other devices: their teams, and how their clocks differ."""

from collections.abc import Callable, Set

from mcp_node.work import limits
from mesh.device import Device, DeviceId

_SCHEMA = [
    """
    CREATE TABLE work_askers (
        team TEXT NOT NULL, device TEXT NOT NULL, noted_at REAL NOT NULL, PRIMARY KEY (team, device)
    ) WITHOUT ROWID;
    CREATE TABLE work_clocks (device TEXT PRIMARY KEY, behind_s REAL NOT NULL) WITHOUT ROWID;
    """
]

# A reading of another clock is late by the time that it travelled, so readings vary by about this.
_CLOCK_JITTER_S = 1.0

# Gossip lists a device's agents within a second or so. This leaves it ample time.
_GOSSIP_SETTLES_S = 600


class Peers:
    def __init__(self, device: Device, clock: Callable[[], float]) -> None:
        self._device = device
        self._store = device.store
        self._clock = clock
        self._store.migrate("work_peers", _SCHEMA)
        self._behind: dict[str, float] = dict(
            map(tuple, self._store.all("SELECT * FROM work_clocks"))
        )
        self._askers: dict[str, set[DeviceId]] = {}
        for team, device, _ in self._store.all("SELECT * FROM work_askers"):
            self._askers.setdefault(team, set()).add(device)

    def askers(self, team: str) -> Set[DeviceId]:
        return self._askers.get(team, set())

    def note_asker(self, team: str, device: DeviceId) -> bool:
        """An ask can outrun the news of its agent. We must ask that device back all the same.

        Returns whether the note is new.
        """
        if device in self.askers(team):
            return False
        self._store.execute(
            "INSERT INTO work_askers VALUES (?, ?, ?)", (team, device, self._clock())
        )
        self._askers.setdefault(team, set()).add(device)
        return True

    def forget_askers(self, devices_in: Callable[[str], set[DeviceId]]) -> None:
        """Drop the notes on devices which are in reach and show no agent in the team."""
        settled = self._clock() - _GOSSIP_SETTLES_S
        for team, device, _ in self._store.all(
            "SELECT * FROM work_askers WHERE noted_at < ?", (settled,)
        ):
            if self._device.online(device) and device not in devices_in(team):
                self._store.execute(
                    "DELETE FROM work_askers WHERE team = ? AND device = ?", (team, device)
                )
                self._askers[team].discard(device)

    def compare_clocks(self, device: DeviceId, reading: float) -> None:
        behind = self._clock() - reading
        if device not in self._behind or abs(behind - self._behind[device]) > _CLOCK_JITTER_S:
            self._store.execute("REPLACE INTO work_clocks VALUES (?, ?)", (device, behind))
            self._behind[device] = behind

    def at_the_latest(self, device: DeviceId, moment: float) -> float:
        """By our clock, a time at which that device's has surely reached `moment`."""
        if device == self._device.id:
            return moment
        return moment + self._behind.get(device, limits.UNKNOWN_SKEW_S) + _CLOCK_JITTER_S
