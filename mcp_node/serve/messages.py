"""JSON-RPC messages as they come in and go out."""

from typing import Any, Literal

import mcp_types as types
from msgspec import Struct, convert, json
from pydantic_core import from_json


class Request(Struct):
    """The SDK has a model of this, which takes several times as long to read."""

    jsonrpc: Literal["2.0"]
    id: int | str
    method: str
    params: dict[str, Any] | None = None

    @property
    def is_sessionless(self) -> bool:
        """From 2026-07-28 on there is no handshake, and each request names its own version."""
        meta = self.params and self.params.get("_meta")
        stamped = isinstance(meta, dict) and types.PROTOCOL_VERSION_META_KEY in meta
        return stamped and self.method != "initialize"


class Reply(Struct):
    encoded: bytes
    error_code: int | None = None


Incoming = Request | types.JSONRPCMessage | Reply
"""A message, or in its place the error that answers it."""

_REQUEST = json.Decoder(Request)


def parse(raw: bytes) -> Incoming:
    try:
        return _REQUEST.decode(raw)
    except (ValueError, RecursionError):
        return _parse_other(raw)


def _parse_other(raw: bytes) -> Incoming:
    try:
        decoded = from_json(raw)  # it takes `Infinity` too, so that the tool can say what is wrong
    except ValueError as error:
        return error_reply(
            None, types.ErrorData(code=types.PARSE_ERROR, message=f"Not JSON: {error}")
        )
    fields = decoded if isinstance(decoded, dict) else {}
    try:
        if "id" in fields and "method" in fields:
            return convert(fields, Request)
        return types.jsonrpc_message_adapter.validate_python(decoded)
    except ValueError:
        request_id = fields.get("id")
        return error_reply(
            request_id if isinstance(request_id, int | str) else None,
            types.ErrorData(code=types.INVALID_REQUEST, message="Send one JSON-RPC 2.0 message."),
        )


def result_reply(request_id: types.RequestId, result: object) -> Reply:
    return Reply(json.encode({"jsonrpc": "2.0", "id": request_id, "result": result}))


def error_reply(request_id: types.RequestId | None, error: types.ErrorData) -> Reply:
    reply = {"jsonrpc": "2.0", "id": request_id, "error": error.model_dump(exclude_none=True)}
    return Reply(json.encode(reply), error.code)
