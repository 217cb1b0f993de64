"""One MCP client over HTTP for every server, with so little work that the server's time shows."""

import json
import socket
import time
from urllib.parse import urlsplit

from tests.support.clients import McpClient


class Connection:
    """HTTP/1.1 on one kept-alive socket."""

    def __init__(self, url, token):
        parts = urlsplit(url)
        self.path = f"{parts.path}?{parts.query}".rstrip("?")
        self.session = None
        self._socket = socket.create_connection((parts.hostname, parts.port), timeout=120)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.settimeout(None)
        self._reader = self._socket.makefile("rb")
        self._headers = (
            f"Host: {parts.netloc}\r\nContent-Type: application/json\r\n"
            "Accept: application/json, text/event-stream\r\n"
        ) + (f"Authorization: Bearer {token}\r\n" if token else "")

    def request(self, method, path, body=b""):
        session = f"Mcp-Session-Id: {self.session}\r\n" if self.session else ""
        head = f"{method} {path} HTTP/1.1\r\n{self._headers}{session}Content-Length: {len(body)}"
        self._socket.sendall(head.encode() + b"\r\n\r\n" + body)

    def response(self):
        length = self.head()
        return b"".join(iter(self.chunk, b"")) if length is None else self._reader.read(length)

    def head(self):
        """The length of the body, or None if it comes in chunks."""
        status = self._reader.readline()
        assert status[9:10] == b"2", status
        length = None
        while (line := self._reader.readline()) != b"\r\n":
            name, _, value = line.partition(b":")
            if name.lower() == b"content-length":
                length = int(value)
            elif name.lower() == b"mcp-session-id":
                self.session = value.strip().decode()
        return length

    def chunk(self):
        return self._reader.read(int(self._reader.readline(), 16) + 2)[:-2]

    def close(self):
        self._reader.close()
        self._socket.close()


class LeanClient(McpClient):
    def __init__(self, url, token=None, **settings):
        self.connection = Connection(url, token)
        super().__init__(**settings)

    def send(self, message):
        self.connection.request("POST", self.connection.path, json.dumps(message).encode())
        if "id" not in message:
            self.connection.response()

    def receive(self, request_id):
        body = self.connection.response()
        return json.loads(body if body.startswith(b"{") else body.rpartition(b"data: ")[2])


def over_http(node, name, team="shop"):
    client = LeanClient(node.status()["mcp_url"], node.token)
    client.call("register_agent", name=name, team=team)
    return client


def flood(senders, count, **message):
    """Send `count` messages, one in flight for each sender. Returns the last result of each."""
    flying = [sender.begin("send_message", **message) for sender in senders]
    for _ in range(count // len(senders) - 1):
        for number, sender in enumerate(senders):
            assert "message_id" in sender.finish(flying[number])
            flying[number] = sender.begin("send_message", **message)
    return [sender.finish(call) for sender, call in zip(senders, flying, strict=True)]


def until_delivered(senders, last_sent):
    """Mail from one sender arrives in order, so its last message speaks for all."""
    for sender, sent in zip(senders, last_sent, strict=True):
        asked = {"message_id": sent["message_id"]}
        while sender.call("get_delivery_status", **asked)["statuses"][0]["status"] in (
            "queued",
            "carried",
        ):
            time.sleep(0.002)
