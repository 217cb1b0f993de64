"""Edits to leased files, as the hosts report them through `mesh hook`."""

import json

import pytest

from tests.mcp_node.work.support import Worker, clone, git, repository
from tests.support.hosts import MAIN_HOSTS, Desk
from tests.support.model import Call, Write, parsed
from tests.support.nodes import eventually

MAY_EDIT = {
    "claude-code": ["--permission-mode", "acceptEdits"],
    "codex": ["--sandbox", "danger-full-access"],
    "opencode": [],
}


def leased_elsewhere(laptops, team, folder, origin, *resources):
    a, b = laptops
    ann = Worker(a, "ann", team, cwd=repository(folder, origin))
    ann.reserve(*resources)
    eventually(lambda: team in {lease["team"] for lease in b.call("list_leases")["leases"]})
    return ann


@pytest.mark.hosts
@pytest.mark.parametrize("host", MAIN_HOSTS)
def test_a_real_host_cannot_edit_a_file_that_is_leased_on_another_device(
    laptops, team, tmp_path, host
):
    origin = f"https://example.com/acme/{team}"
    leased_elsewhere(laptops, team, tmp_path / "shop", origin, "path:*.py")
    with Desk.of(laptops[1]) as desk:
        git(desk.project, "remote", "add", "origin", origin)
        theirs, mine = desk.project / "orders.py", desk.project / "orders.md"
        script = desk.install(host).model.on(
            "get to work",
            Call("register_agent", name="bob"),
            Call("reserve_resources", resources=["path:orders.md"]),
            Write(theirs),
            Write(mine),
        )
        desk.ask(host, "Please get to work.", *MAY_EDIT[host])
        _, lease, stopped, _ = script.wait()
        assert parsed(lease)["strength"] == "firm"
        assert "orders.py is leased by ann:a until" in stopped
        assert (theirs.exists(), mine.exists()) == (False, True)


def test_an_unregistered_conversation_is_stopped_in_that_repository_only(laptops, team, tmp_path):
    origin = f"https://example.com/acme/{team}"
    ann = leased_elsewhere(laptops, team, tmp_path / "ann", origin, "path:src/**")
    ann.reserve("path:docs/**", shared=True)
    shop = clone(tmp_path / "ann", tmp_path / "bob", origin)
    (shop / "shortcut").symlink_to("src")
    repository(shop / "src/vendored", "https://example.com/others/library")
    blog = repository(tmp_path / "blog", "https://example.com/acme/blog")

    def hook(node, file):
        event = {"hook_event_name": "PreToolUse", "session_id": "unknown", "cwd": str(shop)}
        event |= {"tool_name": "Write", "tool_input": {"file_path": str(file)}}
        return node.shell("hook", "claude-code", stdin=json.dumps(event)).stdout

    a, b = laptops
    for file in ("src/new/[id].py", "shortcut/app.py", "docs/../SRC/app.py", "src/vendored/a.c"):
        assert "is leased by ann:a" in hook(b, shop / file), file
    assert hook(b, shop / "docs/a.md") == hook(b, blog / "src/app.py") == ""
    assert hook(a, tmp_path / "ann/src/app.py") == "", "that may be the holder itself"
    ann.release_resources()
    eventually(lambda: hook(b, shop / "src/app.py") == "")
