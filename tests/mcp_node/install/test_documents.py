import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_node.install.documents import JsonDocument
from mcp_node.install.parts import Items, Server

AWKWARD = st.sampled_from(["", "a", "//", "/*", '",]', "\\", "é}", "*/"])
VALUES = st.recursive(
    st.none() | st.integers(0, 9) | AWKWARD,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(AWKWARD, inner, max_size=3),
    max_leaves=8,
)
GAPS = st.sampled_from(["", " ", "\n  ", "\t", ' /* NOTE "], */ ', " // NOTE },\n"])


@st.composite
def written(draw, value):
    """The value as a person might type it, with comments and trailing commas anywhere."""
    if isinstance(value, dict):
        brackets = "{}"
        members = [f"{json.dumps(k)}{draw(GAPS)}:{draw(written(v))}" for k, v in value.items()]
    elif isinstance(value, list):
        brackets, members = "[]", [draw(written(item)) for item in value]
    else:
        return draw(GAPS) + json.dumps(value) + draw(GAPS)
    comma = draw(st.sampled_from(["", ","])) if members else ""
    inside = ",".join(draw(GAPS) + member for member in members) + comma + draw(GAPS)
    return draw(GAPS) + brackets[0] + inside + brackets[1] + draw(GAPS)


@given(st.data(), st.dictionaries(AWKWARD, VALUES, max_size=3), st.lists(VALUES, max_size=3))
def test_an_edit_changes_only_what_it_names_and_keeps_every_comment(tmp_path, data, table, items):
    value = {"servers": table, "allow": items}
    text = data.draw(written(value))
    entry = {"command": "/bin/mesh", "args": ["mcp"]}
    server = Server(tmp_path / "x.json", ["servers", "mesh"], entry)
    allow = Items(tmp_path / "x.json", ["allow"], ["one", "two"])

    added = allow.add(server.add(text))
    expected = {"servers": table | {"mesh": entry}, "allow": [*items, "one", "two"]}
    assert JsonDocument(added).value() == expected
    assert re.findall("NOTE.{3}", added) == re.findall("NOTE.{3}", text)
    assert allow.add(server.add(added)) == added

    removed = server.take_out(allow.take_out(added))
    assert JsonDocument(removed).value() == {key: kept for key, kept in value.items() if kept}
    assert removed.count("NOTE") == text.count("NOTE")


@pytest.mark.parametrize(
    "text", ['{"a": 1', '{"a": 1}}', "{'a': 1}", '{"a": 1 /* open', "[]", "{,}"]
)
def test_what_is_not_json_is_refused(text):
    with pytest.raises(ValueError, match=r"line 1|table"):
        JsonDocument(text).get(["a"])
