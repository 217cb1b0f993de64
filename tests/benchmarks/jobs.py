"""What `ask_agent` adds to running a host directly: `python -m tests.benchmarks.jobs`.

Both ways run the real program against the mock model, in turns, from the prompt until the answer is
in hand and the program has exited. The direct run is read-only too, and has no MCP server.
"""

import statistics
import tempfile
import time
from pathlib import Path

from tests.support.hosts import Desk
from tests.support.jobs import office
from tests.support.nodes import Nodes

DIRECT = {
    "claude-code": ["--restricted", "--tools=Read,Grep,Glob", "--strict-mcp-config"],
    "codex": ["--sandbox", "read-only"],
    "opencode": ["--title", "Direct"],
}
ROUNDS = {"claude-code": 40, "codex": 15, "opencode": 15}


def milliseconds(run):
    started = time.perf_counter()
    assert run().strip() == "OK."
    return (time.perf_counter() - started) * 1000


def compare(label, desk, host, client, **where):
    ways = (
        lambda: desk.ask(host, "Hello.", *DIRECT[host]).stdout,
        lambda: client.call("ask_agent", agent=host, prompt="Hello.", **where)["answer"],
    )
    _warm_up, *rounds = [[milliseconds(way) for way in ways] for _ in range(ROUNDS[host] + 1)]
    direct, asked = (statistics.median(column) for column in zip(*rounds, strict=True))
    low, added, high = statistics.quantiles([ours - theirs for theirs, ours in rounds])
    print(
        f"{label:28} direct {direct:6.0f} ms   ask_agent {asked:6.0f} ms   "
        f"added {added:+5.0f} ms (quartiles {low:+.0f} to {high:+.0f}, {len(rounds)} pairs)",
        flush=True,
    )


def main():
    with Desk() as desk, tempfile.TemporaryDirectory() as folder, Nodes(Path(folder)) as nodes:
        laptop, station = office(nodes, desk, "laptop", "station")
        station.run("allow", "laptop", "run", "--in", desk.project, "--yes")
        beside = station.agent("beside")
        for host in DIRECT:
            compare(host, desk, host, beside)
        afar = laptop.agent("afar")
        compare("claude-code, another device", desk, "claude-code", afar, device="station")


if __name__ == "__main__":
    main()
