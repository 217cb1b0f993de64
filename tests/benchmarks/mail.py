"""Mail, side by side with cross-agent-teams-mcp and hcom, on default settings."""

import argparse
import json
import tempfile

import psutil

from tests.benchmarks.lean import LeanClient
from tests.benchmarks.measure import overall, ratio, show, take_turns, timed
from tests.benchmarks.rivals import BODY, Hcom, Teammesh, Xats
from tests.support.nodes import Nodes

STORED = 10_000
ROUNDS = 8


def compare(title, rivals, job, *, each, shares=(0.5,), rate=False):
    """Rows of the table: each of our doors against the fastest peer."""
    able = {name: getattr(rival, job)() for name, rival in rivals.items() if hasattr(rival, job)}
    slow = {"hcom": able.pop("hcom")} if "hcom" in able else {}
    taken = take_turns(able, rounds=ROUNDS, each=each) | take_turns(slow, rounds=ROUNDS, each=10)
    peers = [name for name in taken if name not in ("stdio", "http")]

    def figure(name, share):
        if name not in taken:
            return ""
        seconds = overall(taken[name], share)
        return f"{1 / seconds:,.0f}/s" if rate else f"{1000 * seconds:.2f} ms"

    for share in shares:
        fastest = min(peers, key=lambda name: overall(taken[name], share), default=None)
        for door in ("stdio", "http"):
            yield [
                f"{title}{'' if rate else f', p{share * 100:.0f}'}",
                door,
                *(figure(name, share) for name in (door, "xats", "hcom")),
                ratio(taken[fastest], taken[door], share) if fastest else "",
            ]


def sizes(near, xats):
    def listed(client):
        return len(json.dumps(client.request("tools/list")["result"], separators=(",", ":")))

    def megabytes(pid):
        return psutil.Process(pid).memory_info().rss / 1e6

    their_list = xats and listed(LeanClient(xats.url))
    for title, ours, theirs in (
        ("Tool list in bytes, all tools", listed(near.stdio()), their_list),
        ("Tool list in bytes, `mail`", listed(near.stdio("--tools", "mail")), their_list),
        (
            f"MB resident after {STORED:,} messages",
            megabytes(near.status()["pid"]),
            xats and megabytes(xats.pid),
        ),
    ):
        yield [
            title,
            f"{ours:,.0f}",
            *([f"{theirs:,.0f}", f"{ours / theirs:.2f}"] if theirs else []),
        ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--xats", metavar="URL", help="/mcp of a freshly started daemon on loopback"
    )
    parser.add_argument("--no-hcom", action="store_true", help="do not install and measure hcom")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Nodes(folder) as nodes:
        near, far = nodes.mesh("near", "far")
        rivals = {door: Teammesh(near, far, door) for door in ("stdio", "http")}
        if args.xats:
            rivals["xats"] = Xats(args.xats)
            rivals["xats"].fill(STORED)
        if not args.no_hcom:
            rivals["hcom"] = Hcom(tempfile.mkdtemp(dir=folder))
        rivals["stdio"].fill(STORED)
        show(
            "Size",
            ["Measure", "teammesh", "xats", "Ours / theirs"],
            list(sizes(near, rivals.get("xats"))),
        )
        # The flood comes last: it stores far more, and the peer's inbox slows down with that.
        rows = [
            *compare("Inbox page of 20", rivals, "inbox_page", each=10),
            *compare(
                "Send to a waiting agent", rivals, "until_received", each=200, shares=(0.5, 0.99)
            ),
            *compare("Send call", rivals, "send", each=200),
            *compare("8 senders", rivals, "per_message", each=1, rate=True),
        ]
        show(
            "Mail", ["Measure", "Door", "teammesh", "xats", "hcom", "Faster than the fastest"], rows
        )

        commands = {
            "mesh send": timed(lambda: near.run("send", "sink", BODY, "--team", "stdio")),
            "mesh status": timed(lambda: near.run("status")),
        } | ({"hcom send": rivals["hcom"].send()} if "hcom" in rivals else {})
        taken = take_turns(commands, rounds=ROUNDS, each=5)
        show(
            "Whole commands",
            ["Command", "p50"],
            [[n, f"{1000 * overall(t):.0f} ms"] for n, t in taken.items()],
        )


if __name__ == "__main__":
    main()
