"""Stored messages as their recipient gets them, as many as fit in a result."""

from collections.abc import Iterable

from msgspec import Struct, json

from mcp_node.mail.models import Message
from mcp_node.mail.post import Post
from mcp_node.operations import fitting
from mcp_node.validation import iso_time
from mesh.store import Row

_ROOM_FOR_HEADERS = 4_000
# The names of a message's fields, and the values that are short whatever the message.
_FIXED_BYTES = 440


class Page(Struct):
    messages: list[Message] = []
    has_more: bool = False
    event_ids: list[int] = []
    goes_on: bool = False
    """A body is cut short."""
    from_afar: bool = False
    """Some were sent on another device."""


def page_of(post: Post, rows: Iterable[Row], room: int, limit: int = 1, offset: int = 0) -> Page:
    """The leading rows whose JSON fits in `room`, at least one, with bodies from `offset` on."""
    page, left = Page(), room
    senders: dict[str | None, tuple[str, str]] = {}
    for row in rows:
        if len(page.messages) == limit:
            page.has_more = True
            break
        (
            event_id, message_id, device, _, sender, name, team, role,
            subject, kind, reply_to, need_reply, urgent, late, sent_at, whole,
        ) = row  # fmt: skip
        if sender not in senders:
            device_name = post.sender_device_name(row)
            senders[sender] = post.sender_address(row, device_name), device_name
        address, device_name = senders[sender]
        body = fitting(whole[offset:], room - _ROOM_FOR_HEADERS)
        files = post.files_of(device, message_id) if kind == "files" else None
        left -= _FIXED_BYTES + len(
            json.encode((address, name, device_name, team, role, subject, body, files))
        )
        if left < 0 and page.messages:
            page.has_more = True
            break
        message: Message = {
            "id": message_id,
            "event_id": event_id,
            "from_address": address,
            "from_name": name,
            "from_device": device_name,
            "from_agent_id": sender,
            "from_team": team,
            "from_role": role,
            "subject": subject,
            "kind": kind,
            "reply_to": reply_to,
            "need_reply": need_reply == 1,
            "urgent": urgent == 1,
            "late": late == 1,
            "sent_at": iso_time(sent_at),
            "body": body,
        }
        if files is not None:
            message["files"] = files
        if offset + len(body) < len(whole):
            message["next_offset"] = offset + len(body)
            page.goes_on = True
        page.messages.append(message)
        page.event_ids.append(event_id)
        page.from_afar |= device != post.device_id
    return page
