"""Files arrive whole, from the sender's project only, under safe names, and after any break."""

import hashlib
import os
import random
import re
import unicodedata
from contextlib import nullcontext
from pathlib import Path

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_node.files import depot
from mcp_node.files.depot import Depot, safe_names
from mcp_node.files.parcels import MAX_FILE_BYTES, Item, Manifest, Piece
from mesh.errors import MeshError
from tests.mcp_node.work.support import git, repository
from tests.support.nodes import eventually

MESSAGE = "0" * 36


def mail(node, who):
    return eventually(lambda: node.call("get_inbox", who=who)["messages"])


def status(node, sent):
    statuses = node.call("get_delivery_status", who="alice", message_id=sent["message_id"])
    return statuses["statuses"][0]["status"]


def contents(message):
    return {Path(path).name: Path(path).read_bytes() for path in message["files"]}


@pytest.fixture
def pair(nodes):
    a, b = nodes.mesh("a", "b")
    b.call("get_inbox", who="bob")
    a.sees("bob:b")
    return a, b


def test_files_reach_an_agent_on_this_device_as_they_were_when_sent(node):
    node.call("get_inbox", who="bob")
    (node.project / "web").mkdir()
    (node.user_home / ".git").mkdir()
    for path, data in {"notes.txt": b"one", "web/Notes.txt": b"two", ".env; rm": b""}.items():
        (node.project / path).write_bytes(data)
    paths = ["notes.txt", "web/Notes.txt", str(node.project / ".env; rm"), "./notes.txt"]
    sent = node.call("send_files", who="alice", to_agent_name="bob", paths=paths, body="Here.")
    (node.project / "notes.txt").write_text("edited")

    [message] = mail(node, "bob")
    assert (message["id"], message["body"]) == (sent["message_id"], "Here.")
    assert contents(message) == {"notes.txt": b"one", "2-Notes.txt": b"two", "_.env__rm": b""}
    assert all(Path(path).is_relative_to(node.home) for path in message["files"])
    assert list((node.home / "outbox").iterdir()) == []


def test_only_the_projects_own_files_of_a_fit_size_are_sent(node):
    node.call("get_inbox", who="bob")
    (node.user_home / "private").write_text("private")
    (node.project / "good").write_text("good")
    (node.project / "link").symlink_to("../private")
    (node.project / "folder").mkdir()
    os.mkfifo(node.project / "pipe")
    with (node.project / "huge").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)

    for path, code in {
        "../private": "not_allowed",
        "~/private": "not_allowed",
        "link": "not_allowed",
        str(node.home / "token"): "not_allowed",
        "missing": "invalid_request",
        "folder": "invalid_request",
        "pipe": "invalid_request",
        "huge": "too_large",
    }.items():
        with pytest.raises(MeshError, match="Nothing was sent") as caught:
            node.call("send_files", who="alice", to_agent_name="bob", paths=["good", path])
        assert caught.value.code == code
    with pytest.raises(MeshError, match="no project"):
        node.call("send_files", who="x", cwd=node.user_home, to_agent_name="bob", paths=["private"])
    assert node.call("get_inbox", who="bob")["messages"] == []
    assert list((node.home / "outbox").iterdir()) == []


def test_the_largest_file_crosses_after_both_ends_restart_and_mail_does_not_wait(pair):
    a, b = pair
    data = random.Random(1).randbytes(MAX_FILE_BYTES)
    (a.project / "model.bin").write_bytes(data)
    b.down()
    sent = a.call("send_files", who="alice", to_agent_name="bob:b", paths=["model.bin"])
    a.call("send_message", who="alice", to_agent_name="bob:b", body="sent second")
    assert sent["status"] == "queued"
    a.kill()

    b.up()
    a.up()
    messages = []
    eventually(lambda: messages.extend(mail(b, "bob")) or len(messages) == 2)
    assert [message["body"] for message in messages] == ["sent second", ""]
    assert contents(messages[1]) == {"model.bin": data}
    eventually(lambda: status(a, sent) == "read" and not list((a.home / "outbox").iterdir()))


def test_a_transfer_goes_on_from_where_the_recipient_was_killed(pair):
    a, b = pair
    data = random.Random(2).randbytes(MAX_FILE_BYTES)
    for name in "wxyz":
        (a.project / name).write_bytes(data)
    recipient = psutil.Process(b.status()["pid"])
    a.call("send_files", who="alice", to_agent_name="bob:b", paths=list("wxyz"))

    def begun():
        return [part for part in b.home.glob("files/*/*.part") if part.stat().st_size]

    [partial] = eventually(begun, every_s=0.002)
    recipient.kill()
    eventually(lambda: not recipient.is_running() or recipient.status() == psutil.STATUS_ZOMBIE)
    held = partial.stat().st_size
    # If the sender began again, it would now send these zeros, and fail the checksum for ever.
    with next((a.home / "outbox").iterdir()).open("r+b") as copy:
        copy.write(bytes(held))

    [message] = mail(b.up(), "bob")
    assert contents(message) == dict.fromkeys("wxyz", data)


def test_files_that_are_withdrawn_or_refused_never_show(pair):
    a, b = pair
    (a.project / "notes").write_text("notes")
    b.down()
    sent = a.call("send_files", who="alice", to_agent_name="bob:b", paths=["notes"])
    eventually(lambda: a.status()["peers_online"] == 0)
    a.call("withdraw_message", who="alice", message_id=sent["message_id"])
    b.up()
    eventually(lambda: status(a, sent) == "withdrawn" and not list((a.home / "outbox").iterdir()))

    b.down()
    sent = a.call("send_files", who="alice", to_agent_name="bob:b", paths=["notes"])
    a.down()
    b.run("team", "local", "shop")
    [notice] = mail(a.up(), "alice")
    assert f"{sent['message_id']} to bob:b failed: the team is local" in notice["body"]
    assert b.call("get_inbox", who="bob")["messages"] == []


def piece(data, offset, part, message_id=MESSAGE):
    items = [Item(name="file", size=len(data))]
    manifest = Manifest(team="shop", items=items, sha256=hashlib.sha256(data).hexdigest())
    return Piece(message_id=message_id, manifest=manifest, offset=offset, data=part)


def test_the_depot_takes_each_piece_once_and_starts_again_after_damage(tmp_path):
    store = Depot(tmp_path)
    steps = [(0, b""), (0, b"ab"), (0, b"ab"), (3, b"d"), (2, b"X")]
    assert [store.receive("a", piece(b"abcd", *step)) for step in steps] == [0, 2, 2, 2, 3]
    with pytest.raises(MeshError, match="did not arrive as they were sent"):
        store.receive("a", piece(b"abcd", 3, b"d"))
    assert store.files("a", MESSAGE) == []
    steps = [(0, b""), (0, b"abcd and more"), (0, b"")]
    assert [store.receive("a", piece(b"abcd", *step)) for step in steps] == [0, None, None]
    assert [Path(path).read_bytes() for path in store.files("a", MESSAGE)] == [b"abcd"]
    assert store.files("another device", MESSAGE) == []


def test_a_device_has_a_quota_that_unfinished_transfers_count_against(tmp_path, monkeypatch):
    monkeypatch.setattr(depot, "QUOTA_BYTES", 15_000)
    store, data = Depot(tmp_path), bytes(10_000)
    store.receive("a", piece(data, 0, b""))
    with pytest.raises(MeshError, match="too many files"):
        store.receive("a", piece(data, 0, b"", "1" * 36))
    assert store.receive("b", piece(data, 0, data)) is None

    for path in tmp_path.glob("files/*/*"):
        os.utime(path, (0, 0))
    store.prune()
    assert list(tmp_path.glob("files/*/*")) == []


NAMES = st.sampled_from(["..", "../x", "/etc/x", "-rf", "A", "a", "2-a", "é" * 255, "a\u202eb"])


@given(st.lists(NAMES | st.text(min_size=1, max_size=255), max_size=8))
def test_any_names_become_safe_and_distinct(names):
    safe = list(safe_names([Item(name=name, size=0) for name in names]))
    assert len({name.casefold() for name in safe}) == len(names)
    for name in safe:
        assert len(name.encode()) < 240
        assert re.match(r"\w", name)
        assert all(c in "._-" or unicodedata.category(c)[0] in "LMN" for c in name)


@pytest.mark.parametrize(
    ("folder", "in_git", "is_sent"),
    [
        (".ssh", False, False),
        ("papers", False, False),
        (".vault", True, False),
        ("site", True, True),
    ],
)
def test_a_model_can_name_only_a_visible_checkout_as_its_project(node, folder, in_git, is_sent):
    node.call("get_inbox", who="bob")
    (place := node.user_home / folder).mkdir()
    (place / "config").write_text("private")
    if in_git:
        git(place, "init", "-q")
    alice = node.stdio(cwd=node.user_home)
    team = node.call("list_agents", who="bob")["agents"][0]["team"]
    alice.call("register_agent", name="alice", team=team, project_dir=str(place))
    with nullcontext() if is_sent else pytest.raises(MeshError, match="in no project"):
        alice.call("send_files", to_agent_name="bob", paths=["config"])
    assert len(node.call("get_inbox", who="bob")["messages"]) == is_sent


def test_files_come_from_the_worktree_that_their_sender_has_moved_to(node, tmp_path):
    shop = repository(tmp_path / "shop")
    node.call("get_inbox", who="bob", team="shop")
    alice = node.stdio(cwd=shop)
    alice.call("register_agent", name="alice", team="shop")
    own = Path(node.run("worktree", "alice", cwd=shop)["path"])
    (own / "src/app.py").write_text("mine")
    alice.call("send_files", to_agent_name="bob", paths=["src/app.py"])
    [message] = node.call("get_inbox", who="bob", team="shop")["messages"]
    assert contents(message) == {"app.py": b"mine"}
