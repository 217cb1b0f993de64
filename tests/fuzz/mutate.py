"""Random damage to bytes, to text, and to the structure inside MessagePack."""

from contextlib import suppress

import msgpack

ODD_VALUES = [
    *(None, True, False, 0, 1, -1, 15, 16, 255, 1 << 32, 1 << 62, (1 << 63) - 1, (1 << 64) - 1),
    *(0.5, float("nan"), "", "/", "0", "f" * 8, "f" * 32, "\0", "\U0010ffff", "x" * 513),
    *(b"", bytes(8), bytes(20), bytes(32), b"\xff" * 32, bytes(5000), [], [[]], [0] * 4097, {}),
]
ODD_BYTES = [b"\xdd\xff\xff\xff\xff", b"\xc6\xff\xff\xff\xff", b"\x91" * 2000, b"\xc1", b"\xd6\xff"]
ODD_TEXT = [
    *":[]%.-/@= \n\0\ufeff\u212a\u0130\u0663\ud800",
    "::",
    "0x",
    "9" * 5000,
    "::ffff:1.2.3.4",
]


def splice(random, data, oddities):
    """Cuts, repeats or replaces a stretch of bytes or text."""
    start = random.randint(0, len(data))
    end = min(len(data), start + random.choice([0, 1, 1, 2, 8, 1000]))
    other = random.randint(0, len(data))
    middle = random.choice(
        [data[:0], data[start:end] * 2, data[other : other + end - start], random.choice(oddities)]
    )
    return data[:start] + middle + data[end:]


def text(random, seed):
    for _ in range(random.randint(1, 3)):
        seed = splice(random, seed, [*ODD_TEXT, chr(random.randrange(0x250))])
    return seed


def raw(random, seed):
    return splice(random, seed, [*ODD_BYTES, random.randbytes(1), random.randbytes(4)])


def packed(random, seed):
    """Mostly changes one value and keeps the encoding sound, so that deeper checks are reached."""
    if random.random() < 0.8:
        with suppress(ValueError, TypeError):
            return msgpack.packb(fields(random, msgpack.unpackb(seed)))
    return raw(random, seed)


def fields(random, value):
    if isinstance(value, list) and value and random.random() < 0.95:
        place = random.randrange(len(value))
        changed = [fields(random, value[place])]
        middle = random.choice([changed] * 8 + [[], [value[place]] * 2])
        return value[:place] + middle + value[place + 1 :]
    if random.random() < 0.6:
        if isinstance(value, bytes):
            return packed(random, value)
        if isinstance(value, str):
            return splice(random, value, ["/", "a", "0", "é"])
        if type(value) is int:
            return min(max(value + random.randint(-3, 3), 0), 1 << 63)
    return random.choice(ODD_VALUES)
