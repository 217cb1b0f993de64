"""Networks as they are: addresses change, links fail, and some devices cannot be called."""

from itertools import groupby

import pytest

from tests.network import mail
from tests.support.netns import all_online, found_mesh
from tests.support.nodes import eventually

pytestmark = pytest.mark.netns


@pytest.fixture
def pair(lan, nodes):
    a, b = lan.node(nodes, "a"), lan.node(nodes, "b")
    found_mesh(a, b)
    mail.introduce(a, b)
    return a, b


def problems(node):
    return {problem["code"]: problem["message"] for problem in node.run("status")["problems"]}


@pytest.mark.parametrize("moving", ["b", "ab"], ids=["one", "both"])
def test_after_a_change_of_address_queued_mail_flows_with_no_restart(pair, lab, moving):
    a, b = pair
    processes = [node.status()["pid"] for node in pair]
    b.host.take_down()
    mail.send(a, b, "while you were out")

    # When both move, nothing that either remembers is of any use.
    network = lab.lan() if moving == "ab" else a.host.lan
    for node in pair:
        if node.name in moving:
            node.host.move_to(network)

    assert mail.received(b) == ["while you were out"]
    mail.assert_mail_flows(a, b)
    assert [node.status()["pid"] for node in pair] == processes


def test_a_link_that_goes_down_and_returns_is_one_absence(pair):
    a, b = pair
    seen = []

    def b_is_online():
        seen.append(a.status()["peers_online"] == 1)
        return seen[-1]

    assert b_is_online()
    b.host.take_down()
    eventually(lambda: not b_is_online(), every_s=0.01)
    mail.send(a, b, "queued")
    b.host.bring_up()
    eventually(b_is_online, every_s=0.01)
    assert mail.received(b) == ["queued"]
    mail.assert_mail_flows(a, b)
    b_is_online()
    assert [online for online, _ in groupby(seen)] == [True, False, True]


def test_without_multicast_the_node_says_so_and_works_by_address(lan, nodes):
    a, b = lan.node(nodes, "a"), lan.node(nodes, "b")
    a.host.block_multicast()
    a.run("init", "team", "--yes")
    problem = eventually(lambda: problems(a).get("mdns_unavailable"))
    assert "Operation not permitted" in problem
    assert "mesh peer address" in problem

    b.run("join", a.run("invite")["code"], "--address", a.host.ip, "--yes")
    mail.introduce(a, b)
    mail.assert_mail_flows(a, b)
    assert problems(b) == {}


def test_a_device_that_can_only_dial_out_is_a_full_member(lab, lan, nodes):
    a, b = lan.node(nodes, "a"), lab.lan().node(nodes, "b")
    b.host.block_multicast()
    b.host.refuse_callers()
    a.run("init", "team", "--yes")
    b.run("join", a.run("invite")["code"], "--address", a.host.ip, "--yes")
    mail.introduce(a, b)

    # Only b can bring the link back.
    a.kill()
    a.up()
    all_online(a, b)
    mail.assert_mail_flows(a, b)
    assert a.run("peer", "ping", "b")["online"]
    assert b.run("peer", "ping", "a")["online"]


def test_two_devices_with_no_path_between_them_talk_through_a_third(lab, lan, nodes):
    a, b, c = (lan.node(nodes, name) for name in "abc")
    lab.partition([b.host], [c.host])
    found_mesh(a, b, c)
    mail.introduce(a, b, c)
    mail.assert_mail_flows(b, c)

    ping = b.run("peer", "ping", "c")
    assert (ping["online"], ping["via"]) == (True, "a")
    tried = {attempt["address"]: attempt["error"] for attempt in ping["attempts"]}
    assert tried.keys() == {f"{c.host.ip}:9101", f"[{c.host.ip6}]:9101"}
    assert tried[f"{c.host.ip}:9101"].startswith("no answer")
