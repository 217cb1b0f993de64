"""Every tool, through each door that offers it: `python -m tests.benchmarks.tools`.

A round is a story that calls each tool once, in a mesh of two. Jobs run the real Claude Code
against the mock model, so the suite needs root on Linux.
"""

import json
import tempfile
from pathlib import Path

from tests.benchmarks.lean import LeanClient
from tests.benchmarks.measure import Stopwatch, show
from tests.benchmarks.rivals import BODY
from tests.support.hosts import Desk
from tests.support.jobs import office
from tests.support.nodes import TEAM, Nodes, eventually
from tests.support.transcripts import Codex

ROUNDS = {"stdio": 30, "http": 30, "cli": 5}
JOB_ROUNDS = 5
CODEX = "codex-mcp-client"


class Seat:
    """An agent with a worktree and a stored Codex conversation, whose calls go through one door."""

    def __init__(self, desk, node, door):
        self.node, self.name, self.watch = node, door, Stopwatch()
        self.folder = desk.root / door
        desk.run("git", "worktree", "add", self.folder)
        (self.folder / "notes.md").write_text(BODY * 100)
        self.thread = Codex(desk.home, self.folder).say(*["The flaky test.", BODY] * 20)
        if door == "http":
            self.client = LeanClient(node.status()["mcp_url"], node.token, program=CODEX)
        else:
            self.client = node.stdio(program=CODEX, cwd=self.folder)
        self.profile = {"name": door, "team": TEAM, "project_dir": str(self.folder)}
        self.register()

    def register(self):
        self._over_mcp("register_agent", **self.profile)

    def __call__(self, tool, /, **arguments):
        through = self._as_command if self.name == "cli" else self._over_mcp
        return self.watch(tool, lambda: through(tool, **arguments))

    def _over_mcp(self, tool, /, **arguments):
        return self.client.call(tool, _meta={"threadId": self.thread.id}, **arguments)

    def _as_command(self, tool, /, **arguments):
        who = ("--as", self.name, "--team", TEAM)
        return self.node.run("call", tool, json.dumps(arguments), *who, cwd=self.folder)


def mail(call, colleague):
    call("unregister_self")
    call("register_agent", **call.profile)
    call.register()
    call("list_agents")
    about = {
        "message_id": call("send_message", to_agent_name="afar:laptop", body=BODY)["message_id"]
    }
    call("get_delivery_status", **about)
    sent = call("send_message_by_id", to_agent_id=colleague.registered["agent_id"], body=BODY)
    call("withdraw_message", message_id=sent["message_id"])
    call("broadcast", body=BODY, auto_poke=False)
    call("broadcast_to_role", to_role="default", body=BODY, auto_poke=False)
    call("send_files", to_agent_name="afar:laptop", paths=[str(call.folder / "notes.md")])
    received = colleague.call("send_message", to_agent_name=call.name, body=BODY, auto_poke=False)
    call("get_inbox")
    call("acknowledge_message", message_id=received["message_id"])


def work(call, colleague):
    task = {"task_id": call("create_task", title="Refunds", description=BODY)["task_id"]}
    call("recommend_agents", **task)
    call("claim_task", **task)
    call("publish_plan", summary=BODY, resources=["path:src/refunds/**"], **task)
    call("reserve_resources", resources=["path:src/refunds/**"])
    colleague.call("reserve_resources", resources=["component:checkout"])
    report = call("report_progress", summary=BODY, changed_resources=["component:checkout"], **task)
    call("resolve_conflict", conflict_id=report["conflicts"][0]["conflict_id"], resolution=BODY)
    call("get_project_state")
    colleague.call("release_resources")
    call("release_resources")
    call("complete_task", summary=BODY, **task)


def context(call, colleague):
    call("list_sessions")
    assert call("search_sessions", query="flaky test")["hits"]
    call("read_session", session_id=call.thread.id)
    call("share_session", shared=True)
    call("sync_brief", brief=BODY)
    call("list_teams")
    call("handoff_session", to_agent="colleague:station", session_id=call.thread.id)


def jobs(call, colleague):
    where = {"agent": "claude-code", "cwd": str(call.folder)}
    call("dispatch_models")
    assert call("ask_agent", prompt="Hello.", **where)["status"] == "completed"
    job = {"job_id": call("dispatch_job", task="Hello.", **where)["job_id"]}
    call("dispatch_status", job_ids=[job["job_id"]])
    call("dispatch_followup", text="And then?", **job)
    call("dispatch_cancel", **job)


def main():
    with Desk() as desk, tempfile.TemporaryDirectory() as folder, Nodes(Path(folder)) as nodes:
        laptop, station = office(nodes, desk, "laptop", "station")
        desk.commit()
        laptop.agent("afar")
        colleague = station.agent("colleague")
        station.sees("afar:laptop")
        seats = [Seat(desk, station, door) for door in ROUNDS]
        eventually(lambda: colleague.call("search_sessions", query="flaky")["complete"])
        for story in (mail, work, context, jobs):
            for seat in seats:
                for _ in range(JOB_ROUNDS if story is jobs else ROUNDS[seat.name]):
                    story(seat, colleague)

        offered = [tool["name"] for tool in colleague.request("tools/list")["result"]["tools"]]
        rows = [[f"`{tool}`", *(seat.watch.median_ms(tool) for seat in seats)] for tool in offered]
        show("Every tool, median ms", ["Tool", *ROUNDS], rows)


if __name__ == "__main__":
    main()
