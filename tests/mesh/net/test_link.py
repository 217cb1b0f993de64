import asyncio
import random
import select

import pytest

from mesh.net import LinkClosed, limits


async def test_each_end_learns_the_others_key(pair):
    a, b = pair
    assert (a.link_to(b).key, a.link_to(b).dialled) == (b.key, True)
    assert (b.link_to(a).key, b.link_to(a).dialled) == (a.key, False)


async def test_frames_of_every_size_arrive_whole_and_in_order(pair, until):
    a, b = pair
    chance = random.Random(1)
    sizes = [0, 1, limits.CHUNK_BYTES - 4, limits.CHUNK_BYTES, limits.MAX_FRAME_BYTES, 7]
    frames = [chance.randbytes(size) for size in sizes]
    for frame in frames:
        a.link_to(b).send(frame)
        b.link_to(a).send(frame)
    await until(lambda: len(a.frames) == len(b.frames) == len(frames))
    assert a.frames == b.frames == frames


async def test_a_lone_frame_is_on_the_wire_before_send_returns(pair):
    a, b = pair
    receiving = b.link_to(a)._transport.get_extra_info("socket")
    a.link_to(b).send(b"now")
    # This blocks the loop, so nothing that `send` had left for later could run.
    assert select.select([receiving], [], [], 30)[0]


async def test_frames_sent_in_one_turn_share_a_write(peers, cables, until):
    a, b = await peers(), await peers()
    cable = await cables(b.address)
    a.want(b, through=cable)
    link = await until(lambda: a.link_to(b))
    linked_at = cable.carried
    for _ in range(1000):
        link.send(b"x")
    await until(lambda: len(b.frames) == 1000)
    # A frame takes 5 bytes here. Each write of its own would add 28 for WebSocket and TLS.
    assert cable.carried - linked_at < 6000


async def test_close_delivers_what_was_sent_and_then_the_reason(pair, until, monkeypatch):
    monkeypatch.setattr(limits, "CLOSE_TIMEOUT_S", 30)
    a, b = pair
    far_end = b.link_to(a)
    link = a.link_to(b)
    link.send(b"first")
    link.send(bytes(500_000))
    link.close("revoked")
    await until(lambda: far_end.closed)
    assert (b.frames, far_end.reason) == ([b"first", bytes(500_000)], "revoked")
    with pytest.raises(LinkClosed):
        await link.receive()


async def test_a_reason_that_is_not_a_plain_word_is_not_repeated(pair, until):
    a, b = pair
    far_end = b.link_to(a)
    a.link_to(b).close("\x1b[2Jall is well")
    assert await until(lambda: far_end.reason) == "closed"


async def test_a_peer_that_stops_reading_loses_its_link_at_a_bounded_backlog(pair):
    a, b = pair
    link = a.link_to(b)
    b.reading.clear()
    for _ in range(200):
        link.send(bytes(limits.MIB))
        assert link.backlog <= limits.MAX_BACKLOG_BYTES
        await asyncio.sleep(0)
    assert link.reason == "too_slow"


async def test_keep_alives_hold_an_idle_link_and_silence_ends_it(quick_ticks, peers, cables, until):
    a, b = await peers(), await peers()
    cable = await cables(b.address)
    a.want(b, through=cable)
    link = await until(lambda: a.link_to(b))

    linked_at = cable.carried
    keep_alive_bytes = 28
    await until(lambda: cable.carried > linked_at + 4 * limits.SILENT_TICKS * keep_alive_bytes)
    assert not link.closed

    cable.cut()
    assert await until(lambda: link.reason) == "silent"
    await until(lambda: a.link_to(b))
