"""How fast a revocation spreads, and what a large roster costs.

python -m tests.benchmarks.keys
"""

import tempfile
import time
from statistics import median

from mesh.errors import MeshError
from tests.support.keys import peers, problems
from tests.support.nodes import Nodes, eventually
from tests.support.rosters import admit, appoint, revoke, roster_of

DEVICES = 10
REVOCATIONS = 5
LARGE = 1000


def revocation(nodes):
    admin, *members = nodes.mesh(*(f"n{number}" for number in range(DEVICES)))
    heard_ms, cut_off_ms = [], []
    for _ in range(REVOCATIONS):
        lost = members.pop()
        try:
            admin.call("revoke_key", device=lost.name)
        except MeshError as question:
            consequence = question.message

        began = time.perf_counter()
        revoked = admin.call("revoke_key", device=lost.name, confirmed=consequence)
        heard_ms.append((time.perf_counter() - began) * 1000)
        assert len(revoked["heard"]) == len(members), revoked
        eventually(lambda: is_cut_off(lost), every_s=0.002)  # noqa: B023
        cut_off_ms.append((time.perf_counter() - began) * 1000)
        lost.down()

    print(f"{REVOCATIONS} revocations, starting from {DEVICES} nodes on loopback. Until")
    for what, times in (
        ("every member has confirmed it", heard_ms),
        ("the device knows why, and has no link left", cut_off_ms),
    ):
        print(f"  {what}: {median(times):.0f} ms (worst {max(times):.0f} ms)")


def is_cut_off(node):
    return "revoked" in problems(node) and not any(peers(node).values())


def large_roster():
    raws = [appoint("a").raw, *(admit("a", f"n{number}").raw for number in range(LARGE - 1))]
    news = revoke("a", "n0").raw
    began = time.perf_counter()
    roster = roster_of().merged(raws)
    verified = time.perf_counter()
    roster.merged([news])
    print(
        f"A roster of {len(roster.members):,} devices is {sum(map(len, raws)) / 1000:.0f} KB, "
        f"takes {(verified - began) * 1000:.0f} ms to verify, and "
        f"{(time.perf_counter() - verified) * 1000:.0f} ms to change"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="mesh-") as folder, Nodes(folder) as started:
        revocation(started)
    large_roster()
