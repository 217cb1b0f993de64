"""JSON-RPC messages as they come in and go out."""

from dataclasses import dataclass

import mcp_types as types
from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json, to_json


@dataclass(slots=True)
class Reply:
    encoded: bytes
    error_code: int | None = None


Incoming = types.JSONRPCMessage | Reply
"""A message, or in its place the error that answers it."""


_read_request = TypeAdapter(types.JSONRPCRequest).validator.validate_json


def parse(raw: bytes) -> Incoming:
    try:
        request: types.JSONRPCRequest = _read_request(raw)
    except ValidationError:
        return _parse_other(raw)
    return request


def _parse_other(raw: bytes) -> Incoming:
    try:
        decoded = from_json(raw)
    except ValueError as error:
        return error_reply(
            None, types.ErrorData(code=types.PARSE_ERROR, message=f"Not JSON: {error}")
        )
    try:
        if isinstance(decoded, dict) and "id" in decoded and "method" in decoded:
            return types.JSONRPCRequest.model_validate(decoded)
        return types.jsonrpc_message_adapter.validate_python(decoded)
    except ValidationError:
        request_id = decoded.get("id") if isinstance(decoded, dict) else None
        return error_reply(
            request_id if isinstance(request_id, int | str) else None,
            types.ErrorData(code=types.INVALID_REQUEST, message="Send one JSON-RPC 2.0 message."),
        )


def is_sessionless(request: types.JSONRPCRequest) -> bool:
    """From 2026-07-28 on there is no handshake, and each request names its own version."""
    meta = (request.params or {}).get("_meta")
    stamped = isinstance(meta, dict) and types.PROTOCOL_VERSION_META_KEY in meta
    return stamped and request.method != "initialize"


def result_reply(request_id: types.RequestId, result: bytes) -> Reply:
    return Reply(b'{"jsonrpc":"2.0","id":%b,"result":%b}' % (to_json(request_id), result))


def error_reply(request_id: types.RequestId | None, error: types.ErrorData) -> Reply:
    reply = {"jsonrpc": "2.0", "id": request_id, "error": error.model_dump(exclude_none=True)}
    return Reply(to_json(reply), error.code)
