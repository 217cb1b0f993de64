"""The least that speaks MCP and REST, blocking, so that a test controls every message."""

import http.client
import itertools
import json
import subprocess
from contextlib import closing, suppress
from urllib.parse import urlsplit

from mesh.errors import MeshError

HANDSHAKE = "2025-11-25"
SESSIONLESS = "2026-07-28"


class McpClient:
    def __init__(self, version=HANDSHAKE, program="test"):
        self.version = version
        self.info = {"name": program, "version": "1"}
        self._ids = itertools.count(1)
        if version != SESSIONLESS:
            hello = {"protocolVersion": version, "capabilities": {}, "clientInfo": self.info}
            self.server = self.request("initialize", hello)["result"]
            self.send({"jsonrpc": "2.0", "method": "notifications/initialized"})

    def call(self, tool, /, _meta=None, **arguments):
        """A tool's result. A failure raises `MeshError`."""
        return self.finish(self.begin(tool, _meta=_meta, **arguments))

    def begin(self, tool, /, _meta=None, **arguments):
        """Send a call without waiting, and return its id for `finish`."""
        params = {"name": tool, "arguments": arguments} | ({"_meta": _meta} if _meta else {})
        return self._ask("tools/call", params)

    def finish(self, request_id):
        reply = self.receive(request_id)
        assert "result" in reply, reply
        result = json.loads(reply["result"]["content"][0]["text"])
        if reply["result"].get("isError"):
            raise MeshError(result.pop("error"), result.pop("message"), **result)
        return result

    def request(self, method, params=None):
        """The whole JSON-RPC reply."""
        return self.receive(self._ask(method, params or {}))

    def _ask(self, method, params):
        if self.version == SESSIONLESS:
            params["_meta"] = params.get("_meta", {}) | {
                "io.modelcontextprotocol/protocolVersion": self.version,
                "io.modelcontextprotocol/clientInfo": self.info,
                "io.modelcontextprotocol/clientCapabilities": {},
            }
        request_id = next(self._ids)
        self.send({"jsonrpc": "2.0", "id": request_id, "method": method, "params": params})
        return request_id


class StdioClient(McpClient):
    def __init__(self, command, env, cwd, **settings):
        self.process = subprocess.Popen(
            command, env=env, cwd=cwd, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self._replies = {}
        super().__init__(**settings)

    def send(self, message):
        line = message if isinstance(message, bytes) else json.dumps(message).encode()
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()

    def receive(self, request_id):
        while request_id not in self._replies:
            line = self.process.stdout.readline()
            assert line, "the server closed its output"
            reply = json.loads(line)
            self._replies[reply.get("id")] = reply
        return self._replies.pop(request_id)

    def has_reply(self, request_id):
        """Whether one came before the last that was waited for."""
        return request_id in self._replies

    def close(self):
        self.process.kill()
        self.process.wait()
        with suppress(BrokenPipeError):
            self.process.stdin.close()
        self.process.stdout.close()


class HttpClient(McpClient):
    """One request at a time on one connection. It reads replies as JSON or as an event stream."""

    def __init__(self, url, token, **settings):
        parts = urlsplit(url)
        self.path = f"{parts.path}?{parts.query}".rstrip("?")
        self.connection = http.client.HTTPConnection(parts.netloc, timeout=120)
        self.headers = {
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
        } | ({"Authorization": f"Bearer {token}"} if token else {})
        super().__init__(**settings)

    def send(self, message):
        headers = dict(self.headers)
        if message["method"] != "initialize":
            headers["MCP-Protocol-Version"] = self.version
        if self.version == SESSIONLESS:
            headers["Mcp-Method"] = message["method"]
            if message["method"] == "tools/call":
                headers["Mcp-Name"] = message["params"]["name"]
        self.connection.request("POST", self.path, json.dumps(message).encode(), headers)
        if "id" not in message:
            self.connection.getresponse().read()

    def receive(self, request_id):
        response = self.connection.getresponse()
        body = response.read()
        if session := response.getheader("Mcp-Session-Id"):
            self.headers["Mcp-Session-Id"] = session
        if response.getheader("Content-Type", "").startswith("text/event-stream"):
            body = body.rpartition(b"\ndata: ")[2]
        return json.loads(body)

    def close(self):
        self.connection.close()


def rest(method, url, body, headers):
    parts = urlsplit(url)
    if body is not None and not isinstance(body, bytes):
        body = json.dumps(body).encode()
    with closing(http.client.HTTPConnection(parts.netloc, timeout=120)) as connection:
        headers = {"Content-Type": "application/json"} | headers
        connection.request(method, f"{parts.path}?{parts.query}".rstrip("?"), body, headers)
        response = connection.getresponse()
        return response.status, json.loads(response.read() or b"null")
