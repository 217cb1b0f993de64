from tests.mcp_node.work import races


def test_each_race_among_five_devices_has_exactly_one_winner(nodes):
    wins = races.run(nodes, 200)
    assert wins.total() == 200
    assert len(wins) > 1
