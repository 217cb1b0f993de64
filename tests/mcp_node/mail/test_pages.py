"""A page of mail fits its room, whatever its senders wrote."""

from datetime import UTC, datetime
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter
from pydantic_core import to_json

from mcp_node.mail.models import Message
from mcp_node.mail.pages import page_of
from mcp_node.validation import iso_time

ID = "0" * 36
moments = st.floats(0, 2**37 - 1)


def text(most):
    return st.text(max_size=most) | st.sampled_from(["\0" * most, "𝄞" * most])


rows = st.tuples(
    *(st.just(2**62 - 1), st.just(ID), text(64), st.none(), st.just(ID)),
    *(text(64), text(64), text(128), text(300), st.sampled_from(["files", "k" * 32]), st.just(ID)),
    *(st.just(0), st.just(0), st.just(0), moments, text(5000)),
)
post = SimpleNamespace(
    device_id="here",
    sender_address=lambda row, _: f"{row[5]}:{row[2]}",
    sender_device_name=lambda row: row[2],
    files_of=lambda device, message_id: ["/a/file"],
)


@given(st.lists(rows, min_size=1, max_size=8), st.integers(5000, 20_000), st.integers(1, 8))
def test_a_page_is_of_the_declared_shape_and_fits(rows, room, limit):
    page = page_of(post, rows, room, limit)
    assert TypeAdapter(list[Message]).validate_python(page.messages, strict=True) == page.messages
    assert page.has_more == (len(page.messages) < len(rows))
    assert len(page.messages) == 1 or len(to_json(page.messages)) <= room
    assert len(page.messages) <= limit


@given(st.integers(0, 2**32 * 1000))
def test_a_time_is_written_as_the_standard_library_writes_it(millis):
    expected = datetime.fromtimestamp(millis / 1000, UTC).isoformat(timespec="milliseconds")
    assert iso_time(millis / 1000) == expected.replace("+00:00", "Z")
