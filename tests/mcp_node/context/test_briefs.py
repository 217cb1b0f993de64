"""Briefs are replaced in place, reach the team, and say how far behind they are."""

import json
import sqlite3
from contextlib import closing

import pytest

from mcp_node.context import briefs
from mcp_node.limits import MAX_RESULT_CHARACTERS
from mesh.errors import MeshError
from tests.support.nodes import eventually


def seen(node, who="watcher"):
    return [(b["address"], b["brief"]) for b in node.call("sync_brief", who=who)["briefs"]]


def test_a_brief_reaches_the_team_masked_and_is_replaced_in_place(pair, converse):
    a, b = pair
    alice = converse(a, "alice", "hello")
    converse(a, "ops", team="infra").call("sync_brief", brief="another team")
    alice.call("sync_brief", brief="first")
    eventually(lambda: seen(b) == [("alice:a", "first")])

    [own] = alice.call("sync_brief", brief="Deployed with DB_PASSWORD=tulipwood9")["briefs"]
    assert (own["yours"], own["agent"], own["behind_bytes"]) == (True, "codex", 0)
    eventually(lambda: seen(b) == [("alice:a", "Deployed with DB_PASSWORD=[secret]")])
    stored = b"".join(path.read_bytes() for path in b.home.glob("mesh.db*"))
    assert b"DB_PASSWORD" in stored
    assert b"tulipwood9" not in stored
    assert alice.id.encode() not in stored

    [digest] = converse(b, "bob").registered["briefs"]
    assert (digest["address"], digest["summary"]) == seen(b)[0]
    teams = {team["name"]: team for team in b.call("list_teams")["teams"]}
    assert teams["shop"] | {"last_activity": None} == {
        "name": "shop",
        "hosts": ["cli", "codex"],
        "sessions": 3,
        "online": 2,
        "briefs": 1,
        "last_activity": None,
    }

    size = alice.path.stat().st_size
    grown = alice.say("more", "work").path.stat().st_size - size
    assert alice.call("sync_brief")["briefs"][0]["behind_bytes"] == grown
    eventually(lambda: b.call("sync_brief", who="bob")["briefs"][0]["behind_bytes"] == grown)

    a.run("team", "local", "shop")
    eventually(lambda: seen(b) == [])
    assert len(seen(a)) == 1
    a.run("team", "share", "shop")
    eventually(lambda: b.call("sync_brief", who="bob")["briefs"][0:1] and len(seen(b)) == 1)

    b.call("sync_brief", who="bob", brief="mine stays")
    assert a.run("team", "delete", "shop", "--yes") == {"team": "shop", "briefs": 1, "shares": 0}
    eventually(lambda: seen(a) == seen(b) == [("bob:b", "mine stays")])
    assert "shop" in a.refused("team", "delete", "shpo", "--yes")["message"]


def test_each_conversation_has_its_own_brief_and_long_ones_page(alone, converse):
    for number in "123":
        talk = converse(alone)
        talk.call("register_agent", name="backend", takeover=True)
        talk.call("sync_brief", brief=number * briefs.MAX_BRIEF_BYTES)
    for too_much in ("é" * (briefs.MAX_BRIEF_BYTES // 2 + 1), "\x01" * 10_000):
        with pytest.raises(MeshError, match="earlier brief is unchanged"):
            talk.call("sync_brief", brief=too_much)

    firsts, offset = [], 0
    while offset is not None:
        page = talk.call("sync_brief", offset=offset)
        assert len(json.dumps(page)) < MAX_RESULT_CHARACTERS
        firsts += [brief["brief"][0] for brief in page["briefs"]]
        offset = page["next_offset"]
    assert firsts == ["2", "1", "3"]
    talk.call("sync_brief", brief="")
    assert len(alone.call("list_briefs")["briefs"]) == 2


def test_a_brief_outlives_a_restart_but_not_fourteen_days(alone):
    for name in ("old", "young"):
        alone.call("sync_brief", who=name, brief=name)
    alone.down()
    with closing(sqlite3.connect(alone.home / "mesh.db")) as database, database:
        for rowid, days in ((1, 14.1), (2, 13.9)):
            query = "UPDATE briefs SET written_at = written_at - ? WHERE rowid = ?"
            database.execute(query, (days * 86_400, rowid))
    assert seen(alone.up()) == [("young:a", "young")]


def test_a_hook_reminds_once_when_a_brief_is_far_behind(alone, converse):
    talk = converse(alone, "backend", "hello")
    event = {"hook_event_name": "UserPromptSubmit", "session_id": talk.id, "cwd": talk.cwd}

    def reminded(turn):
        stdin = json.dumps(event | {"prompt": f"go on {turn}", "turn_id": turn})
        return "sync_brief" in alone.shell("hook", "codex", stdin=stdin).stdout

    for round_ in "ab":
        talk.call("sync_brief", brief="so far")
        assert not reminded(f"{round_}1")
        talk.say("x" * briefs.FAR_BEHIND_BYTES)
        talk.call("sync_brief")
        assert [reminded(f"{round_}2"), reminded(f"{round_}3")] == [True, False]
