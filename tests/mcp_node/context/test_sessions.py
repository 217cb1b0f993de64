"""Listing, searching and reading through real nodes, on one device and across two."""

import json
import os
import shlex
import subprocess
import time

import psutil
import pytest

from mcp_node.hosts.transcripts.lines import zstd
from mcp_node.limits import MAX_RESULT_CHARACTERS
from mesh.errors import MeshError
from tests.support.nodes import eventually
from tests.support.transcripts import ClaudeCode, Codex, text_block

TOKEN = "ghp_" + "Zq3xT9bLm2Vc8RkW5nHy7DpG4sJf6AuE1oXi"


def refusal(call, tool, /, **arguments):
    with pytest.raises(MeshError) as caught:
        call(tool, **arguments)
    return caught.value.as_json()


def ids(listing):
    return [session["session_id"] for session in listing["sessions"]]


def searched(call, query, **arguments):
    def complete():
        result = call("search_sessions", query=query, **arguments)
        return result["complete"] and result

    return eventually(complete)["hits"]


def children(node):
    return psutil.Process(node.status()["pid"]).children()


def test_liveness_filters_and_pages(alone, converse):
    idle = ClaudeCode(alone.user_home).say("last year")
    open_elsewhere = ClaudeCode(alone.user_home).say("open, never registered")
    crashed = ClaudeCode(alone.user_home).say("crashed")
    registered = converse(alone, "backend", "registered")
    for age, talk in enumerate([registered, crashed, open_elsewhere, idle], start=1):
        os.utime(talk.path, (time.time() - 3600 * age,) * 2)
    recent = Codex(alone.user_home).say("just now")
    (ended := subprocess.Popen(["true"])).wait()
    (folder := alone.user_home / ".claude/sessions").mkdir()
    for talk, pid in ((open_elsewhere, os.getpid()), (crashed, ended.pid)):
        (folder / f"{pid}.json").write_text(json.dumps({"sessionId": talk.id, "pid": pid}))

    listed = alone.call("list_sessions")["sessions"]
    assert [(s["title"], s["liveness"], s.get("name")) for s in listed] == [
        ("just now", "recent", None),
        ("registered", "attached", "backend"),
        ("crashed", "idle", None),
        ("open, never registered", "attached", None),
        ("last year", "idle", None),
    ]
    active = alone.call("list_sessions", active_only=True)
    assert ids(active) == [recent.id, registered.id, open_elsewhere.id]
    page = alone.call("list_sessions", agent="Claude", limit=1, offset=1)
    assert (ids(page), page["has_more"]) == ([open_elsewhere.id], True)

    assert "codex, opencode" in refusal(alone.call, "list_sessions", agent="vim")["message"]
    assert refusal(alone.call, "list_sessions", device="aa")["suggestions"] == ["a"]
    assert refusal(alone.call, "read_session")["error"] == "invalid_request"
    assert refusal(alone.call, "read_session", session_id="../x")["error"] == "unknown_session"
    bad_cursor = refusal(alone.call, "read_session", session_id=idle.id, before="top")
    assert "`before`" in bad_cursor["message"]


def test_a_person_lists_searches_and_reads_and_no_control_code_reaches_the_terminal(alone):
    talk = ClaudeCode(alone.user_home).say("the \x1b[2J deadlock", "fixed")
    searched(alone.call, "deadlock")
    for words in (["sessions"], ["search", "deadlock"], ["read", talk.id]):
        shown = alone.shell(*words).stdout
        assert "the \\x1b[2J deadlock" in shown


def test_reading_has_a_process_of_its_own_that_starts_when_needed_and_ends_with_the_node(alone):
    talk = ClaudeCode(alone.user_home).say("hello")
    assert children(alone) == []
    assert ids(alone.call("list_sessions")) == [talk.id]
    [reader] = children(alone)
    reader.kill()
    eventually(lambda: not children(alone))

    assert ids(alone.call("list_sessions")) == [talk.id]
    [reader] = children(alone)
    alone.kill()
    eventually(lambda: not reader.is_running() or reader.status() == psutil.STATUS_ZOMBIE)


def test_a_large_backlog_is_indexed_in_the_background_and_the_result_says_so(alone):
    talk = ClaudeCode(alone.user_home).say("needle")
    talk.write(*(talk.record("user", f"line {number}") for number in range(25_000)))
    first = alone.call("search_sessions", query="needle")
    assert (first["complete"], first["hits"]) == (False, [])
    assert "still being indexed" in first["problems"][0]
    assert [hit["snippet"] for hit in searched(alone.call, "needle")] == ["needle"]
    eventually(lambda: len(children(alone)) == 1)


def test_another_device_needs_both_the_grant_and_the_share(pair, converse):
    a, b = pair
    alice = converse(a, "alice", "hello")
    bob = converse(b, "bob", "Why is checkout flaky?", f"A race. I used {TOKEN} to see.")
    private = converse(b, "eve", "checkout is private")
    elsewhere = converse(b, "ops", "checkout in another team", team="infra")
    elsewhere.call("share_session", shared=True)
    (b.project / "AGENTS.md").write_text(f"Deploy with {TOKEN}.")
    a.sees("bob:b", "eve:b")

    def learns_nothing(code):
        real, invented = (
            refusal(alice.call, "read_session", session_id=name, device="b")
            for name in (bob.id, "no-such-session")
        )
        assert real == invented
        assert real["error"] == code
        assert refusal(alice.call, "read_session", address="bob:b")["error"] == code
        handoff = {"session_id": bob.id, "device": "b", "to_agent": "alice"}
        assert refusal(alice.call, "handoff_session", **handoff) == real
        assert ids(alice.call("list_sessions")) == [alice.id]
        assert searched(alice.call, "checkout") == []

    # Shared, and not granted.
    assert bob.call("share_session", shared=True)["visible_to"] == ["b"]
    learns_nothing("not_allowed")
    refused = refusal(alice.call, "list_sessions", device="b")
    assert refused == refusal(alice.call, "search_sessions", query="checkout", device="b")
    assert refused["command"] == "mesh allow a read --team shop"
    b.run(*shlex.split(refused["command"])[1:])

    # Granted, and not shared.
    bob.call("share_session", shared=False)
    learns_nothing("unknown_session")
    assert alice.call("list_sessions", device="b")["sessions"] == []
    command = refusal(alice.call, "read_session", address="bob:b")["command"]
    assert b.run(*shlex.split(command)[1:])["visible_to"] == ["b", "a"]

    # Both.
    [listed] = alice.call("list_sessions", device="b")["sessions"]
    assert (listed["session_id"], listed["device"], listed["liveness"]) == (bob.id, "b", "attached")
    eventually(lambda: set(ids(alice.call("list_sessions"))) == {alice.id, bob.id})
    assert [(h["session_id"], h["device"]) for h in searched(alice.call, "checkout")] == [
        (bob.id, "b")
    ]
    assert searched(alice.call, TOKEN) == []
    for way in ({"address": "bob:b"}, {"session_id": bob.id}, {"address": "bob", "device": "b"}):
        page = alice.call("read_session", **way)
        assert page["messages"][-1] == {
            "role": "assistant",
            "text": "A race. I used [secret] to see.",
        }
    rules = alice.call("read_session", address="bob:b", part="instructions")
    assert rules["files"] == [{"path": "AGENTS.md", "text": "Deploy with [secret]."}]
    for other in (private, elsewhere):
        refused = refusal(alice.call, "read_session", session_id=other.id, device="b")
        assert refused["error"] == "unknown_session"

    log = [(e["actor"], e["action"], e["text"]) for e in b.call("read_log")["entries"]]
    assert log.count(("a", "read", f"the tail of bob's {bob.id}")) == 3
    assert {action for _, action, _ in log} >= {"list", "search", "read"}


def test_each_way_of_ending_consent_takes_effect_at_once(pair, converse):
    a, b = pair
    alice, bob = converse(a, "alice", "hello"), converse(b, "bob", "work")

    def take_the_name_and_give_it_back():
        converse(b).call("register_agent", name="bob", team="shop", takeover=True)
        bob.call("register_agent", name="bob", team="shop", takeover=True)

    def unregister_and_return():
        bob.call("unregister_self")
        bob.call("register_agent", name="bob", team="shop")

    def keep_local_and_share_again():
        b.run("team", "local", "shop")
        b.run("team", "share", "shop")

    for end in (
        lambda: bob.call("share_session", shared=False),
        lambda: b.run("deny", "a"),
        lambda: b.run("team", "delete", "shop", "--yes"),
        unregister_and_return,
        take_the_name_and_give_it_back,
        keep_local_and_share_again,
    ):
        b.run("allow", "a", "read", "--team", "shop")
        bob.call("share_session", shared=True)
        assert alice.call("read_session", session_id=bob.id, device="b")["messages"] == bob.said
        end()
        refused = refusal(alice.call, "read_session", session_id=bob.id, device="b")
        assert refused["error"] in ("not_allowed", "unknown_session")
    assert bob.path.exists()

    a.run("allow", "b", "read", "--team", "shop")
    alice.call("share_session", shared=True)
    assert bob.call("read_session", session_id=alice.id, device="a")["messages"] == alice.said
    a.run("key", "revoke", "b", "--yes")
    refusal(bob.call, "read_session", session_id=alice.id, device="a")


def test_clearing_a_conversation_ends_its_share(alone):
    old = ClaudeCode(alone.user_home, alone.project).say("before")
    client = alone.stdio(program="claude-code")

    def turn_to(session_id, source):
        event = {"hook_event_name": "SessionStart", "session_id": session_id, "source": source}
        alone.shell("hook", "claude-code", stdin=json.dumps(event))

    turn_to(old.id, "startup")
    client.call("register_agent", name="backend")
    assert "stored nothing" not in client.call("share_session", shared=True)["note"]
    assert alone.call("list_sessions")["sessions"][0]["name"] == "backend"
    turn_to("fresh", "clear")
    turn_to(old.id, "clear")
    assert alone.call("list_sessions")["sessions"][0]["name"] == "backend"
    assert alone.run("team", "delete", "shop", "--yes")["shares"] == 0


def test_awkward_transcripts_are_read_from_another_node(pair, converse):
    a, b = pair
    b.run("allow", "a", "read", "--team", "shop")
    pictured, packed, both = talks = [converse(b, name, name, "ok") for name in ("x", "y", "z")]
    for talk in talks:
        talk.call("share_session", shared=True)
        talk.client.close()
    image = {"type": "image", "image_url": "data:image/png;base64," + "A" * 20_000_000}
    pictured.write(pictured.item("UserMessage", text_block("look"), image))
    pictured.say("after", "long " * 30_000)
    for talk in (packed, both):
        talk.path.with_suffix(".jsonl.zst").write_bytes(zstd.compress(talk.path.read_bytes()))
    packed.path.unlink()
    both.say("only in the plain file")

    assert sorted(ids(a.call("list_sessions", device="b"))) == sorted(talk.id for talk in talks)
    for talk in (packed, both):
        assert a.call("read_session", session_id=talk.id, device="b")["messages"] == talk.said
    text, before = "", None
    while before or not text:
        page = a.call("read_session", session_id=pictured.id, device="b", before=before)
        assert len(json.dumps(page)) < MAX_RESULT_CHARACTERS
        text, before = "".join(m["text"] for m in page["messages"]) + text, page["before"]
    assert text == "xoklook\n\n[image]after" + "long " * 30_000

    frozen = psutil.Process(b.status()["pid"])
    frozen.suspend()
    try:
        unanswered = a.call("search_sessions", query="ok")
    finally:
        frozen.resume()
    assert (unanswered["complete"], unanswered["problems"][0][:2]) == (False, "b:")

    b.down()
    assert refusal(a.call, "list_sessions", device="b")["error"] == "unreachable"
