"""What a host pays for the mesh, and how soon it is woken: `python -m tests.benchmarks.hosts`."""

import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from tests.support.hosts import MAIN_HOSTS, Desk
from tests.support.letters import send
from tests.support.model import Call, Say
from tests.support.nodes import MESH, TEAM, Nodes

STARTS = 40
WAKES = 7


def report(what, seconds, target_ms):
    median, worst = statistics.median(seconds) * 1000, max(seconds) * 1000
    print(f"{what:<48} median {median:6.1f} ms, worst {worst:6.1f} ms (target {target_ms})")


def idle_hook(node):
    client = node.stdio(program="codex-mcp-client")
    client.call("register_agent", name="idle", _meta={"threadId": "one"})
    event = json.dumps({"hook_event_name": "UserPromptSubmit", "session_id": "one", "prompt": "go"})
    seconds = []
    for _ in range(STARTS):
        began = time.perf_counter()
        said = subprocess.check_output(
            [MESH, "hook", "codex"], input=event, env=node.env, text=True
        )
        seconds.append(time.perf_counter() - began)
        assert not said
    report("idle hook, whole process", seconds, 40)


def relay_start(node):
    seconds, sizes = [], []
    for _ in range(STARTS):
        began = time.perf_counter()
        client = node.stdio()
        assert client.request("tools/list")["result"]["tools"]
        seconds.append(time.perf_counter() - began)
        sizes.append(psutil.Process(client.process.pid).memory_info().rss)
        client.close()
    report("mesh mcp, spawn to tool list", seconds, 50)
    print(f"{'mesh mcp, resident memory':<48} {max(sizes) / 1e6:.1f} MB (target 15)")


def wake(sender, node, host):
    with Desk.of(node) as desk:
        terminal = desk.install(host).terminal(host)
        desk.model.on("Register", Call("register_agent", name=host, team=TEAM), Say("Ready"))
        terminal.submit("Register")
        terminal.wait_for("Ready")
        sender.sees(address := f"{host}:{node.name}")
        woken = desk.model.on("[mesh] Wake", Call("get_inbox"))
        seconds = []
        for count in range(1, WAKES + 1):
            time.sleep(1.5)  # the wake of a host that has come to rest
            began = time.time()
            send(sender, address)
            woken.wait(count)
            seconds.append(woken.requests[-2].at - began)
    report(f"send to {host}'s model request, two nodes", seconds, 500)


def main():
    with tempfile.TemporaryDirectory() as folder, Nodes(Path(folder)) as nodes:
        sender, node = nodes.mesh("a", "b")
        idle_hook(node)
        relay_start(node)
        for host in MAIN_HOSTS:
            wake(sender, node, host)


if __name__ == "__main__":
    main()
