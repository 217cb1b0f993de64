"""The facade on real links, files and an event loop."""

import asyncio
import shutil

import pytest

from mesh import limits
from mesh.delivery.inbox import Incoming
from mesh.errors import MeshError
from tests.support.devices import until

DAY = limits.DAY_S


def values(device, prefix=""):
    return {(each.author, each.slot): each.value for each in device.published(prefix)}


def files_of(device):
    return b"".join(path.read_bytes() for path in device.home.rglob("*") if path.is_file())


async def test_what_is_published_in_no_mesh_reaches_the_mesh_that_is_joined_later(devices):
    (a,), b = await devices.mesh("a"), await devices.start("b")
    b.publish("agent/bob", b"here")
    assert (b.mesh, b.peer_port, [member.name for member in b.members()]) == (None, None, ["b"])

    await devices.join(b, a)

    await until(lambda: values(a) == {(b.id, "agent/bob"): b"here"})


async def test_the_largest_message_arrives_and_a_larger_one_is_refused(devices):
    a, b = await devices.mesh("a", "b")
    largest = bytes(limits.MAX_PAYLOAD_BYTES)

    sent = a.send(b.id, "mail", largest, ttl_s=DAY, lane="é" * limits.MAX_LABEL_LENGTH)
    with pytest.raises(MeshError, match="at most") as refusal:
        a.send(b.id, "mail", largest + b"!", ttl_s=DAY)

    await until(lambda: a.fates == {sent: "delivered"})
    assert refusal.value.code == "too_large"
    assert b.inbox == [Incoming(sent, a.id, largest, False)]


async def test_mail_is_carried_unread_while_sender_and_recipient_are_never_on_together(devices):
    a, b, c = await devices.mesh("a", "b", "c")
    await a.ping(c.id)
    await devices.stop(c)
    sent = a.send(c.id, "mail", b"the password is swordfish", ttl_s=DAY)
    await devices.stop(a)

    c = await devices.start("c")

    await until(lambda: c.inbox)
    assert c.inbox == [Incoming(sent, a.id, b"the password is swordfish", False)]
    assert b"swordfish" not in files_of(b)
    await until(lambda: b.store.one("SELECT 1 FROM receipted"))
    await devices.stop(c)
    a = await devices.start("a")
    await until(lambda: a.fates.get(sent) == "delivered")


async def test_a_call_brings_back_the_answer_or_the_handlers_error(devices):
    a, b = await devices.mesh("a", "b")

    async def answer(caller, payload):
        if payload == b"bad":
            raise MeshError("conflict", "It is taken.", holders=["bob:b"])
        if payload == b"slow":
            await asyncio.Event().wait()
        return caller.name.encode() + payload if payload != b"bug" else {}["secret"]

    b.on_call("ask", answer)

    async def failure(topic, payload, timeout_s=60):
        with pytest.raises(MeshError) as raised:
            await a.call(b.id, topic, payload, timeout_s=timeout_s)
        return raised.value.as_json()

    assert await a.call(b.id, "ask", b"!", timeout_s=60) == b"a!"
    assert await failure("ask", b"bad") == {
        "error": "conflict",
        "message": "It is taken.",
        "holders": ["bob:b"],
    }
    assert "secret" not in str(await failure("ask", b"bug"))
    assert (await failure("unknown", b""))["error"] == "invalid_request"
    assert "did not answer" in (await failure("ask", b"slow", timeout_s=0.01))["message"]
    await devices.stop(b)
    await until(lambda: not a.online(b.id))
    assert "b is offline" in (await failure("ask", b"!"))["message"]


@pytest.mark.parametrize("fate", ["deleted", "overwritten", "rotten"])
async def test_a_lost_database_is_refilled_from_peers(devices, fate):
    a, b = await devices.mesh("a", "b")
    forgetful = []
    a.forgot.connect(forgetful.append)
    a.publish("task/1", b"by a")
    b.publish("task/2", b"by b")
    sent = a.send(b.id, "mail", b"hello", ttl_s=DAY)
    await until(lambda: a.fates.get(sent) == "delivered" and len(values(a)) == 2)
    if fate == "rotten":
        b.store.execute("UPDATE records SET wire = zeroblob(100)")
    await devices.stop(b)
    if fate == "deleted":
        (b.home / "mesh.db").unlink()
    elif fate == "overwritten":
        (b.home / "mesh.db").write_bytes(b"noise" * 1000)

    b = await devices.start("b")

    await until(lambda: values(b) == values(a) and forgetful)
    assert set(forgetful) == {b.id}
    assert [code for code, _ in b.problems()] == ["database_set_aside"] * (fate != "deleted")


async def test_both_copies_of_a_cloned_home_say_so(devices):
    _, b = await devices.mesh("a", "b")
    await devices.stop(b)
    shutil.copytree(b.home, b.home.with_name("copy"))

    copies = [await devices.start("b"), await devices.start("copy")]

    await until(lambda: all([p[0] for p in c.problems()] == ["cloned_identity"] for c in copies))
