"""A mesh of simulated devices, and what a test can do to it."""

from collections import defaultdict
from contextlib import ExitStack
from functools import lru_cache
from random import Random
from unittest import mock

import nacl.bindings

from mesh.crypto import SigningKey, digest
from mesh.roster import Handover, Kind, Roster, Statement
from tests.simulator.device import SimDevice
from tests.simulator.network import Network
from tests.simulator.ports import Timeline


class World:
    """Use it in a `with` block. `on_boot(device)` registers handlers each time a device starts.

    The first device is an admin, and has admitted the rest.
    """

    def __init__(self, seed, size, on_boot=lambda device: None):
        self.random = Random(seed)
        self.on_boot = on_boot
        self.timeline = Timeline()
        self.network = Network(self.timeline, self.random)
        self.devices = []
        self.by_id = defaultdict(list)
        self.parcels = {}
        self._size = size
        self._rosters = {}
        self._merges = {}
        self._patches = ExitStack()

    def __enter__(self):
        # Keys and nonces decide the ids of records, and so the order of events.
        self._patches.enter_context(
            mock.patch("os.urandom", Random(self.random.random()).randbytes)
        )
        # Every device checks the same signatures. Checking each once keeps large meshes quick.
        check = lru_cache(10_000)(nacl.bindings.crypto_sign_open)
        self._patches.enter_context(mock.patch("nacl.bindings.crypto_sign_open", check))

        self.root = SigningKey.generate()
        keys = [SigningKey.generate() for _ in range(self._size)]
        statements = [
            self.statement(self.root, Kind.FOUND, self.root, "team"),
            self.statement(self.root, Kind.APPOINT, keys[0], "d0"),
            *(self.statement(keys[0], Kind.ADMIT, key, f"d{n}") for n, key in enumerate(keys) if n),
        ]
        roster = Roster(self.root.public, statements)
        for number, key in enumerate(keys):
            self.add(SimDevice(self, f"d{number}", key, roster))
        return self

    def __exit__(self, *failure):
        self._patches.close()

    @property
    def now(self):
        return self.timeline.now

    def run(self, seconds):
        self.timeline.run(seconds)

    def run_until(self, condition, within_s=120, step_s=0.05):
        deadline = self.now + within_s
        while not condition():
            assert self.now < deadline, f"not within {within_s} s"
            self.run(step_s)

    def add(self, device):
        self.devices.append(device)
        self.by_id[device.id].append(device)
        device.boot()
        return device

    # The network

    def block(self, blocked):
        """Cuts each pair for which `blocked(one, other)` holds, and joins all others again."""
        network = self.network
        network.blocked = lambda one, other: blocked(one, other) or blocked(other, one)
        for device in self.devices:
            for peer, end in device.ends.items():
                if network.blocked(device, peer):
                    self.timeline.later(network.SILENCE_S, end.close)
        self.redial()

    def partition(self, side):
        self.block(lambda one, other: one in side and other not in side)

    def heal(self):
        self.block(lambda one, other: False)

    def redial(self, toward=None):
        for device in self.devices:
            if device.up and (toward is None or toward.id in device.wanted()):
                self.network.dial_soon(device)

    # Membership

    def statement(self, issuer, kind, subject, name="", line=()):
        return Statement.sign(issuer, self.root.public, kind, subject.public, name, line)

    def admit(self, admin, name):
        key = SigningKey.generate()
        admin.learn([self.statement(admin.key, Kind.ADMIT, key, name)])
        return self.add(SimDevice(self, name, key, admin.roster))

    def revoke(self, admin, device):
        admin.learn([self.statement(admin.key, Kind.REVOKE, device.key)])

    def replace_key(self, admin, device):
        old, new = device.key, SigningKey.generate()
        line = (
            *admin.roster.admission(old.public).line,
            Handover.sign(old, self.root.public, new.public),
        )
        admin.learn([self.statement(admin.key, Kind.ADMIT, new, device.name, line)])
        if device.up:
            device.crash()
        device.key = new
        device.learn(admin.roster.shared.values())
        device.boot()

    def clone(self, device):
        """Starts a copy of a device's home folder."""
        copy = SimDevice(self, f"{device.name}-copy", device.key, device.roster)
        copy.disk.restore(device.disk.copy())
        copy.vault.save(device.vault.load())
        return self.add(copy)

    def merged(self, roster, statements):
        """`Roster.merged`. Devices that agree share one roster, as they share signature checks."""
        raws = tuple(each.raw for each in statements if each.id not in roster.statements)
        if (roster, raws) not in self._merges:
            result = roster.merged(raws)
            if result is not roster:
                result = self._rosters.setdefault(frozenset(result.statements), result)
            self._merges[roster, raws] = result
        return self._merges[roster, raws]

    def parcel(self, statements):
        """A link message that stands for these statements."""
        statements = list(statements)
        message = b"\0" + digest(b"".join(statement.id for statement in statements))
        self.parcels.setdefault(message, statements)
        return message
