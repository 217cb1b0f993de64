"""A scriptable stand-in for the model, which every real host can talk to.

    script = model.on("register me", Call("register_agent", name="backend"), Say("Done."))
    terminal.submit("Please register me")
    [registered] = script.wait()

A script starts whenever its cue is in what the model has not yet answered, and takes its next step
when the result of its last tool call comes back. Anything else is answered with "OK.".
A step may also be a function from the `Request` to a step.
"""

import json
import threading
import time
import uuid
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.dialects import DIALECTS

DEADLINE_S = 90


@dataclass
class Say:
    """Ends the turn with this text."""

    text: str


@dataclass
class Fail:
    """Answers with an HTTP error, which hosts do not retry if it is 400."""

    status: int = 400
    message: str = "The mock model refused."


@dataclass
class Hold:
    """Keeps the request open until `release()`, then goes on to the next step."""

    reached: threading.Event = field(default_factory=threading.Event)
    released: threading.Event = field(default_factory=threading.Event)

    def wait(self):
        assert self.reached.wait(DEADLINE_S), "no request reached the hold"

    def release(self):
        self.released.set()


@dataclass
class Tool:
    """Calls a tool by the host's own name for it. For Codex that is `namespace.name`."""

    name: str
    arguments: dict | str

    def for_host(self, host):
        return self.name, self.arguments


class Call:
    """Calls one of the mesh's tools, whatever the host calls it."""

    def __init__(self, tool, /, **arguments):
        self.tool, self.arguments = tool, arguments

    def for_host(self, host):
        prefixes = {"codex": "mcp__mesh.", "opencode": "mesh_", "gemini": "mcp_mesh_"}
        return prefixes.get(host, "mcp__mesh__") + self.tool, self.arguments


@dataclass
class Shell:
    """Runs a command with the host's shell tool."""

    command: str

    def for_host(self, host):
        if host == "codex":
            return "exec_command", {"cmd": self.command}
        name = {"opencode": "bash", "gemini": "run_shell_command"}.get(host, "Bash")
        return name, {"command": self.command, "description": "A test command"}


@dataclass
class Write:
    """Creates a file with the host's editing tool."""

    path: object
    content: str = "written\n"

    def for_host(self, host):
        if host == "codex":
            lines = "".join(f"+{line}\n" for line in self.content.splitlines())
            patch = f"*** Begin Patch\n*** Add File: {self.path}\n{lines}*** End Patch\n"
            return "apply_patch", patch
        name = {"opencode": "write", "gemini": "write_file"}.get(host, "Write")
        key = {"opencode": "filePath", "kimi-code": "path"}.get(host, "file_path")
        return name, {key: str(self.path), "content": self.content}


@dataclass
class Read:
    """Reads a file with the host's reading tool, which in Codex is the shell."""

    path: object

    def for_host(self, host):
        if host == "codex":
            return Shell(f"cat '{self.path}'").for_host(host)
        name = {"opencode": "read", "gemini": "read_file"}.get(host, "Read")
        key = {"opencode": "filePath", "kimi-code": "path"}.get(host, "file_path")
        return name, {key: str(self.path)}


class Request:
    """What a host sent to the model."""

    def __init__(self, host, headers, body):
        dialect = DIALECTS[host]
        self.at = time.time()
        self.host, self.headers, self.body = host, headers, body
        self.model = body.get("model")
        self.effort = dialect.effort(body)
        self.tools = dialect.tools(body)
        self.entries = dialect.entries(body)
        spoken = max((n for n, entry in enumerate(self.entries) if entry.from_model), default=-1)
        unanswered = self.entries[spoken + 1 :]
        # The tool results, and all other text, that came after the model last spoke.
        self.results = {entry.answers: entry.text for entry in unanswered if entry.answers}
        self.fresh = "\n".join(entry.text for entry in unanswered if not entry.answers)

    def __contains__(self, text):
        """Whether the text is anywhere in the request, history and system prompt included."""
        return json.dumps(text)[1:-1] in json.dumps(self.body)

    def __repr__(self):
        return f"<{self.host}: {self.fresh[-300:]!r} {self.results}>"


class Script:
    def __init__(self, model, cue, steps, host):
        self.model, self.cue, self.steps, self.host = model, cue, steps, host
        self.requests = []
        self.results = []
        self.finished = 0

    def wait(self, times=1):
        """The text of every tool result so far, once the script has run through `times` times."""
        self.model.wait_until(lambda: self.finished >= times, f"the script for {self.cue!r}")
        return list(self.results)


def parsed(result):
    """The JSON object in a tool result, without the words that hosts put around it."""
    value, _ = json.JSONDecoder().raw_decode(result, result.index("{"))
    return value.get("structuredContent", value)


class Model:
    """Serves on `listener`, a listening socket, at `url(host)`."""

    def __init__(self, listener):
        # Side requests, for a title or without tools, are answered but not recorded.
        self.requests = []
        self._scripts = []
        self._continuations = {}
        self._changed = threading.Condition()
        self._server = ThreadingHTTPServer(listener.getsockname(), _Handler, False)
        self._server.socket.close()
        self._server.socket = listener
        self._server.model = self
        threading.Thread(target=self._server.serve_forever, args=(0.1,), daemon=True).start()

    def url(self, host):
        return f"http://127.0.0.1:{self._server.server_address[1]}/{host}"

    def on(self, cue, *steps, host=None):
        """Adds a script. Where several cues match, the newest script runs."""
        self._scripts.insert(0, script := Script(self, cue, steps, host))
        return script

    def wait_for(self, text, *, host=None, after=0):
        """The first request from number `after` on that brings `text`, typed or from a tool."""

        def found():
            for request in self.requests[after:]:
                news = (request.fresh, *request.results.values())
                if host in (None, request.host) and any(text in part for part in news):
                    return request
            return None

        return self.wait_until(found, f"a request with {text!r}")

    def wait_until(self, condition, what):
        with self._changed:
            found = self._changed.wait_for(condition, DEADLINE_S)
        assert found, f"the model never saw {what}; its last requests: {self.requests[-4:]}"
        return found

    def close(self):
        for step in (step for script in self._scripts for step in script.steps):
            if isinstance(step, Hold):
                step.release()
        self._server.shutdown()
        self._server.server_close()

    def answer(self, request, reply_id):
        if not request.tools or "title" in json.dumps(request.body.get("text", {})):
            return Say("A title")
        with self._changed:
            script, position = self._place_in_script(request)
            self.requests.append(request)
            self._changed.notify_all()
        if script is None:
            return Say("OK.")
        steps = (*script.steps, Say("OK."))
        while isinstance(steps[position], Hold):
            steps[position].reached.set()
            steps[position].released.wait()
            position += 1
        step = steps[position](request) if callable(steps[position]) else steps[position]
        with self._changed:
            if isinstance(step, Say | Fail):
                script.finished += 1
            else:
                self._continuations[reply_id] = script, position + 1
            self._changed.notify_all()
        return step

    def _place_in_script(self, request):
        for call_id, result in request.results.items():
            # Gemini CLI puts the tool's name before the id.
            if place := self._continuations.pop(call_id.rpartition("__")[2], None):
                place[0].requests.append(request)
                place[0].results.append(result)
                return place
        for script in self._scripts:
            if script.cue in request.fresh and script.host in (None, request.host):
                script.requests.append(request)
                return script, 0
        return None, 0


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        host = self.path.split("/")[1]
        dialect = DIALECTS[host]
        if not self.path.partition("?")[0].endswith(dialect.path):
            return self._fail(Fail(404, f"The mock model has no {self.path}."))
        body, reply_id = json.loads(content), f"call_{uuid.uuid4().hex[:20]}"
        step = self.server.model.answer(Request(host, self.headers, body), reply_id)
        if isinstance(step, Fail):
            return self._fail(step)
        if isinstance(step, Say):
            return self._send(200, "text/event-stream", dialect.say(body, reply_id, step.text))
        events = dialect.call(body, reply_id, *step.for_host(host))
        return self._send(200, "text/event-stream", events)

    def _fail(self, step):
        error = {"type": "invalid_request_error", "message": step.message}
        self._send(step.status, "application/json", json.dumps({"type": "error", "error": error}))

    def _send(self, status, content_type, text):
        content = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def handle(self):
        try:
            super().handle()
        except ConnectionError:
            # Hosts hang up on a request when they are interrupted.
            self.close_connection = True

    def log_message(self, *_):
        pass
