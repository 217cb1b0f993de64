"""A world for scripted tests, in which each device keeps what it hears."""

from contextlib import contextmanager

from mesh import limits
from mesh.gossip import frames
from mesh.gossip.records import Record
from tests.simulator.world import World


def _listen(device):
    engine = device.engine
    for name in ("inbox", "progress", "notes", "presence", "forgetful", "removed", "asked"):
        vars(device).setdefault(name, [])
    engine.inbox.handlers["mail"] = device.inbox.append
    engine.outbox.handlers["mail"] = lambda ids, *news: device.progress.extend(
        (each, *news) for each in ids
    )
    engine.slots.watch("", lambda note: device.notes.append(note[:3]))
    engine.routes.presence_changed.connect(device.presence.append)
    engine.profiles.forgot.connect(device.forgetful.append)
    engine.removed.connect(device.removed.append)

    def echo(caller, payload, reply):
        device.asked.append(payload)
        reply(payload)

    engine.calls.handlers["echo"] = echo


@contextmanager
def staged(size, seed=0):
    with World(seed, size, _listen) as world:
        world.run(3)
        yield world


def send(sender, recipient, payload=b"hello", ttl_s=limits.MAX_TTL_S, lane=""):
    return sender.engine.send(recipient.id, "mail", payload, ttl_s=ttl_s, lane=lane)


def call(caller, callee, payload=b"?"):
    """A list that will hold the outcome."""
    outcomes = []
    caller.engine.call(callee.id, "echo", payload, 5, outcomes.append)
    return outcomes


def got(device):
    return [incoming.payload for incoming in device.inbox]


def states(device, identifier):
    return [state for each, state, _ in device.progress if each == identifier]


def values(device, prefix=""):
    return {each.slot: each.value for each in device.engine.slots.published(prefix)}


def held(device, kind):
    return len(list(device.engine.replica.table.under(kind)))


def problems(device):
    return [code for code, _ in device.engine.problems()]


def traffic(world, action, seconds):
    """The bytes that all devices send for an action and in the time after it."""
    before = sum(device.bytes_sent for device in world.devices)
    action()
    world.run(seconds)
    return sum(device.bytes_sent for device in world.devices) - before


def overhear(world, kind):
    """A list that will hold each record of that kind that crosses a link."""
    records = []

    def tap(sender, receiver, message):
        for frame in frames.decode(message) if message.startswith(frames.CHANNEL) else ():
            if isinstance(frame, frames.Push | frames.Direct):
                record = Record.parse(frame.record)
                records.extend([record] * (record.body.kind == kind))

    world.network.taps.append(tap)
    return records


def inject(sender, receiver, *batch):
    """Has `sender` say something that its engine never would."""
    sender.ends[receiver].send(frames.encode(batch))
    sender.world.run(0.1)


def in_a_line(world):
    """Leaves each device linked only to the ones before and after it."""
    world.block(lambda one, other: abs(one.serial - other.serial) > 1)
    world.run(10)
