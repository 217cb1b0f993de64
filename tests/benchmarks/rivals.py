"""The same jobs, done by teammesh and by each tool that it is measured against.

Each method sets a job up and returns a sampler: a function that does it once and returns seconds.
"""

import json
import subprocess
import sys
import time
import uuid
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from tests.benchmarks.lean import Connection, LeanClient, flood, over_http, until_delivered
from tests.benchmarks.measure import timed

BODY = "x" * 200
SENDERS = 8
FLOOD = 1200
PAGE = 20

# Time for a recipient's wait to be parked, and for the work of the last message to be over.
_SETTLE_S = 0.004


class McpRival:
    """What is the same for any server with the mail tools. `agent(name)` registers a client."""

    def send(self):
        alice, _ = self.agent("sender"), self.agent("sink")
        return timed(lambda: alice.call("send_message", to_agent_name="sink", body=BODY))

    def inbox_page(self):
        """Twenty new messages, which the call marks as read."""
        writer, reader = self.agent("writer"), self.agent("reader")

        def read():
            assert len(reader.call("get_inbox", limit=PAGE)["messages"]) == PAGE

        def sample():
            flood([writer], PAGE, to_agent_name="reader", body=BODY)
            return timed(read)()

        return sample

    def fill(self, count):
        self.agent("hoarder")
        flood([self.agent("filler")], count, to_agent_name="hoarder", body=BODY)


class Teammesh(McpRival):
    def __init__(self, near, far, door):
        self.near, self.far, self.door = near, far, door

    def agent(self, name, node=None):
        node = node or self.near
        return (
            over_http(node, name, self.door) if self.door == "http" else node.agent(name, self.door)
        )

    def _far_agent(self, name):
        client = self.agent(name, self.far)
        address = f"{name}:{self.far.name}"
        while address not in [
            a["address"] for a in self.near.call("list_agents", team=self.door)["agents"]
        ]:
            time.sleep(0.01)
        return client, address

    def until_received(self):
        alice, (bob, address) = self.agent("asker"), self._far_agent("waiter")

        def sample():
            waiting = bob.begin("get_inbox", wait_s=30)
            time.sleep(_SETTLE_S)
            began = time.perf_counter()
            sending = alice.begin("send_message", to_agent_name=address, body=BODY)
            assert bob.finish(waiting)["messages"][0]["body"] == BODY
            took = time.perf_counter() - began
            alice.finish(sending)
            return took

        return sample

    def per_message(self):
        """Until the other node's receipts say that it has all of them on disk."""
        senders = [self.agent(f"s{number}") for number in range(SENDERS)]
        _, address = self._far_agent("target")
        sample = timed(
            lambda: until_delivered(
                senders, flood(senders, FLOOD, to_agent_name=address, body=BODY)
            )
        )
        return lambda: sample() / FLOOD


class Xats(McpRival):
    """A running cross-agent-teams-mcp daemon. All its agents are on one device."""

    def __init__(self, url):
        self.url = url
        self.team = f"bench-{uuid.uuid4().hex[:8]}"

    def agent(self, name, **profile):
        client = LeanClient(self.url)
        done = client.call(
            "register_agent", agent_type="custom", name=name, team=self.team, **profile
        )
        assert "agent_id" in done, done
        return client

    def until_received(self):
        """It has no blocking inbox: the recipient hears a wake on an event stream, then reads."""
        alice, bob = self.agent("asker"), self.agent("waiter")
        proxy = self.agent("proxy", role="__channel_proxy__")
        stream = Connection(self.url, None)
        stream.session = proxy.connection.session
        stream.request("GET", stream.path)
        stream.head()
        assert proxy.call("subscribe_channel_wake", channel_session_id=self.team)["ok"]
        assert bob.call("bind_channel", channel_session_id=self.team)["ok"]

        def sample():
            time.sleep(_SETTLE_S)
            began = time.perf_counter()
            sending = alice.begin("send_message", to_agent_name="waiter", body=BODY)
            while b"channel_wake" not in stream.chunk():
                pass
            assert bob.call("get_inbox")["messages"][0]["body"] == BODY
            took = time.perf_counter() - began
            alice.finish(sending)
            return took

        return sample

    def per_message(self):
        """Stored only."""
        senders = [self.agent(f"s{number}") for number in range(SENDERS)]
        self.agent("target")
        sample = timed(lambda: flood(senders, FLOOD, to_agent_name="target", body=BODY))
        return lambda: sample() / FLOOD

    @property
    def pid(self):
        port = urlsplit(self.url).port
        listening = (c for c in psutil.net_connections() if c.status == psutil.CONN_LISTEN)
        return next(c.pid for c in listening if c.laddr.port == port)


class Hcom:
    """A command with a database and no daemon, so each figure includes starting a process."""

    def __init__(self, folder):
        folder = Path(folder)
        subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
        subprocess.run([folder / "venv/bin/pip", "install", "-qq", "hcom==0.7.31"], check=True)
        # It looks for updates unless it has just done so, or has neither git nor curl.
        flags = folder / ".hcom/.tmp/flags"
        flags.mkdir(parents=True)
        (flags / "update_check").touch()
        self._program = str(folder / "venv/bin/hcom")
        self._options = {
            "env": {"HOME": str(folder), "PATH": str(folder / "venv/bin")},
            "cwd": folder,
        }
        for name in ("alice", "bob", "sink"):
            self._run("start", "--as", name)

    def _run(self, *words):
        subprocess.run(
            [self._program, *words],
            check=True,
            capture_output=True,
            stdin=subprocess.DEVNULL,
            **self._options,
        )

    def _send(self, to):
        self._run("send", f"@{to}", "--name", "alice", "--json", "--", BODY)

    def send(self):
        return timed(lambda: self._send("sink"))

    def until_received(self):
        def sample():
            listen = [self._program, "listen", "10", "--name", "bob", "--json"]
            with subprocess.Popen(
                listen,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                **self._options,
            ) as listener:
                time.sleep(0.05)
                began = time.perf_counter()
                self._send("bob")
                assert BODY in json.dumps(json.loads(listener.stdout.readline()))
                return time.perf_counter() - began

        return sample
