"""How devices find each other, and what a listener on the LAN learns meanwhile."""

import json
import re
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from zeroconf import DNSOutgoing, DNSQuestion

from mesh.net.mdns import SERVICE
from tests.network import mail
from tests.support.netns import all_online, found_mesh
from tests.support.nodes import eventually

pytestmark = pytest.mark.netns


def give_tailscale(node, *peers):
    """Puts a program on the node's path that answers as `tailscale status --json` does."""
    listed = {
        f"nodekey:{number}": {"Online": True, "OS": "linux", "TailscaleIPs": [peer.ip, peer.ip6]}
        for number, peer in enumerate(peers)
    }
    status = json.dumps({"BackendState": "Running", "Peer": listed})
    program = node.user_home / "bin" / "tailscale"
    program.parent.mkdir(exist_ok=True)
    program.write_text(f"#!/bin/sh\n[ \"$*\" = 'status --json' ] && echo '{status}'\n")
    program.chmod(0o700)
    node.env["PATH"] = f"{program.parent}:{node.env['PATH']}"


def sockets(host):
    """The local ends of everything that is open, but for loopback."""
    lines = host.run("ss", "--tcp", "--udp", "--all", "--numeric", "--no-header").splitlines()
    ends = (line.split()[4] for line in lines)
    return [end for end in ends if not end.startswith("127.0.0.1:") and "%lo:" not in end]


def watch_eth0(host):
    """Returns a function that counts the packets which programs have sent onto the LAN since."""
    host.run(
        *("nft", "-f", "-"),
        stdin="table inet watch { chain out { type filter hook output priority 0; "
        "oifname eth0 meta l4proto { tcp, udp, igmp } counter; }; }\n",
    )
    return lambda: int(re.findall(r"packets (\d+)", host.run("nft", "list", "ruleset"))[0])


def test_nothing_on_the_wire_gives_away_a_name(lan, nodes):
    person = {"LOGNAME": "wilhelmina"}
    a, b = lan.node(nodes, "quokka", env=person), lan.node(nodes, "narwhal", env=person)
    with lan.capture() as packets:
        found_mesh(a, b)
        mail.introduce(a, b)
        eventually(lambda: b.status()["key"].encode() in packets())
        captured = packets().lower()
    assert b"_teammesh" in captured
    for name in ("quokka", "narwhal", "wilhelmina", f"{socket.gethostname()}\5local"):
        assert name.lower().encode() not in captured


def test_a_device_in_no_mesh_opens_nothing(lan, nodes):
    a = lan.node(nodes, "a").up()
    a.agent("alice")
    assert sockets(a.host) == []
    a.run("init", "team", "--yes")
    eventually(lambda: {"*:9101", "0.0.0.0:5353"} <= set(sockets(a.host)))


def test_listening_on_loopback_lets_nothing_out(lan, nodes):
    host, outside = lan.host(), lan.host()
    a, b = (lan.node(nodes, name, host=host, env={"MESH_LISTEN": "127.0.0.1"}) for name in "ab")
    give_tailscale(a, outside)
    give_tailscale(b, outside)
    let_out = watch_eth0(host)
    found_mesh(a, b)
    eventually(lambda: "0.0.0.0%lo:5353" in host.run("ss", "-uan"))

    query = DNSOutgoing(0, multicast=False)
    query.add_question(DNSQuestion(SERVICE, 12, 1))

    def ask_from_outside():
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as asker:
            asker.sendto(query.packets()[0], (host.ip, 5353))

    outside.inside(ask_from_outside)
    for address in (outside.ip, outside.ip6, "laptop.example.net"):
        a.run("peer", "address", "b", address)
    attempts = a.run("peer", "ping", "b")["attempts"]

    assert sum("confined to 127.0.0.1" in (each["error"] or "") for each in attempts) == 3
    assert sockets(host) == []
    assert let_out() == 0


def test_listening_on_a_vpn_stays_off_the_lan(lan, nodes):
    host, outside = lan.host(), lan.host()
    host.configure(
        "link add vpn0 up type veth peer name vpn1",
        "link set vpn1 up",
        "address add 100.64.0.1/24 dev vpn0",
    )
    a, b = (lan.node(nodes, name, host=host, env={"MESH_LISTEN": "100.64.0.1"}) for name in "ab")
    let_out = watch_eth0(host)
    found_mesh(a, b)
    a.run("peer", "address", "b", outside.ip)
    attempts = a.run("peer", "ping", "b")["attempts"]
    assert [each["address"] for each in attempts if each["error"]] == [f"{outside.ip}:9101"]
    assert let_out() == 0

    host.run("bash", "-c", f"echo > /dev/udp/{outside.ip}/9")
    assert let_out() == 1


def test_a_node_waits_for_the_address_that_it_is_confined_to(lan, nodes):
    b = lan.node(nodes, "b")
    later = f"{lan.network}.200"
    a = lan.node(nodes, "a", env={"MESH_LISTEN": later})
    a.run("init", "team", "--yes")
    assert [problem["code"] for problem in a.status()["problems"]] == ["cannot_listen"]

    a.host.configure(f"address add {later}/24 dev eth0")
    eventually(lambda: a.status()["problems"] == [])
    found = b.run("join", a.run("invite")["code"], "--yes")
    assert found["mesh"]["name"] == "team"
    assert {end.split(":")[0] for end in sockets(a.host) if ":5353" not in end} == {later}


def test_a_knock_and_an_unattended_join_find_the_mesh_by_mdns(lan, nodes):
    a, b = lan.node(nodes, "a"), lan.node(nodes, "b")
    mesh_id = a.run("init", "team", "--yes")["id"]
    c = lan.node(nodes, "c", env={"MESH_INVITE": a.run("invite")["code"]}).up()

    with ThreadPoolExecutor() as pool:
        joining = pool.submit(b.run, "join", "--mesh", mesh_id)
        [knock] = eventually(lambda: a.run("approve")["pending"])
        assert knock["key"] == b.status()["key"]
        a.run("approve", knock["fingerprint"], "--yes")
        assert joining.result()["mesh"]["id"] == mesh_id
    all_online(a, b, c)


def test_one_address_of_any_kind_is_enough_to_link_to_every_member(lab, nodes):
    a = lab.lan().node(nodes, "a")
    b = lab.lan().node(nodes, "b")
    far = lab.lan()
    c = far.node(nodes, "c", host=far.host(names={"a.tail1234.ts.net": a.host.ip}))
    mesh_id = a.run("init", "team", "--yes")["id"]
    for node, address in ((b, f"[{a.host.ip6}]:9101"), (c, "a.tail1234.ts.net")):
        a.run("peer", "add", node.run("key", "show")["key"], "--name", node.name, "--yes")
        node.run("join", "--mesh", mesh_id, "--address", address)
    mail.introduce(a, b, c)

    a.down()
    mail.assert_mail_flows(b, c)


def test_copies_of_one_home_notice_each_other_with_no_third_device(lan, nodes):
    original, copy = lan.node(nodes, "a"), lan.node(nodes, "a")
    original.run("init", "team", "--yes")
    original.down()
    shutil.copytree(original.home, copy.home, ignore=shutil.ignore_patterns("*.sock"))
    for node in (original.up(), copy.up()):
        [problem] = eventually(lambda: node.status()["problems"])  # noqa: B023
        assert problem["code"] == "cloned_identity"


def test_with_tailscale_nobody_types_an_address(lab, nodes):
    tailnet = [lab.lan(f"100.64.{number}") for number in range(4)]
    a, b = tailnet[0].node(nodes, "a"), tailnet[1].node(nodes, "b")
    printer = tailnet[2].host()
    give_tailscale(b, printer, a.host)
    mesh_id = a.run("init", "team", "--yes")["id"]
    a.run("peer", "add", b.run("key", "show")["key"], "--name", "b", "--yes")
    b.run("join", "--mesh", mesh_id)
    all_online(a, b)

    # Later only the tailnet knows where a is, and a cannot find b.
    for node in (a, b):
        node.down()
        node.host.move_to(tailnet[3] if node is a else tailnet[2])
    give_tailscale(b, printer, a.host)
    all_online(a.up(), b.up())
