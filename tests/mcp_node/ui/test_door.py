import pytest

from mcp_node.ui.door import ACTIONS, AS_THE_PERSON, READS
from mcp_node.ui.passes import CODE_LIFETIME_S, PASS_IDLE_S, Passes
from mesh.errors import MeshError
from tests.support.clients import rest


def test_a_pass_opens_the_listed_operations_and_nothing_else(node):
    ui, _, code = node.run("ui")["url"].partition("#code=")
    own = {"Origin": ui.removesuffix("/ui/")}
    bearer = {
        "Authorization": f"Bearer {rest('POST', ui + 'enter', {'code': code}, own)[1]['pass']}"
    }

    def call(operation, headers=own | bearer, **more):
        return rest("POST", ui + "call", {"operation": operation, **more}, headers)

    assert call("node_status")[1]["device"] == "a"
    for name in READS | ACTIONS | AS_THE_PERSON:
        assert call(name, arguments={"nonsense": 1}, team="shop")[1]["error"] == "invalid_request"
    for name in ("local_token", "dashboard_link", "stop_node", "allow_device", "read_session"):
        assert call(name)[0] == 403
    assert call("get_inbox")[0] == 400

    assert call("node_status", own)[0] == 401
    assert call("node_status", bearer)[0] == 403
    assert call("node_status", bearer | {"Origin": "http://127.0.0.1:3000"})[0] == 403
    assert node.rest("GET", "/api/agents", **bearer)[0] == 401


def refused(action, *arguments):
    with pytest.raises(MeshError) as refusal:
        action(*arguments)
    return refusal.value.code == "unauthorized"


def test_codes_and_idle_passes_expire():
    passes = Passes()
    assert refused(passes.trade, passes.new_code(0), "", CODE_LIFETIME_S)
    held = passes.trade(passes.new_code(0), "", 1)
    passes.check(held, PASS_IDLE_S)
    assert refused(passes.check, held, 2 * PASS_IDLE_S)


def test_a_code_shown_by_a_second_browser_shuts_out_both():
    passes = Passes()
    code = passes.new_code(0)
    first = passes.trade(code, "", 1)
    assert passes.trade(code, first, 2) == first
    assert refused(passes.trade, code, "", 3)
    assert refused(passes.check, first, 4)
