"""Listing, searching and reading conversations, side by side with npm `@rjava/agent-bus`.

Both read the same generated home folder: 700 Claude Code and 300 Codex conversations of 500 KB,
in which about a tenth of the bytes is something said and the rest is tool output and bookkeeping.
"""

import itertools
import os
import random
import shutil
import subprocess
import tempfile
import time
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import psutil

from mcp_node.context.reader import indexer
from tests.benchmarks.measure import median_ms, overall, percentile, ratio, show, take_turns, timed
from tests.support.clients import StdioClient
from tests.support.nodes import Nodes, eventually
from tests.support.transcripts import ClaudeCode, Codex, lines, text_block

PEER = "@rjava/agent-bus@0.1.0"
SESSIONS = 1000
SESSION_BYTES = 500_000
RARE, COMMON, ABSENT = "zyzzyva", "the", "never said here"

chance = random.Random(6)
WORDS = [COMMON] + ["".join(chance.choices("etaoinshrdlucmfw", k=3 + n % 7)) for n in range(20_000)]
PROSE = " ".join(chance.choices(WORDS, [1 / (rank + 1) for rank in range(len(WORDS))], k=1_000_000))


def prose(length):
    start = chance.randrange(len(PROSE) - length)
    return PROSE[start : start + length]


def exchange(talk):
    """A request, a tool call with its output, and a reply."""
    request, output, reply = prose(200), prose(5000), prose(500)
    if isinstance(talk, Codex):
        return lines(
            talk.repeated("user", request),
            talk.item("UserMessage", text_block(request)),
            talk.item("CommandExecution", text_block(output)),
            talk.item("AgentMessage", {"type": "Text", "text": reply}),
            talk.repeated("assistant", reply),
        )
    return lines(
        talk.record("user", request, origin={"kind": "human"}),
        talk.record("assistant", [{"type": "tool_use", "name": "Read", "input": {"path": "a.py"}}]),
        talk.record("user", [{"type": "tool_result", "content": output}]),
        talk.record("assistant", [text_block(reply)]),
    )


def grow(talk, size):
    block = b""
    while len(block) < min(size, SESSION_BYTES):
        block += exchange(talk)
    for _ in range(max(1, size // len(block))):
        talk.append(block)
    return talk


def generate(home):
    talks = []
    for number in range(SESSIONS):
        cwd, day = (
            f"/work/project{number % 20}",
            f"2026/{1 + number // 350:02}/{1 + number % 28:02}",
        )
        talk = Codex(home, cwd, day=day) if number % 10 < 3 else ClaudeCode(home, cwd)
        talks.append(grow(talk, SESSION_BYTES).say(RARE if number % 333 == 5 else "thanks"))
        os.utime(talk.path, (time.time() - 600 * (SESSIONS - number),) * 2)
    names = ({"id": talk.id, "thread_name": "Work"} for talk in talks if talk.host == "codex")
    (home / ".codex/session_index.jsonl").write_bytes(lines(*names))
    return talks


def start_peer(folder, home):
    install = ["npm", "install", "--silent", "--ignore-scripts", "--prefix", folder, PEER]
    subprocess.run(install, check=True)
    command = [shutil.which("node"), f"{folder}/node_modules/@rjava/agent-bus/cli.mjs"]
    return StdioClient(command, {"HOME": str(home), "PATH": "/usr/bin:/bin"}, home)


def while_indexing(node, client):
    alice, bob = node.agent("alice"), node.agent("bob")

    def mail():
        time.sleep(0.002)
        began = time.perf_counter()
        alice.call("send_message", to_agent_name="bob", body="x" * 200)
        assert bob.call("get_inbox")["messages"]
        return time.perf_counter() - began

    client.call("list_sessions")
    quiet = [mail() for _ in range(1000)]
    began = time.perf_counter()
    assert not client.call("search_sessions", query=RARE)["complete"]
    first_s = time.perf_counter() - began
    children = psutil.Process(node.status()["pid"]).children()
    [background] = [child for child in children if indexer.__name__ in child.cmdline()]
    busy, peak, own_peak = [], 0, 0
    with suppress(psutil.NoSuchProcess):
        while True:
            busy += [mail() for _ in range(20)]
            own_peak = max(own_peak, background.memory_info().rss)
            peak = max(peak, sum(child.memory_info().rss for child in children))
    took_s = time.perf_counter() - began
    eventually(lambda: client.call("search_sessions", query=RARE)["complete"])
    size = sum(file.stat().st_size for file in (node.home / "search").iterdir())
    rows = [
        ["The first search answers in", f"{1000 * first_s:.0f} ms"],
        ["The index is complete after", f"{took_s:.1f} s"],
        ["Its size", f"{size / 1e6:.0f} MB"],
        ["Peak memory: indexer / with the reader", f"{own_peak / 1e6:.0f} / {peak / 1e6:.0f} MB"],
    ]
    for share in (0.5, 0.99):
        before, during = percentile(quiet, share), percentile(busy, share)
        figures = f"{1000 * before:.2f} / {1000 * during:.2f} ms, {during / before:.1f}x"
        rows.append([f"Send and read mail, p{100 * share:.0f}: before / meanwhile", figures])
    show("Indexing", ["measure", "figure"], rows)


def side_by_side(ours, theirs, talks, large):
    def ask(client, tool, arguments):
        reply = client.request("tools/call", {"name": tool, "arguments": arguments})["result"]
        assert not reply.get("isError"), reply

    def row(title, tool, our_calls, their_calls=None, each=5):
        sides = {"ours": (ours, our_calls), "theirs": (theirs, their_calls or our_calls)}
        samplers = {
            side: timed(partial(lambda c, calls: ask(c, tool, next(calls)), c, itertools.cycle(a)))
            for side, (c, a) in sides.items()
        }
        taken = take_turns(samplers, rounds=4, each=each)
        figures = (f"{1000 * overall(taken[side]):.2f}" for side in sides)
        return [title, *figures, ratio(taken["theirs"], taken["ours"])]

    def reads(title, chosen):
        agent = chosen[0].host.removesuffix("-code")
        calls = [{"session_id": talk.id} for talk in chosen]
        return row(title, "read_session", calls, [call | {"agent": agent} for call in calls], 40)

    hits = ours.call("search_sessions", query=RARE)["hits"]
    assert len(hits) == sum(talk.said[0]["text"] == RARE for talk in talks)
    yield row("List 30", "list_sessions", [{"limit": 30}])
    yield row("List 200", "list_sessions", [{"limit": 200}])
    for title, query in (("rare word", RARE), ("absent phrase", ABSENT), ("common word", COMMON)):
        yield row(f"Search, {title}", "search_sessions", [{"query": query, "limit": 20}])
    for host in ("claude-code", "codex"):
        yield reads(f"Read 20 messages, {host}", [talk for talk in talks if talk.host == host])
    yield reads("Read 20 messages of 20 MB", [large()])


def main():
    with tempfile.TemporaryDirectory() as folder, Nodes(folder) as nodes:
        node = nodes.start()
        home = node.user_home
        talks = generate(home)
        os.sync()
        ours = node.stdio()
        while_indexing(node, ours)
        with closing(start_peer(Path(folder, "peer"), home)) as theirs:
            rows = side_by_side(ours, theirs, talks, lambda: grow(ClaudeCode(home), 20_000_000))
            show("Calls over stdio, p50 in ms", ["call", "teammesh", "agent-bus", "ratio"], rows)
        giant = grow(ClaudeCode(home), 660_000_000)
        tail_ms = median_ms(lambda: ours.call("read_session", session_id=giant.id), 200)
        show("One transcript of 660 MB", ["call", "p50"], [["Read its tail", f"{tail_ms:.2f} ms"]])


if __name__ == "__main__":
    main()
