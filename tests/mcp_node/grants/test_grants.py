"""Grants change only through the command line, belong to a key, and are not restored."""

from concurrent.futures import ThreadPoolExecutor

from tests.support.nodes import eventually


def held(node):
    grants = node.call("list_grants")["grants"]
    return [(g["device"], g["right"], g["team"] or g["folder"], g["write"]) for g in grants]


def test_allowing_narrowing_and_denying(nodes):
    a, _ = nodes.mesh("a", "b")
    project = str(a.project)
    (a.user_home / "link").symlink_to(a.project)
    assert "No agent here has used" in a.run("allow", "B", "read", "--team", "shop")["note"]
    a.run("allow", "b", "read", "--team", "Shop")
    a.run("allow", "b", "read", "--team", "infra")
    a.run("allow", "b", "run", "--in", "../link", "--write")
    assert held(a)[-1] == ("b", "run", project, True)
    a.run("allow", "b", "run", "--in", ".")
    everything = [
        ("b", "read", "Shop", False),
        ("b", "read", "infra", False),
        ("b", "run", project, False),
    ]
    assert held(a) == everything
    assert f"run agents in {project}, read-only" in a.shell("grants").stdout

    for words, complaint in (
        (["allow", "bb", "read", "--team", "shop"], "Did you mean b?"),
        (["allow", "a", "read", "--team", "shop"], "is this device"),
        (["allow", "b", "read"], "--team"),
        (["allow", "b", "read", "--team", "shop", "--write"], "neither --in nor --write"),
        (["allow", "b", "run"], "--in"),
        (["allow", "b", "run", "--in", "missing"], "not a folder"),
        (["allow", "b", "run", "--in", "~"], "keys"),
        (["deny", "b", "--team", "shpo"], "nothing changed"),
        (["call", "allow_device", '{"device": "b", "right": "read", "team": "x"}'], "no tool"),
    ):
        assert complaint in a.refused(*words)["message"]
    a.down()
    assert held(a.up()) == everything

    a.run("deny", "b", "--team", "SHOP")
    assert held(a) == everything[1:]
    a.run("deny", "b", "run")
    assert held(a) == everything[1:2]
    assert "may no longer read" in a.shell("deny", "b").stdout
    assert held(a) == []


def test_a_new_key_a_revocation_and_a_restore_each_end_grants(nodes):
    a, b, _ = nodes.mesh("a", "b", "c")
    for name in "bc":
        a.run("allow", name, "read", "--team", "shop")

    a.run("key", "revoke", "c", "--yes")
    assert [grant[0] for grant in held(a)] == ["b"]

    with ThreadPoolExecutor() as pool:
        replacing = pool.submit(b.run, "key", "replace", "--yes")
        [knock] = eventually(lambda: a.run("approve")["pending"])
        a.run("approve", knock["key"], "--yes")
        replacing.result()
    assert held(a) == []

    a.run("allow", "b", "read", "--team", "shop")
    backup = a.user_home / "backup"
    a.run("backup", backup, stdin="a long passphrase")
    a.down()
    a.run("restore", backup, "--yes", stdin="a long passphrase")
    assert held(a.up()) == []
