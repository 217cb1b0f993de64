"""A scripted host, for what no real one can be made to do, such as ignore a wake.

It has Claude Code's inbox socket and session file, and a real relay under a process of its own.
"""

import itertools
import json
import socketserver
import sys
import threading
import uuid

import pytest

from mcp_node import hosts
from tests.support.clients import StdioClient
from tests.support.nodes import MESH, TEAM, eventually

LAUNCHER = [sys.executable, "-S", "-c", "import subprocess, sys; subprocess.run(sys.argv[1:])"]
NUMBERS = itertools.count(1)


class ScriptedHost:
    def __init__(self, node, session=None, program="claude-code", env=None, options=()):
        self.node, self.program = node, program
        self.session = session or str(uuid.uuid4())
        self.hints = hints = []
        self.number = next(NUMBERS)
        self.inbox = node.user_home / f"{self.number}.sock"

        class Inbox(socketserver.StreamRequestHandler):
            def handle(self):
                auth, message = map(json.loads, self.rfile)
                assert auth["token"] == "its own"
                hints.append(message["message"]["content"])

        self._server = socketserver.UnixStreamServer(str(self.inbox), Inbox)
        threading.Thread(target=self._server.serve_forever, args=(0.1,), daemon=True).start()
        self.be("idle")
        env = node.env | (env or {})
        env["CLAUDE_CODE_MESSAGING_SOCKET"] = str(self.inbox)
        env["CLAUDE_CODE_MESSAGING_TOKEN"] = "its own"
        command = [*LAUNCHER, MESH, "mcp", *options]
        self.client = StdioClient(command, env, node.project, program=program)
        self.call = self.client.call

    def be(self, status):
        path = self.node.user_home / f".claude/sessions/{self.number}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".new").write_text(
            json.dumps({"sessionId": self.session, "status": status})
        )
        path.with_suffix(".new").replace(path)

    def hook(self, name, project=False, **fields):
        """What `mesh hook` would say to the model, had this host run it."""
        payload = {"hook_event_name": name, "session_id": self.session, **fields}
        event = hosts.facet(self.program, "hooks").DIALECT.read(payload)
        if event is None:
            return None
        event |= {"host": self.program, "project": project, "parent_pid": self.client.process.pid}
        return self.node.call("hook_event", **event)["text"]

    def turn_to(self, source, session=None):
        self.session = session or str(uuid.uuid4())
        self.be("idle")
        return self.hook("SessionStart", source=source)

    def hint(self, number=1):
        return eventually(lambda: self.hints[number - 1 :])[0]

    def wake_up(self, number=1):
        """Acts on a hint as a host would, and returns the mail."""
        self.hook("UserPromptSubmit", prompt=self.hint(number))
        return self.call("get_inbox")["messages"]

    @property
    def address(self):
        return self.call("list_agents")["you"]

    def close(self):
        self.client.close()
        self._server.shutdown()
        self._server.server_close()


@pytest.fixture
def host(nodes):
    started = []

    def start(node, name=None, **options):
        started.append(scripted := ScriptedHost(node, **options))
        scripted.hook("SessionStart", source="startup")
        if name:
            scripted.call("register_agent", name=name, team=TEAM)
        return scripted

    yield start
    for scripted in started:
        scripted.close()


@pytest.fixture
def configured(nodes):
    """Starts a node with these settings under `[wake]`."""

    def start(name="a", **settings):
        node = nodes.add(name)
        node.home.mkdir(mode=0o700)
        lines = "".join(f"{key} = {value}\n" for key, value in settings.items())
        (node.home / "config.toml").write_text(f"[wake]\n{lines}")
        return node.up()

    return start
