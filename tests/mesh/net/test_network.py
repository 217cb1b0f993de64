import asyncio
import socket
from contextlib import suppress

import psutil
import pytest

from mesh.errors import MeshError
from mesh.net import Address, NetSettings, limits
from mesh.net.dialler import retry_delay


@pytest.fixture
def dead_ends():
    """Addresses that take a connection and never answer, and one that refuses."""
    silent = [socket.create_server(("127.0.0.1", 0)) for _ in range(5)]
    refusing = socket.socket()
    refusing.bind(("127.0.0.1", 0))
    yield [Address(*each.getsockname()) for each in silent], Address(*refusing.getsockname())
    for each in (*silent, refusing):
        each.close()


def codes(peer):
    return [code for code, _ in peer.network.problems()]


async def test_a_device_in_no_mesh_opens_nothing(peers):
    before = set(psutil.Process().net_connections())
    peer = await peers(settings=NetSettings(listen="127.0.0.1"), in_mesh=False)
    peer.network.learn("someone", [Address("127.0.0.1", 9)])
    peer.network.want(["someone"])
    await asyncio.sleep(0)
    assert set(psutil.Process().net_connections()) <= before
    assert (peer.network.port, peer.network.addresses()) == (None, [])


async def test_devices_that_dial_each_other_at_once_keep_the_same_link(peers, until):
    for _ in range(10):
        a, b = await peers(), await peers()
        a.want(b)
        b.want(a)

        def agreed(a=a, b=b):
            ends = [link for link in (*a.served, *b.served) if not link.closed]
            both_adopted = len(ends) == 2 and all(link.adopted for link in ends)
            return both_adopted and ends[0].local_address == ends[1].address

        await until(agreed)
        assert a.link_to(b).dialled != b.link_to(a).dialled


@pytest.mark.parametrize("restarted", [False, True])
async def test_a_new_link_takes_the_place_of_a_half_open_one(peers, cables, until, restarted):
    a, b = sorted([await peers(), await peers()], key=lambda peer: peer.key)
    cable = await cables(b.address)
    a.network.learn(b.key, [cable.address])
    a.network.reach(b.key)
    await until(lambda: a.link_to(b) and b.link_to(a))
    half_open = a.link_to(b)
    cable.cut()
    b.link_to(a).abort("silent")

    b = await peers(like=b) if restarted else b
    b.want(a)
    await until(lambda: a.link_to(b) not in (None, half_open))
    assert half_open.reason == "replaced"
    assert codes(a) == codes(b) == []


async def test_both_copies_of_a_cloned_home_are_told_and_the_first_keeps_its_link(
    pair, peers, until, monkeypatch
):
    monkeypatch.setattr(limits, "PING_TIMEOUT_S", 30)
    original, member = pair
    first_link = member.link_to(original)
    clone = await peers(like=original)
    clone.want(member)
    await until(lambda: codes(original) == codes(clone) == ["cloned_identity"])
    assert member.link_to(original) is first_link
    assert codes(member) == []


async def test_a_restarted_device_dials_the_addresses_it_remembers(pair, peers, until):
    a, b = pair
    await a.network.stop()
    again = await peers(like=a, home=a.home)
    again.network.want([b.key])
    await until(lambda: again.link_to(b))


@pytest.mark.parametrize(
    "content", ["", "{", "[]", '{"format": 1, "devices": {"k": {"user": [7]}}}']
)
async def test_a_broken_address_file_does_not_stop_the_node(peers, tmp_path, content):
    (tmp_path / "addresses.json").write_text(content)
    peer = await peers(home=tmp_path)
    assert peer.network.known("k") == []


async def test_an_address_file_from_a_newer_version_is_left_untouched(peers, tmp_path):
    (tmp_path / "addresses.json").write_text('{"format": 2}')
    peer = await peers(home=tmp_path)
    peer.network.learn("k", [Address("127.0.0.1", 9)])
    await peer.network.stop()
    assert (tmp_path / "addresses.json").read_text() == '{"format": 2}'


async def test_one_working_address_does_not_wait_for_many_dead_ones(peers, dead_ends, monkeypatch):
    monkeypatch.setattr(limits, "CONNECT_TIMEOUT_S", 3600)
    monkeypatch.setattr(limits, "HANDSHAKE_TIMEOUT_S", 3600)
    a, b, other = await peers(in_mesh=False), await peers(), await peers()
    silent, refusing = dead_ends
    by_name = Address("localhost", b.network.port)
    async with a.network.dial(b.key, [*silent, refusing, other.address, by_name]) as link:
        assert (link.key, link.address) == (b.key, by_name)
    assert other.served == []
    assert a.network.known(b.key) == [by_name]


async def test_the_wrong_key_is_an_error_that_says_so(peers):
    a, b, other = await peers(), await peers(), await peers()
    with pytest.raises(MeshError, match="does not hold the expected key") as refusal:
        async with a.network.dial(b.key, [other.address]):
            pass
    assert refusal.value.code == "wrong_key"


async def test_a_probe_says_why_each_address_failed(peers, dead_ends):
    a, b, other = await peers(), await peers(), await peers()
    (silent, *_), refusing = dead_ends
    web = await asyncio.start_server(
        lambda _, out: out.write(b"HTTP/1.1 400 \r\n\r\n"), "127.0.0.1"
    )
    expected = {
        silent: "no answer",
        refusing: "refused",
        other.address: "another device",
        Address(*web.sockets[0].getsockname()): "not a mesh node",
    }
    a.network.learn(b.key, expected)
    a.network.learn(b.key, [b.address], "user")
    worked, *failed = await a.network.probe(b.key)
    web.close()
    assert (worked.address, worked.source, worked.error) == (b.address, "user", None)
    assert [attempt.address for attempt in failed] == list(expected)
    for attempt in failed:
        assert expected[attempt.address] in attempt.error


async def test_a_refused_device_keeps_dialling_until_it_is_let_in(peers, until):
    a, b = await peers(), await peers()
    b.welcoming = False
    a.want(b)
    await until(lambda: len(a.served) >= 3)
    assert a.served[0].reason == "not_a_member"
    b.welcoming = True
    await until(lambda: a.link_to(b))


def test_retries_slow_down_but_never_stop():
    recent = [retry_delay(failures, away_s=1) for failures in range(30)]
    assert recent == sorted(recent)
    assert (recent[0], recent[-1]) == (limits.FIRST_RETRY_S, limits.RECENT_RETRY_S)
    assert retry_delay(10**6, away_s=10**7) == limits.LONGEST_RETRY_S


async def test_a_taken_port_gives_way_unless_it_was_chosen(peers):
    taken = (await peers()).network.port
    moved = await peers(settings=NetSettings("127.0.0.1", taken, mdns=False))
    assert moved.network.port not in (None, taken)
    assert codes(moved) == ["peer_port_moved"]
    with pytest.raises(MeshError, match=f"using the peer port {taken}"):
        await peers(settings=NetSettings("127.0.0.1", taken, peer_port_chosen=True, mdns=False))


async def test_stopping_ends_even_if_a_cancellation_is_swallowed(peers):
    a, b = await peers(), await peers()
    swallowing = asyncio.Event()

    async def adopt_slowly(_):
        swallowing.set()
        with suppress(asyncio.CancelledError):
            await asyncio.Future()
        await asyncio.Future()

    a.network.adopt = adopt_slowly
    a.want(b)
    await swallowing.wait()
    async with asyncio.timeout(30):
        await a.network.stop()
    assert a.served[0].reason == "stopping"
