import random


def find(node, **filters):
    found, before = [], None
    while True:
        page = node.call("find_messages", before=before, limit=7, **filters)
        shown = node.call("show_messages", event_ids=page["event_ids"])["messages"]
        found += [trace["message"]["body"] for trace in shown]
        if (before := page["next_before"]) is None:
            return found


def test_a_search_finds_what_a_plain_reading_finds(node):
    chance = random.Random(9)
    letters = "éÉжЖzZ%_\\*?[]^'\" "

    def text(longest):
        return "".join(chance.choices(letters, k=chance.randint(1, longest)))

    node.call("get_inbox", who="bob")
    bodies = [f"!{text(30)}" for _ in range(150)]
    for body in bodies:
        node.call("send_message", who="ann", to_agent_name="bob", body=body)
    for query in ["", *(text(4) for _ in range(80))]:
        words = query.lower().split()
        expected = [body for body in bodies if all(word in body.lower() for word in words)]
        assert find(node, query=query) == expected[::-1], query


def test_conversations_are_pairs_and_a_teams_broadcasts(node):
    ids = {n: node.call("register_agent", who=n, name=n)["agent_id"] for n in ("ann", "bob", "cy")}
    node.call("send_message", who="ann", to_agent_name="bob", body="one")
    node.call("send_message", who="bob", to_agent_name="ann", body="two")
    node.call("broadcast", who="cy", body="all")
    node.call("send_message", who="dee", team="Büro", to_agent_name="dee", body="apart")

    listed = node.call("list_conversations", team="SHOP")["conversations"]
    assert [(c["between"], c["preview"]) for c in listed] == [
        (None, "all"),
        ([ids["bob"], ids["ann"]], "two"),
    ]
    assert find(node, between=[ids["ann"], ids["bob"]]) == ["two", "one"]
    assert find(node, broadcasts=True) == ["all"]
    assert find(node, team="BÜRO") == ["apart"]
    assert find(node, after=node.call("find_messages")["newest"] - 1) == ["apart"]
