"""The time by which things expire: the wall clock, less any leap that nothing has confirmed.

A clock that is set a year ahead by mistake must not destroy a month of mail. From here that looks
the same as a laptop that was off for a year, so a leap counts only once a peer's clock agrees, or
an hour has passed with no peer to disagree.
"""

from mesh import limits
from mesh.gossip.fields import micros
from mesh.gossip.local import Local

SKEW = micros(limits.MAX_SKEW_S)


class Calendar:
    def __init__(self, local: Local) -> None:
        self._local = local
        self._believed: float = local.recall("calendar", local.clock.time())
        self._read_at = self._doubted_at = local.clock.uptime()

    def now(self) -> int:
        uptime, wall = self._local.clock.uptime(), self._local.clock.time()
        self._believed += uptime - self._read_at
        self._read_at = uptime
        if wall - self._believed <= limits.MAX_SKEW_S:
            self._believed, self._doubted_at = wall, uptime
        elif uptime - self._doubted_at > limits.DOUBT_S:
            self._believed = wall
        return micros(self._believed)

    def is_past(self, moment: int) -> bool:
        """Whether `moment`, by another device's clock, is past whatever that clock's skew."""
        return moment + SKEW < self.now()

    def compare(self, skew_s: float) -> None:
        """Takes note of how far a peer's clock is from the wall clock here."""
        self.now()
        if abs(skew_s) <= limits.MAX_SKEW_S:
            self._believed = self._local.clock.time()
        self._doubted_at = self._read_at

    def save(self) -> None:
        self._local.note("calendar", self.now() / 1e6)
