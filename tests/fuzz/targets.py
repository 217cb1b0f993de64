"""Each target is a generator that tries one input a step. Only a stated refusal may be raised.

Frames and records go into a running engine, so what lies behind the decoders is tried too.
"""

from collections import defaultdict
from contextlib import suppress

import msgpack
from msgspec.structs import replace

from mesh.codec import pack
from mesh.crypto import SIGNATURE_BYTES, SigningKey
from mesh.crypto.hashing import from_checked_text, to_checked_text
from mesh.delivery.formats import Bundle, Letter, Request, Response
from mesh.errors import MeshError, PeerError
from mesh.gossip import frames
from mesh.gossip.records import Kind, Record
from mesh.membership.invites import InviteCode
from mesh.net import Address
from mesh.net.framing import FrameReader, framed
from tests.fuzz import mutate
from tests.fuzz.membership import membership_inputs
from tests.simulator import World
from tests.simulator.ledger import Ledger

INPUTS_PER_WORLD = 1000


def _conversation(world, ledger):
    """Makes three devices say everything that there is to say. Returns what b told a."""
    a, b, c = world.devices
    heard = []
    world.network.taps.append(lambda *tap: tap[:2] == (b, a) and heard.append(tap[2]))
    for number in range(40):
        ledger.write_note(b, number, withdraw=False)
    world.run(1)
    for sender, recipient in ((a, b), (b, a)):
        ledger.send(sender, recipient, "lane")
        ledger.call(sender, recipient)
        with sender.store.transaction():
            ledger.send(sender, recipient, "lane")
            ledger.send(sender, recipient, "another")
    c.crash()
    world.run(1)
    ledger.send(a, c, "lane")
    ledger.send(b, c, "lane")
    world.run(1)
    world.network.taps.clear()
    return [frame for message in heard if message[0] == 1 for frame in frames.decode(message)]


def _from_a_member(random, make_message):
    while True:
        ledger = Ledger()
        with World(random.random(), 3, ledger.attach) as world:
            a, b, _ = world.devices
            by_type = defaultdict(list)
            for frame in _conversation(world, ledger):
                by_type[type(frame)].append(frame)
            # The ledger's handlers expect its own messages. These take anything.
            a.engine.calls.handlers["echo"] = lambda caller, payload, reply: reply(payload)
            for _ in range(INPUTS_PER_WORLD):
                message = make_message(random, by_type, a, b)
                with suppress(PeerError):
                    a.engine.receive(a.ends[b].neighbour, message)
                if random.random() < 0.02:
                    ledger.send(a, b, "lane")
                    ledger.call(a, b)
                    world.run(random.choice([0.05, 6]))
                yield
            # What was stored must not stop the device from starting.
            a.stop()
            a.boot()
            world.run(100)


def _damaged_frames(random, by_type, victim, sender):
    chosen = [random.choice(random.choice(list(by_type.values()))) for _ in range(2)]
    return frames.CHANNEL + mutate.packed(random, frames.encode(chosen)[1:])


def _damaged_record(random, by_type, victim, sender):
    """A record that is damaged first and signed afterwards, as a hostile member could."""
    by_kind = defaultdict(list)
    for frame in by_type[frames.Push][-12:] + by_type[frames.Push][:2] + by_type[frames.Direct]:
        record = Record.parse(frame.record)
        by_kind[record.body.kind].append(record)
    record = random.choice(random.choice(list(by_kind.values())))
    body = replace(record.body, counter=sender.engine.local.now() + random.randrange(10**9))
    if body.kind in (Kind.MAIL, Kind.BUNDLE, Kind.CALL, Kind.REPLY) and random.random() < 0.7:
        encoded = pack(_with_damaged_content(random, body, victim, sender))
    else:
        encoded = mutate.packed(random, pack(body))
    wire = sender.key.sign("record", sender.roster.mesh, encoded) + encoded
    if random.random() < 0.02:
        wire = mutate.raw(random, wire[:SIGNATURE_BYTES]) + encoded
    return frames.encode([random.choice([frames.Push(wire), frames.Direct(1, wire)])])


def _with_damaged_content(random, body, victim, sender):
    boot, number = victim.engine.local.boot, random.randrange(2000)
    letter = Letter("mail", "lane", random.choice([None, random.randbytes(16).hex()]), b"{")
    message = (random.randbytes(16).hex(), body.keep, letter)
    content = {
        Kind.MAIL: letter,
        Kind.BUNDLE: Bundle(
            (message, mutate.fields(random, _plain(message)))[: random.randrange(3)]
        ),
        Kind.CALL: Request(boot, random.randbytes(8), number, "echo", b"?"),
        Kind.REPLY: Response(boot, number % 20, True, b'{"error": "x", "message": "y", "z": [1]}'),
    }[body.kind]
    slot = f"{victim.id}/{random.randbytes(16).hex()}"
    fields = mutate.fields(random, _plain(content))
    value = sender.engine.keyring.seal(body.kind, slot, fields, victim.engine.keyring.public)
    return replace(body, slot=slot, value=value)


def _plain(value):
    return msgpack.unpackb(pack(value))


def frame_inputs(random):
    for _ in _from_a_member(random, _damaged_frames):
        stream, reader = mutate.raw(random, framed(b"one") + framed(b"")), FrameReader(1000)
        with suppress(PeerError):
            assert stream.startswith(b"".join(map(framed, reader.feed(stream))))
        yield


def record_inputs(random):
    return _from_a_member(random, _damaged_record)


def invite_inputs(random):
    code = InviteCode(SigningKey(random.randbytes(32)).public, random.randbytes(16)).text
    while True:
        # Half have a sound checksum, or nothing behind it would ever be reached.
        inner = to_checked_text(mutate.raw(random, from_checked_text(code)))
        with suppress(MeshError):
            parsed = InviteCode.parse(random.choice([inner, mutate.text(random, code)]))
            assert InviteCode.parse(parsed.text) == parsed
        yield


def address_inputs(random):
    seeds = ["10.0.0.1:9101", "[fd7a::7]:9101", "fe80::1%eth0", "laptop.example.net.", "a:1"]
    while True:
        with suppress(MeshError):
            parsed = Address.parse(mutate.text(random, random.choice(seeds)))
            assert Address.parse(str(parsed)) == parsed, parsed
            seeds[5:] = [*seeds[5:][-50:], str(parsed)]
        yield


TARGETS = {
    "frames": frame_inputs,
    "records": record_inputs,
    "invites": invite_inputs,
    "addresses": address_inputs,
    "membership": membership_inputs,
}
