"""The official MCP conformance suite, against the HTTP door."""

import json
import select
import socket
import socketserver
import subprocess
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import pytest

from tests.support.programs import SCRIPTS

pytestmark = pytest.mark.hosts

# The others ask for resources, prompts, logging or completion, which we do not offer, or for tools
# that exist only in the suite's own example server.
APPLICABLE = (
    "server-initialize",
    "ping",
    "tools-list",
    "server-sse-multiple-streams",
    "dns-rebinding-protection",
)


@contextmanager
def with_token(node):
    """The suite cannot send a token, so it goes through a forwarder that adds ours."""
    door = urlsplit(node.status()["mcp_url"])
    signed = f" HTTP/1.1\r\nAuthorization: Bearer {node.token}\r\n".encode()

    class Forward(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection((door.hostname, door.port)) as inner, suppress(OSError):
                other = {inner: self.request, self.request: inner}
                while data := (end := select.select(list(other), [], [])[0][0]).recv(1 << 16):
                    other[end].sendall(data.replace(b" HTTP/1.1\r\n", signed))

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Forward) as server:
        threading.Thread(target=server.serve_forever, args=(0.1,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}/mcp"
        finally:
            server.shutdown()


def test_the_server_scenarios_that_apply_pass(node, tmp_path):
    with with_token(node) as url:
        command = [*SCRIPTS["conformance"], "server", "--url", url, "--output-dir", tmp_path]
        subprocess.run(command, env=node.env, cwd=tmp_path, capture_output=True, timeout=200)

    for scenario in APPLICABLE:
        [report] = tmp_path.glob(f"server-{scenario}-2*/checks.json")
        checks = [check for check in json.loads(report.read_text()) if check["status"] != "INFO"]
        assert {check["status"] for check in checks} == {"SUCCESS"}, checks
