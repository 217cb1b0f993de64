"""The engine's ports, made of virtual time and memory."""

import heapq
import itertools
import sqlite3

from mesh.store import Database

EPOCH = 1_800_000_000


class Event:
    __slots__ = ("callback",)

    def __init__(self, callback):
        self.callback = callback

    def cancel(self):
        self.callback = None


class Timeline:
    def __init__(self):
        self.now = 0.0
        self._events = []
        self._order = itertools.count()

    def later(self, delay_s, callback):
        event = Event(callback)
        # Real time passes between any two events, and code may rely on that to make progress.
        heapq.heappush(self._events, (self.now + delay_s + 1e-6, next(self._order), event))
        return event

    def run(self, seconds):
        end = self.now + seconds
        while self._events and self._events[0][0] <= end:
            self.now, _, event = heapq.heappop(self._events)
            if event.callback:
                event.callback()
        self.now = end


class Clock:
    """One boot's view of time. Its timers die with it."""

    def __init__(self, timeline, device):
        self._timeline = timeline
        self._device = device
        self.stopped = False

    def time(self):
        return EPOCH + self._timeline.now + self._device.skew_s

    def uptime(self):
        return self._timeline.now

    def call_later(self, delay_s, callback):
        return self._timeline.later(delay_s, lambda: self.stopped or callback())


class Disk:
    """A real SQLite database in memory, and what a power cut would leave of it."""

    SYNC_S = 0.01

    def __init__(self):
        self.durable = None
        self.restore(None)

    def copy(self):
        return self.connection.serialize()

    def restore(self, image):
        self.connection = sqlite3.connect(":memory:")
        self.durable = image
        if image:
            self.connection.deserialize(image)


class SimStore(Database):
    def __init__(self, disk, clock):
        super().__init__(disk.connection)
        self._disk = disk
        self._clock = clock

    def when_synced(self, callback):
        def sync():
            self._disk.durable = self._disk.copy()
            callback()

        self._clock.call_later(Disk.SYNC_S, sync)


class Vault:
    secret = None

    def load(self):
        return self.secret

    def save(self, secret):
        self.secret = secret
