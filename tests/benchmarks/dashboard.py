"""What the dashboard costs on 1,000,000 messages: its calls, and mail's speed during a search."""

import sqlite3
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import psutil

from tests.support.nodes import Nodes

STORED = 1_000_000
BODY = "The refund form is ready for review, and the tests pass on my branch. " * 3


def fill(node):
    """Copy one real message that has been read, with ids of their own."""
    node.call("get_inbox", who="reader")
    node.call("send_message", who="writer", to_agent_name="reader", body=BODY)
    node.call("get_inbox", who="reader")
    node.down()
    with closing(sqlite3.connect(node.home / "mesh.db")) as database, database:
        for table in ("messages", "copies"):
            _, *names = (row[1] for row in database.execute(f"PRAGMA table_info({table})"))
            values = ("printf('%032x', n)" if name == "id" else name for name in names)
            database.execute(
                f"WITH RECURSIVE count(n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM count "
                f"WHERE n < {STORED}) INSERT INTO {table} SELECT n, {', '.join(values)} "
                f"FROM count, (SELECT * FROM {table} LIMIT 1)"
            )
    node.up()


def timed_ms(work):
    began = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - began)


def search_all(node, query):
    before = None
    while before := node.call("find_messages", query=query, before=before)["next_before"]:
        pass


def processor_s(node):
    """What the node has used so far: in all, and on its loop, which is its first thread."""
    used = [t.user_time + t.system_time for t in psutil.Process(node.status()["pid"]).threads()]
    return sum(used), used[0]


def sends(agent, going_on):
    """The times of sends, a millisecond apart, as p50 / p99 / worst."""
    times = []
    while going_on(len(times)):
        times.append(
            timed_ms(lambda: agent.call("send_message", to_agent_name="reader", body=BODY))
        )
        time.sleep(0.001)
    cuts = statistics.quantiles(times, n=100)
    return f"{cuts[49]:.2f} / {cuts[98]:.2f} / {max(times):.1f} ms (n={len(times)})"


def main():
    with tempfile.TemporaryDirectory(prefix="mesh-") as folder, Nodes(folder) as nodes:
        fill(node := nodes.start())
        newest = list(range(STORED - 30, STORED))
        for name, arguments in {
            "list_conversations": {},
            "find_messages": {"query": "refund"},
            "show_messages": {"event_ids": newest},
            "read_log": {"limit": 8},
        }.items():
            times = [timed_ms(partial(node.call, name, **arguments)) for _ in range(15)]
            print(f"{name}: {statistics.median(times):.1f} ms")

        for query in ("absent", "отсутствует"):
            before = processor_s(node)
            wall_s = timed_ms(partial(search_all, node, query)) / 1000
            whole, loop = (now - then for now, then in zip(processor_s(node), before, strict=True))
            print(f"all for {query}: {wall_s:.1f} s; CPU {whole:.2f} s, the loop's {loop:.2f} s")

        agent = node.agent("sender")
        print("send, p50 / p99 / worst:", sends(agent, lambda count: count < 1000))
        with ThreadPoolExecutor() as pool:
            search = pool.submit(search_all, node, "absent")
            print("the same during a search:", sends(agent, lambda _: not search.done()))


if __name__ == "__main__":
    main()
