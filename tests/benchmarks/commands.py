"""Every command as a whole process, printing for a person: `python -m tests.benchmarks.commands`.

Jobs run the real Claude Code against the mock model, so the suite needs root on Linux.
"""

import json
import shlex
import tempfile
from pathlib import Path

from mcp_node.cli.command import COMMANDS
from mcp_node.cli.main import groups
from tests.benchmarks.measure import Stopwatch, show
from tests.support.hosts import Desk
from tests.support.jobs import Asker, office
from tests.support.keys import begin, first_knock, links
from tests.support.nodes import TEAM, Nodes, eventually
from tests.support.transcripts import Codex

ROUNDS = 5
MEMBERSHIP_ROUNDS = 3
# It would stop a service of whoever runs the benchmark. `service install` is timed as a dry run.
UNTIMED = {"service uninstall"}
PLAIN = f"""
    status; logs; token; mcp; peer list; peer ping laptop; key show; key rotate; key log; agents;
    teams; team local {TEAM}; team share {TEAM}; team delete {TEAM}; inbox; log; call list_agents;
    send worker hello --team {TEAM}; tasks; leases; leases check; leases install-hook;
    worktree worker; sessions; search flaky; allow laptop read --team {TEAM}; grants; deny laptop;
    jobs; mute laptop; unmute laptop; service install --dry-run; ui --no-open; completion bash
"""

watch = Stopwatch()


def run(node, *words, stdin="", may_fail=False):
    name = next(name for name in (" ".join(words[:2]), words[0]) if name in COMMANDS)
    done = watch(name, lambda: node.shell(*words, "--yes", stdin=stdin))
    assert may_fail or done.returncode == 0, (words, done.stdout, done.stderr)
    return done.stdout


def daily(station, laptop, worker, thread):
    task = worker.call("create_task", title="Refunds")["task_id"]
    worker.call("claim_task", task_id=task)
    lease = worker.call("reserve_resources", resources=["component:refunds"])["lease_id"]
    sent = worker.call("send_message", to_agent_name="worker", body="hello")["message_id"]
    for line in PLAIN.split(";"):
        run(station, *shlex.split(line))
    run(station, "trace", sent)
    run(station, "read", thread.id)
    run(station, "leases", "break", lease)
    run(station, "tasks", "release", task)
    run(station, "tasks", "cancel", task)
    run(station, "peer", "address", "laptop", laptop.address)
    run(station, "install", "claude-code")
    event = {"hook_event_name": "UserPromptSubmit", "session_id": "one", "cwd": "/"}
    run(station, "hook", "claude-code", stdin=json.dumps(event))
    run(station, "doctor", may_fail=True)  # the other hosts are not connected
    run(station, "uninstall", "claude-code")
    asker = Asker(station, "asker")
    job = asker.ask("Hello.")["job_id"]
    run(station, "jobs", "show", job)
    run(station, "jobs", "follow", job)
    run(station, "jobs", "cancel", asker.dispatch("Hello."))


def membership(nodes):
    admin, member, knocker, added = (nodes.add(name) for name in "abcd")
    run(admin, "up")
    words = run(admin, "init", "team").split("nowhere:")[1].split()[:24]
    run(admin, "invite")
    at = ("--address", admin.address)
    run(member.up(), "join", admin.call("create_invite")["code"], *at)
    mesh = admin.status()["mesh"]["id"]
    with begin(knocker.up(), "join", "--mesh", mesh, *at, "--yes"):
        run(admin, "approve", first_knock(admin)["fingerprint"])
    links(admin, "b", "c")
    run(admin, "peer", "add", added.up().call("show_key")["key"], "--name", "d")
    run(admin, "key", "revoke", "d")
    run(admin, "key", "appoint", "b", stdin=" ".join(words))
    run(admin, "key", "replace", "--keep", "all", "--undo", "none", stdin=" ".join(words))
    backup = knocker.user_home / "backup"
    run(knocker, "backup", str(backup), stdin="a long passphrase")
    run(knocker, "down")
    restored = nodes.start("e")
    run(restored, "restore", str(backup), stdin="a long passphrase")
    run(restored, "key", "recover", stdin=" ".join(words))
    run(member, "leave", stdin=" ".join(words))
    run(member, "demo")


def main():
    list(groups())
    with Desk() as desk, tempfile.TemporaryDirectory() as folder, Nodes(Path(folder)) as nodes:
        laptop, station = office(nodes, desk, "laptop", "station")
        desk.commit()
        thread = Codex(desk.home, desk.project).say("The flaky test.", "Fixed.")
        worker = station.agent("worker")
        eventually(lambda: worker.call("search_sessions", query="flaky")["complete"])
        for _ in range(ROUNDS):
            daily(station, laptop, worker, thread)
    for _ in range(MEMBERSHIP_ROUNDS):
        with tempfile.TemporaryDirectory() as folder, Nodes(Path(folder)) as nodes:
            membership(nodes)
    rows = [[f"`mesh {name}`", watch.median_ms(name)] for name in COMMANDS if name not in UNTIMED]
    show("Every command, median ms", ["Command", "ms"], rows)


if __name__ == "__main__":
    main()
