import subprocess

import pytest

from mcp_node.agents.project import detect, repository_of
from mesh.errors import MeshError
from tests.support.nodes import eventually


def test_agents_keep_names_and_mail_on_joining_and_stay_local_until_shared(nodes):
    (a,) = nodes.mesh("a")
    a.agent("alice")
    b = nodes.start("b")
    bob = b.agent("bob")
    assert bob.registered["visible_to"] == "this device only"
    b.call("send_message", who="carol", to_agent_name="bob", body="from before")
    b.run("join", a.run("invite")["code"], "--address", a.address, "--yes")

    b.agent("newcomer", team="new")
    a.sees("newcomer:b")
    assert set(a.addresses()) == {"alice:a", "newcomer:b"}
    assert bob.call("get_inbox")["messages"][0]["body"] == "from before"
    eventually(lambda: any(t["name"] == "new" for t in b.run("teams")["teams"]))
    assert "alice:a" not in b.addresses()

    def sending_is_refused():
        with pytest.raises(MeshError) as raised:
            bob.call("send_message", to_agent_name="alice:a", body="leak")
        return raised.value.code == "not_allowed" and "mesh team share shop" in raised.value.message

    eventually(sending_is_refused)
    b.run("team", "share", "SHOP")
    a.sees("bob:b", "carol:b")
    b.run("team", "local", "shop")
    eventually(lambda: "bob:b" not in a.addresses())


def test_reading_or_sending_mail_in_a_private_folder_tells_the_mesh_nothing_of_it(nodes):
    a, b = nodes.mesh("a", "b")
    diary = a.user_home / "diary"
    subprocess.run(["git", "init", "--quiet", diary], check=True)
    a.run("inbox", cwd=diary)
    bob = b.agent("bob")
    a.sees("bob:b")
    a.run("send", "bob:b", "hello", cwd=diary)
    (message,) = bob.call("get_inbox", wait_s=40)["messages"]
    assert (message["from_address"], message["from_team"]) == ("pat:a", "shop")
    assert "diary" not in str(b.run("agents")) + str(a.run("teams"))


def test_agents_keep_names_and_mail_on_leaving(nodes):
    a, b = nodes.mesh("a", "b")
    alice, bob = a.agent("alice"), b.agent("bob")
    a.sees("bob:b")
    alice.call("send_message", to_agent_name="bob:b", body="before you go")
    bob.call("get_inbox", since_event_id=0, wait_s=40)
    old_key = b.status()["key"]
    b.run("leave", "--yes")
    eventually(lambda: b.run("up")["key"] != old_key)
    assert bob.call("get_inbox")["messages"][0]["body"] == "before you go"
    assert set(b.addresses()) == {"bob:b"}


@pytest.mark.parametrize(
    "url",
    [
        "https://github.com/Acme/Shop.git",
        "https://pat:secret@github.com/acme/shop/",
        "git@github.com:acme/shop.git",
        "ssh://git@github.com:22/acme/shop",
    ],
)
def test_every_spelling_of_a_remote_is_one_repository(url):
    assert repository_of(url) == "github.com/acme/shop"


async def test_the_default_team_is_the_repository_or_else_the_folder(tmp_path):
    folder = tmp_path / "My Clone"
    (folder / "src").mkdir(parents=True)
    assert (await detect(folder)).team == "my-clone"

    def git(*words):
        subprocess.run(["git", "-C", folder, *words], check=True, capture_output=True)

    git("init", "--initial-branch", "trunk")
    assert (await detect(folder / "src")).team == "my-clone"
    git("remote", "add", "origin", "git@example.org:acme/Shop.git")
    project = await detect(folder / "src")
    assert (project.team, project.branch, project.worktree) == ("shop", "trunk", folder.resolve())
