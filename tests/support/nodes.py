"""Real node processes with scratch homes, driven as a user drives them."""

import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil

from mcp_node.cli.connection import ask, stop_node
from mcp_node.home import Home
from mesh.errors import MeshError
from tests.support.clients import HttpClient, StdioClient, rest

MESH = str(Path(sys.executable).parent / "mesh")
TEAM = "shop"
_READ_AT_START = ("PYTHON", "LD_", "DYLD_", "TZ", "LC_")


def eventually(check, timeout_s=60, every_s=0.05):
    """Wait until `check()` gives something true, and return it. A failed assert means not yet."""
    deadline = time.monotonic() + timeout_s
    while True:
        try:
            if found := check():
                return found
            failure = AssertionError(f"still {found!r} after {timeout_s} s")
        except AssertionError as error:
            failure = error
        except MeshError as error:
            if error.code not in ("not_running", "no_answer"):  # the node is restarting
                raise
            failure = error
        if time.monotonic() > deadline:
            raise failure
        time.sleep(every_s)


class Node:
    """One device. `prefix` runs its commands elsewhere, such as `ip netns exec NAME`.

    Its environment is built from nothing: `env` adds variables, and None removes one.
    """

    fork_server = None
    """Set under pytest. Benchmarks start each node as a user does."""

    def __init__(self, folder, name, *, prefix=(), env=None):
        self.name = name
        self.prefix = list(prefix)
        self.user_home = Path(folder)
        self.home = self.user_home / ".teammesh"
        self.project = self.user_home / TEAM
        self.project.mkdir(parents=True, exist_ok=True)
        defaults = {
            "PATH": f"{Path(MESH).parent}:/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "HOME": str(self.user_home),
            "LOGNAME": "pat",
            "MESH_HOME": str(self.home),
            "MESH_DEVICE": name,
            "MESH_LISTEN": "127.0.0.1",
            "MESH_MDNS": "0",
            "MESH_PORT": "0",
            "MESH_PEER_PORT": "0",
        }
        self.env = {k: v for k, v in (defaults | (env or {})).items() if v is not None}
        assert prefix or self.env.get("MESH_LISTEN"), "outside a namespace, stay on loopback"
        self._clients = []

    def shell(self, *words, stdin="", cwd=None, env=None, timeout_s=120):
        """Run `mesh WORDS` as a person would, and return the finished process."""
        return subprocess.run(
            [*self.prefix, MESH, *map(str, words)],
            input=stdin,
            env=self.env | (env or {}),
            cwd=cwd or self.project,
            capture_output=True,
            text=True,
            timeout=timeout_s,
        )

    def run(self, *words, **options):
        """Run `mesh WORDS --json`, which must succeed, and return what it printed."""
        done = self.shell(*words, "--json", **options)
        assert done.returncode == 0, f"{words}: {done.stdout}{done.stderr}\n{self.log()[-3000:]}"
        return json.loads(done.stdout)

    def refused(self, *words, **options):
        """Run `mesh WORDS --json`, which must fail, and return its error."""
        done = self.shell(*words, "--json", **options)
        assert done.returncode in (1, 2), f"{words} did not fail: {done.stdout}{done.stderr}"
        return json.loads(done.stdout)

    def call(self, operation, /, *, who=None, team=TEAM, cwd=None, **arguments):
        """What `mesh call --as WHO` does, without a process. Failures raise `MeshError`.

        Without `who` it is nobody's call. `team` is then an argument if the operation has one.
        """
        hello = {"operation": operation, "arguments": arguments, "cwd": str(cwd or self.project)}
        if who:
            hello |= {"as_agent": True, "name": who, "team": team}
        elif team != TEAM:
            arguments["team"] = team
        return ask(Home(str(self.home)), hello, start=False, timeout_s=200)

    def agent(self, name, team=TEAM, **profile):
        """A live conversation over stdio, registered as `name`."""
        client = self.stdio(cwd=profile.pop("cwd", None))
        client.registered = client.call("register_agent", name=name, team=team, **profile)
        return client

    def stdio(self, *options, cwd=None, env=None, **settings):
        command = [*self.prefix, MESH, "mcp", *options]
        return self._keep(
            StdioClient(command, self.env | (env or {}), cwd or self.project, **settings)
        )

    def http(self, query="", **settings):
        return self._keep(HttpClient(self.status()["mcp_url"] + query, self.token, **settings))

    def rest(self, method, path, body=None, **headers):
        """Returns the status code and the JSON."""
        url = self.status()["mcp_url"].removesuffix("/mcp") + path
        return rest(method, url, body, {"Authorization": f"Bearer {self.token}"} | headers)

    @property
    def token(self):
        return self.call("local_token")["token"]

    @property
    def address(self):
        return f"127.0.0.1:{self.status()['peer_port']}"

    def status(self):
        return self.call("node_status")

    def addresses(self):
        """Each agent that this node lists, and whether it is online."""
        return {agent["address"]: agent["online"] for agent in self.call("list_agents")["agents"]}

    def sees(self, *addresses):
        """Wait until this node lists these agents."""
        eventually(lambda: set(addresses) <= set(self.addresses()))

    def up(self, *flags):
        # These act on a new interpreter.
        special = flags or self.prefix or any(k.startswith(_READ_AT_START) for k in self.env)
        if self.fork_server and not special:
            self.fork_server.start(self.env)
            with suppress(MeshError):
                self.status()
                return self
        self.run("up", *flags)
        return self

    def down(self):
        stop_node(Home(str(self.home)))

    def kill(self):
        """As `kill -9`. A connected stdio client starts the node again by itself."""
        pid = self.status()["pid"]
        os.kill(pid, signal.SIGKILL)
        eventually(lambda: _has_ended(pid))

    def log(self):
        path = self.home / "node.log"
        return path.read_text(errors="replace") if path.exists() else ""

    def close(self):
        for client in self._clients:
            client.close()
        with suppress(MeshError):
            self.down()

    def _keep(self, client):
        self._clients.append(client)
        return client


def _has_ended(pid):
    """Its sockets stay open until the last of its threads is gone."""
    try:
        process = psutil.Process(pid)
        return process.status() == psutil.STATUS_ZOMBIE and process.num_threads() == 1
    except psutil.NoSuchProcess:
        return True


class Nodes:
    """The nodes of one test. Leaving the block stops them, and fails if one logged a traceback."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.all = []

    def add(self, name="a", **options):
        """A node that has not been started."""
        self.all.append(Node(self.folder / f"{name}{len(self.all)}", name, **options))
        return self.all[-1]

    def start(self, name="a", **options):
        return self.add(name, **options).up()

    def mesh(self, *names, **options):
        """Nodes that are all linked in one mesh, whose admin is the first."""
        first, *others = nodes = [self.add(name, **options) for name in names]
        with ThreadPoolExecutor() as pool:
            list(pool.map(Node.up, nodes))
        first.recovery_phrase = first.call("found_mesh", name="team")["recovery_phrase"]
        if others:
            code = first.call("create_invite", uses=len(others))["code"]
        for node in others:
            node.call("join_with_code", code=code, addresses=[first.address])
        eventually(lambda: all(node.status()["peers_online"] == len(others) for node in nodes))
        return nodes

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        with ThreadPoolExecutor() as pool:
            list(pool.map(Node.close, self.all))
        for node in self.all:
            log = node.log()
            assert failure or "Traceback" not in log, log[log.index("Traceback") - 200 :][:4000]
