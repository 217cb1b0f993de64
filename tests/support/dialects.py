"""The four model APIs that the hosts speak, as far as the mock model needs them.

Each dialect reads a request as a list of `Entry`, and writes a reply as server-sent events.
"""

import json
from dataclasses import dataclass


@dataclass(frozen=True)
class Entry:
    """One part of a conversation: the model's own, a tool's result, or anything else."""

    text: str
    from_model: bool = False
    answers: str | None = None


def text_of(value):
    """All the text in a message's content, however the API nests it."""
    if isinstance(value, list):
        return "\n".join(filter(None, map(text_of, value)))
    if isinstance(value, dict):
        return text_of([value.get(key) for key in ("text", "content", "output", "error")])
    return value or ""


def _blocks(content):
    return content if isinstance(content, list) else [{"text": content}]


def _events(*events):
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)


class Messages:
    """Anthropic's API, for Claude Code."""

    path = "/v1/messages"

    def entries(self, body):
        return [
            Entry(text_of(block), message["role"] == "assistant", block.get("tool_use_id"))
            for message in body["messages"]
            for block in _blocks(message["content"])
        ]

    def tools(self, body):
        return [tool["name"] for tool in body.get("tools", [])]

    def effort(self, body):
        return body.get("output_config", {}).get("effort")

    def say(self, body, reply_id, text):
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": text}
        return self._reply(body, reply_id, block, delta, "end_turn")

    def call(self, body, reply_id, name, arguments):
        block = {"type": "tool_use", "id": reply_id, "name": name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
        return self._reply(body, reply_id, block, delta, "tool_use")

    def _reply(self, body, reply_id, block, delta, stop_reason):
        usage = {"input_tokens": 10, "output_tokens": 5}
        message = {"id": f"msg_{reply_id}", "type": "message", "role": "assistant", "content": []}
        message |= {"model": body["model"], "stop_reason": None, "usage": usage}
        return _events(
            {"type": "message_start", "message": message},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage},
            {"type": "message_stop"},
        )


class Responses:
    """OpenAI's Responses API, for Codex."""

    path = "/v1/responses"

    def entries(self, body):
        return [
            Entry(
                text_of(item),
                item.get("role") == "assistant" or item["type"].endswith("_call"),
                item.get("call_id") if item["type"].endswith("_output") else None,
            )
            for item in body["input"]
        ]

    def tools(self, body):
        # Models that call tools from JavaScript are told of them among the input.
        listed = [tool for item in (body, *body["input"]) for tool in item.get("tools") or []]
        return [
            f"{tool['name']}.{inner['name']}" if inner else tool.get("name", tool["type"])
            for tool in listed
            for inner in tool.get("tools") or [None]
        ]

    def effort(self, body):
        return (body.get("reasoning") or {}).get("effort")

    def say(self, body, reply_id, text):
        content = [{"type": "output_text", "text": text}]
        item = {"type": "message", "role": "assistant", "id": f"msg_{reply_id}", "content": content}
        return self._reply(reply_id, item)

    def call(self, body, reply_id, name, arguments):
        namespace, _, name = name.rpartition(".")
        if not body.get("tools") and name != "exec":
            function = f"{namespace}__{name}" if namespace else name
            source = f"text(await tools.{function}({json.dumps(arguments)}))"
            return self.call(body, reply_id, "exec", source)
        item = {"call_id": reply_id, "name": name} | ({"namespace": namespace} if namespace else {})
        if isinstance(arguments, str):
            return self._reply(reply_id, item | {"type": "custom_tool_call", "input": arguments})
        item |= {"type": "function_call", "arguments": json.dumps(arguments)}
        return self._reply(reply_id, item)

    def _reply(self, reply_id, item):
        usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
        return _events(
            {"type": "response.created", "response": {"id": reply_id}},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": reply_id, "usage": usage}},
        )


class Chat:
    """OpenAI's Chat Completions API, for opencode and Kimi Code."""

    path = "/v1/chat/completions"

    def entries(self, body):
        return [
            Entry(text_of(message), message["role"] == "assistant", message.get("tool_call_id"))
            for message in body["messages"]
        ]

    def tools(self, body):
        return [tool["function"]["name"] for tool in body.get("tools", [])]

    def effort(self, body):
        return body.get("reasoning_effort")

    def say(self, body, reply_id, text):
        return self._reply(reply_id, {"content": text}, "stop")

    def call(self, body, reply_id, name, arguments):
        function = {"name": name, "arguments": json.dumps(arguments)}
        call = {"index": 0, "id": reply_id, "type": "function", "function": function}
        return self._reply(reply_id, {"tool_calls": [call]}, "tool_calls")

    def _reply(self, reply_id, delta, finish_reason):
        usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
        chunks = [
            {"choices": [{"index": 0, "delta": {"role": "assistant", **delta}}]},
            {
                "choices": [{"index": 0, "delta": {}, "finish_reason": finish_reason}],
                "usage": usage,
            },
        ]
        lines = [json.dumps({"id": reply_id, **chunk}) for chunk in chunks]
        return "".join(f"data: {line}\n\n" for line in [*lines, "[DONE]"])


class Gemini:
    """Google's API, for Gemini CLI."""

    path = ":streamGenerateContent"

    def entries(self, body):
        return [
            Entry(text_of(result["response"]), answers=result.get("id"))
            if (result := part.get("functionResponse"))
            else Entry(text_of(part), content["role"] == "model")
            for content in body["contents"]
            for part in content["parts"]
        ]

    def tools(self, body):
        groups = body.get("tools", [])
        return [tool["name"] for group in groups for tool in group.get("functionDeclarations", [])]

    def effort(self, body):
        return None

    def say(self, body, reply_id, text):
        return self._reply({"text": text})

    def call(self, body, reply_id, name, arguments):
        return self._reply({"functionCall": {"id": reply_id, "name": name, "args": arguments}})

    def _reply(self, part):
        candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
        usage = {"promptTokenCount": 10, "candidatesTokenCount": 5, "totalTokenCount": 15}
        return f"data: {json.dumps({'candidates': [candidate], 'usageMetadata': usage})}\n\n"


DIALECTS = {
    "claude-code": Messages(),
    "codex": Responses(),
    "opencode": Chat(),
    "kimi-code": Chat(),
    "gemini": Gemini(),
}
