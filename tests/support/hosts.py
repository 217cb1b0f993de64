"""The real agent programs, each on a scratch desk that can reach nothing but the mock model.

    with Desk.of(node) as desk:
        desk.install()
        desk.ask("codex", "hello")                  # headless
        terminal = desk.terminal("claude-code")     # in a private tmux server
        terminal.submit("hello")
        desk.model.wait_for("hello")

A desk is one person's account: a home folder, a git project, and an environment that inherits
nothing. The programs on its PATH enter its network namespace, where only loopback exists, whoever
starts them. So a node that is given `desk.env` runs them safely too.
"""

import contextlib
import json
import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from mcp_node import hosts
from mcp_node.hosts.codex.wiring import listed_hooks
from tests.support.model import DEADLINE_S, Model
from tests.support.programs import FOLDER, PROGRAMS, SCRIPTS

MAIN_HOSTS = ("claude-code", "codex", "opencode")
API_KEY = "sk-ant-dummy-0000000000000000000000000000"

HEADLESS = {
    "claude-code": ["-p"],
    "codex": ["exec"],
    "opencode": ["run"],
    "gemini": ["-p", ""],
    "kimi-code": ["-p", "Answer this:", "--stdin"],
}
# What is on the screen once a host takes input.
READY = {
    "claude-code": "for shortcuts",
    "codex": "GPT-6.2-Sol",
    "opencode": "ctrl+p",
    "gemini": "Type your message",
    "kimi-code": "context:",
}

# Runs in a new namespace: hands back a socket that listens there, and keeps the namespace alive.
_KEEPER = """
import socket, subprocess, sys
subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
parent, listener = socket.socket(fileno=0), socket.create_server(("127.0.0.1", 0))
socket.send_fds(parent, [b"."], [listener.fileno()])
parent.recv(1)
"""


def until(condition, what):
    """The first true value of `condition()`. `what` is text, or a function that gives it."""
    deadline = time.monotonic() + DEADLINE_S
    while not (value := condition()):
        assert time.monotonic() < deadline, (
            f"waited in vain for {what() if callable(what) else what}"
        )
        time.sleep(0.05)
    return value


class Desk:
    def __init__(self, **environment):
        # Not under pytest's folder, whose long name would overflow a socket's path.
        self.root = Path(tempfile.mkdtemp(prefix="desk-")).resolve()
        self.home, self.project = self.root / "home", self.root / "project"
        for name in ("home", "project", "bin", "tmp", "run"):
            (self.root / name).mkdir(mode=0o700)
        self._line, theirs = socket.socketpair()
        with theirs:
            command = ["unshare", "--net", sys.executable, "-I", "-S", "-c", _KEEPER]
            self._keeper = subprocess.Popen(command, stdin=theirs)
        _, [listener], _, _ = socket.recv_fds(self._line, 1, 1)
        self.model = Model(socket.socket(fileno=listener))
        # Put this before a command to run it in the desk's network namespace.
        self.enter = [shutil.which("nsenter"), f"--net=/proc/{self._keeper.pid}/ns/net"]
        self.env = self._environment() | {name: str(value) for name, value in environment.items()}
        self._terminals = 0
        self._add_programs()
        self._configure()
        subprocess.run(["git", "init", "-qb", "main"], cwd=self.project, env=self.env, check=True)

    @classmethod
    def of(cls, node):
        """A desk at the device that this node runs on."""
        return cls(**{name: value for name, value in node.env.items() if name.startswith("MESH_")})

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def run(self, *command, stdin="", cwd=None, check=True, env=None):
        """Runs a command on the desk, such as `claude` or `mesh`, to its end."""
        done = subprocess.run(
            [*self.enter, *map(str, command)],
            input=stdin,
            cwd=cwd or self.project,
            env=self.env | (env or {}),
            capture_output=True,
            text=True,
            timeout=2 * DEADLINE_S,
        )
        assert not (check and done.returncode), f"{command}: {done.stdout}\n{done.stderr}"
        return done

    def commit(self):
        """Gives the project a first commit, which worktrees need."""
        who = ("-c", "user.name=Pat", "-c", "user.email=pat@example.org")
        self.run("git", *who, "commit", "--allow-empty", "--message", "Start")

    def ask(self, host, prompt, *arguments, **options):
        """Runs one headless turn. `arguments` follow `claude -p`, `codex exec` and the like."""
        program = hosts.package(host).PROGRAM
        return self.run(program, *HEADLESS[host], *arguments, stdin=prompt, **options)

    def terminal(self, host, *arguments, cwd=None, ready=None):
        """Starts the host as its user would, and returns once `ready` is on its screen."""
        self._terminals += 1
        terminal = Terminal(self, host, f"terminal{self._terminals}")
        command = shlex.join([hosts.package(host).PROGRAM, *map(str, arguments)])
        place = ["-s", terminal.name, "-x", "160", "-y", "50", "-c", cwd or self.project]
        self.tmux("new-session", "-d", *place, f"exec {command}")
        if host == "kimi-code":  # nothing in its config answers this ahead
            terminal.wait_for("Trust and continue")
            terminal.press("Enter")
        terminal.wait_for(ready or READY[host])
        return terminal

    def install(self, *names):
        """Runs `mesh install`, and trusts Codex's hooks as its user does at the next start."""
        self.run("mesh", "install", *(names := names or MAIN_HOSTS))
        if "codex" in names:
            with (self.home / ".codex/config.toml").open("a") as config:
                for hook in listed_hooks(self.env, self.project):
                    config.write(f'\n[hooks.state."{hook["key"]}"]\n')
                    config.write(f'trusted_hash = "{hook["currentHash"]}"\n')
        return self

    def tmux(self, *arguments, check=True):
        private = ["-S", self.root / "run/tmux", "-f", self.root / "tmux.conf"]
        return self.run("tmux", *private, *arguments, check=check).stdout

    def processes(self):
        """All that was started on this desk and still runs, daemons included."""
        namespace = os.readlink(f"/proc/{self._keeper.pid}/ns/net")
        assert namespace != os.readlink("/proc/self/ns/net")
        found = []
        for pid in set(psutil.pids()) - {self._keeper.pid}:
            with contextlib.suppress(OSError, psutil.Error):
                if os.readlink(f"/proc/{pid}/ns/net") == namespace:
                    found.append(psutil.Process(pid))
        return found

    def close(self):
        def none_left():
            processes = self.processes()
            for process in processes:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
            return not processes

        until(none_left, "the desk's processes to end")
        self.model.close()
        self._line.close()
        self._keeper.wait()
        shutil.rmtree(self.root, ignore_errors=True)

    def _environment(self):
        folders = [self.root / "bin", Path(shutil.which("node")).parent, "/usr/bin", "/bin"]
        return {
            "HOME": str(self.home),
            "PATH": os.pathsep.join(map(str, folders)),
            "TMPDIR": str(self.root / "tmp"),
            "XDG_RUNTIME_DIR": str(self.root / "run"),
            "TERM": "xterm-256color",
            "LANG": "C.UTF-8",
            "SHELL": "/bin/bash",
            "USER": "tester",
            "MESH_LISTEN": "127.0.0.1",
            "ANTHROPIC_API_KEY": API_KEY,
            "ANTHROPIC_BASE_URL": self.model.url("claude-code"),
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            "npm_config_offline": "true",
            "GEMINI_API_KEY": "dummy",
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
            "GOOGLE_GEMINI_BASE_URL": self.model.url("gemini"),
        }

    def _add_programs(self):
        for name, command in ({name: [path] for name, path in PROGRAMS.items()} | SCRIPTS).items():
            script = f'#!/bin/sh\nexec {shlex.join([*self.enter, *map(str, command)])} "$@"\n'
            self._write(self.root / "bin" / name, script).chmod(0o755)
        (self.root / "bin/mesh").symlink_to(Path(sys.executable).with_name("mesh"))
        self._write(self.root / "tmux.conf", _TMUX)

    def _configure(self):
        """Points each host at the mock model, and answers the questions of its first start."""
        model, project = self.model, str(self.project)
        state = {
            "hasCompletedOnboarding": True,
            "hasSeenAutoDefaultNudge": True,
            "customApiKeyResponses": {"approved": [API_KEY[-20:]], "rejected": []},
            "projects": {project: {"hasTrustDialogAccepted": True}},
        }
        self._write(".claude.json", state)
        # The default mode asks the vendor's service about each tool call, which no mock answers.
        self._write(".claude/settings.json", {"permissions": {"defaultMode": "default"}})
        self._write(".codex/config.toml", _CODEX.format(url=model.url("codex"), project=project))
        # Otherwise Codex copies its 400 MB here, to run its daemon from.
        daemon = self.home / ".codex/packages/app-server-daemon"
        daemon.mkdir(parents=True)
        (daemon / "current").symlink_to(next(FOLDER.glob("node_modules/@openai/codex-*/vendor/*")))
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": model.url("opencode") + "/v1", "apiKey": "dummy"},
            "models": {"m": {"variants": {"high": {"reasoningEffort": "high"}}}, "other": {}},
        }
        config = {"autoupdate": False, "model": "mock/m", "provider": {"mock": provider}}
        self._write(".config/opencode/opencode.json", config)
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "model": {"name": "gemini-2.5-flash"},
            "privacy": {"usageStatisticsEnabled": False},
        }
        self._write(".gemini/settings.json", settings)
        self._write(".kimi-code/config.toml", _KIMI.format(url=model.url("kimi-code")))

    def _write(self, path, content):
        path = self.home / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content, indent=2))
        return path


# A host that has crashed leaves its last words on the screen.
_TMUX = "set -g escape-time 0\nset -g exit-empty off\nset -g remain-on-exit on\n"

_CODEX = """\
model = "gpt-6.2-sol"
model_provider = "mock"
check_for_update_on_startup = false
# On a busy machine, wait for MCP servers for as long as they take.
mcp_optional_startup_grace_ms = 0

[tui]
animations = false

[analytics]
enabled = false

[model_providers.mock]
name = "mock"
base_url = "{url}/v1"
wire_api = "responses"

[projects."{project}"]
trust_level = "trusted"
"""

_KIMI = """\
default_model = "m"

[providers.mock]
type = "openai"
base_url = "{url}/v1"
api_key = "dummy"

[models.m]
provider = "mock"
model = "m"
max_context_size = 200000
"""


class Terminal:
    """A host in a tmux pane, seen and typed into as by its user."""

    def __init__(self, desk, host, name):
        self.desk, self.host, self.name = desk, host, name

    @property
    def process(self):
        pid = self.desk.tmux("display-message", "-pt", self.name, "#{pane_pid}")
        return psutil.Process(int(pid))

    def screen(self):
        lines = self.desk.tmux("capture-pane", "-pJt", self.name, check=False).splitlines()
        return "\n".join(line.rstrip() for line in lines if line.strip())

    def wait_for(self, text):
        until(lambda: text in self.screen(), lambda: f"{text!r} on this screen:\n{self.screen()}")

    def rest(self):
        """Waits for the turn to end. Its last words are on the screen before its hooks have run."""
        until(lambda: "interrupt" not in self.screen(), lambda: f"rest in:\n{self.screen()}")

    def press(self, *keys):
        self.desk.tmux("send-keys", "-t", self.name, *keys)

    def type(self, text):
        """Leaves one line of text in the input box."""
        before = self.screen().count(text)
        self.press("-l", "--", text)
        until(lambda: self.screen().count(text) > before, lambda: f"{text!r} in:\n{self.screen()}")

    def submit(self, text):
        self.type(text)
        # Hosts take an Enter that closely follows other keys for part of a paste.
        time.sleep(0.3)
        self.press("Enter")

    def close(self):
        """Closes the terminal's window."""
        self.desk.tmux("kill-session", "-t", self.name)
