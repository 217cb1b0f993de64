"""What net reads from outside: addresses, frames and Tailscale's status."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mesh.errors import MeshError, PeerError
from mesh.net import Address, limits
from mesh.net.framing import FrameReader, framed
from mesh.net.tailnet import addresses_in


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("192.168.1.7", "192.168.1.7:9101"),
        (" 192.168.1.7:80\r\n", "192.168.1.7:80"),
        ("FD7A:115C:0::7", "[fd7a:115c::7]:9101"),
        ("[fd7a::7]", "[fd7a::7]:9101"),
        ("[fe80::1%en0]:1", "[fe80::1%en0]:1"),
        ("[::ffff:10.0.0.1]:65535", "10.0.0.1:65535"),
        ("Laptop.tail1234.ts.net.:9200", "laptop.tail1234.ts.net:9200"),
        ("laptop", "laptop:9101"),
    ],
)
def test_an_address_has_one_form_however_it_is_typed(typed, meant):
    assert str(Address.parse(typed)) == meant


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("", "not a host"),
        (":9101", "not a host"),
        ("laptop:", "not a host"),
        ("https://laptop:9101", "not a host"),
        ("[laptop]:1", "not a host"),
        ("laptop:0", "1 to 65535"),
        ("laptop:65536", "1 to 65535"),
        ("0.0.0.0:9101", "one machine"),
        ("224.0.0.251", "one machine"),
        ("[fe80::1%\x1b]:1", "one machine"),
        ("192.168.1.300", "neither"),
        ("127.1", "neither"),
        ("0x7f000001", "neither"),
        ("me@laptop/path", "neither"),
        ("a" * 100_000, "too long"),
    ],
    ids=lambda text: text[:24],
)
def test_a_bad_address_is_refused_with_the_cause(typed, cause):
    with pytest.raises(MeshError, match=cause):
        Address.parse(typed)


ADDRESS_LIKE = st.lists(
    st.sampled_from(["[", "]", ":", "::", ".", "%", "0", "1", "ffff", "9101", "a", "-", " "])
    | st.ip_addresses().map(str)
    | st.text(max_size=2),
    max_size=8,
).map("".join)


@given(ADDRESS_LIKE)
def test_any_text_is_refused_or_is_an_address_that_reads_back_the_same(text):
    try:
        address = Address.parse(text)
    except MeshError:
        return
    assert Address.parse(str(address)) == address
    assert str(address).isascii()
    assert str(address).isprintable()


def test_a_frame_is_its_length_and_then_itself():
    assert framed(b"hi") == bytes.fromhex("00000002 6869")


@given(st.lists(st.binary(max_size=40)), st.lists(st.integers(0, 400)))
def test_frames_are_the_same_wherever_the_stream_is_cut(frames, cuts):
    stream = b"".join(map(framed, frames))
    reader = FrameReader(max_frame_bytes=40)
    chunks = [stream[start:end] for start, end in pairwise([0, *sorted(cuts), None])]
    assert [frame for chunk in chunks for frame in reader.feed(chunk)] == frames


@given(st.lists(st.sampled_from([b"\0", b"\0\0\0", b"\2"]) | st.binary(max_size=3)))
def test_any_stream_is_refused_or_gives_frames_that_encode_back_to_it(chunks):
    reader = FrameReader(max_frame_bytes=40)
    try:
        frames = [frame for chunk in chunks for frame in reader.feed(chunk)]
    except PeerError:
        return
    assert b"".join(chunks).startswith(b"".join(map(framed, frames)))


def test_a_frame_that_is_too_large_is_refused_before_it_arrives():
    with pytest.raises(PeerError, match="frame_too_large"):
        FrameReader(max_frame_bytes=40).feed(bytes.fromhex("00000029"))


def tailscale_status(*peers, state="Running"):
    usual = {"OS": "macOS", "Online": True, "Active": False}
    return {
        "BackendState": state,
        "Peer": {
            f"nodekey:{n}": usual | {"TailscaleIPs": [f"100.64.0.{n}", f"fd7a::{n}"]} | peer
            for n, peer in enumerate(peers, 1)
        }
        or None,
    }


def test_tailnet_candidates_are_the_online_computers_with_the_likeliest_first():
    status = tailscale_status(
        {"Tags": ["tag:server"], "OS": "linux"},
        {},
        {"Active": True},
        {"Online": False},
        {"OS": "iOS"},
        {"ShareeNode": True},
        {"Location": {"Country": "Sweden"}},
        {"TailscaleIPs": None},
    )
    assert addresses_in(status) == [Address(f"100.64.0.{n}") for n in (3, 2, 1)]


def test_a_stopped_or_empty_tailnet_gives_none_and_a_large_one_is_not_swept():
    assert addresses_in(tailscale_status({}, state="Stopped")) == []
    assert addresses_in(tailscale_status()) == []
    assert len(addresses_in(tailscale_status(*[{}] * 200))) == limits.MAX_TAILNET_PEERS
