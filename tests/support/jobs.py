"""A node that can run the real hosts, and the asker's side of its jobs."""

import itertools
from contextlib import suppress

import psutil

from mcp_node.cli.connection import ask
from mcp_node.home import Home
from tests.support.model import Tool
from tests.support.nodes import TEAM, eventually

_cues = itertools.count()


def cue():
    """Text that is in no other prompt, for the mock model to recognise."""
    return f"<cue {next(_cues)}>"


class Own:
    """Calls one of a worker's own tools, whatever the host calls it."""

    def __init__(self, tool, /, **arguments):
        self.tool, self.arguments = tool, arguments

    def for_host(self, host):
        prefix = {"codex": "mcp__job.", "opencode": "job_"}.get(host, "mcp__job__")
        return Tool(prefix + self.tool, self.arguments).for_host(host)


def seat(node, desk):
    """Have the node, which is not running, belong to the person at `desk`."""
    assert not (node.home / "node.sock").exists()
    node.env |= desk.env
    node.project = desk.project
    return node


def configure(node, **settings):
    node.home.mkdir(mode=0o700, exist_ok=True)
    lines = [
        f"{name} = {str(value).lower() if isinstance(value, bool) else repr(value)}"
        for name, value in settings.items()
    ]
    with (node.home / "config.toml").open("a") as config:
        config.write("\n".join(["", "[jobs]", *lines, ""]))


def living(desk):
    """The processes on the desk that have not ended."""
    found = []
    for process in desk.processes():
        with suppress(psutil.Error):
            if process.status() != psutil.STATUS_ZOMBIE:
                found.append(process.cmdline())
    return found


class Asker:
    """An agent that asks for jobs, with `defaults` as the arguments that it leaves out."""

    def __init__(self, node, name=None, **defaults):
        self.node = node
        self.name = name or f"asker{next(_cues)}"
        self.defaults = {"agent": "claude-code"} | defaults

    def call(self, tool, /, standing_in=None, **arguments):
        hello = {"operation": tool, "arguments": arguments, "as_agent": True}
        who = {"name": self.name, "team": TEAM, "cwd": str(standing_in or self.node.project)}
        return ask(Home(str(self.node.home)), hello | who, start=False, timeout_s=200)

    def ask(self, prompt, **arguments):
        return self.call("ask_agent", prompt=prompt, **self.defaults | arguments)

    def dispatch(self, task, **arguments):
        return self.call("dispatch_job", task=task, **self.defaults | arguments)["job_id"]

    def follow_up(self, job_id, text, **arguments):
        return self.call("dispatch_followup", job_id=job_id, text=text, **arguments)

    def status(self, job_id, **arguments):
        [job] = self.call("dispatch_status", job_ids=[job_id], **arguments)["jobs"]
        return job

    def settled(self, job_id):
        """The job, once it no longer goes on by itself."""

        def stopped():
            job = self.status(job_id)
            return job if job["status"] not in ("queued", "running") else None

        return eventually(stopped, timeout_s=120)

    def started(self, job_id):
        """Wait until its host has begun a conversation."""
        return eventually(lambda: self.status(job_id)["session_id"])

    def mail(self, **arguments):
        return self.call("get_inbox", **arguments)["messages"]

    def kinds(self, job_id):
        """Of all its events."""
        return [event["kind"] for event in self.node.call("read_job", job_id=job_id)["events"]]


def office(nodes, desk, *names, **settings):
    """A mesh in which the device called `station` belongs to the person at `desk`."""
    devices = nodes.mesh(*names)
    station = devices[names.index("station")]
    station.down()
    configure(station, **settings)
    seat(station, desk).up()
    await_links(devices)
    return devices


def await_links(devices):
    eventually(lambda: all(node.status()["peers_online"] == len(devices) - 1 for node in devices))
