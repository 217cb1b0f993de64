"""The job engine on one device, with Claude Code as the worker."""

import json

import pytest

from mesh.errors import MeshError
from tests.support.jobs import Asker, Own, configure, cue, living, seat
from tests.support.model import Hold, Read, Say, parsed
from tests.support.nodes import TEAM, eventually

pytestmark = pytest.mark.hosts


def held(desk, asker, answer="Done.", **arguments):
    """A job whose worker waits for the model, and the hold that lets it go on."""
    task, hold = cue(), Hold()
    desk.model.on(task, hold, Say(answer))
    job_id = asker.dispatch(task, **arguments)
    hold.wait()
    return job_id, hold


def test_an_ask_that_outlasts_its_wait_goes_on_and_is_mailed(desk, asker):
    desk.model.on(task := cue(), hold := Hold(), Say("At last."))
    job = asker.ask(task, timeout_s=0.1)
    assert job["answer"] is None
    hold.release()
    [result] = asker.mail(wait_s=60)
    assert (result["kind"], result["body"]) == ("job_completed", "At last.")
    assert job["job_id"] in result["subject"]


def test_an_ask_whose_caller_hangs_up_is_mailed(desk, laptop, asker):
    desk.model.on(task := cue(), hold := Hold(), Say("Still here."))
    client = laptop.agent(asker.name)
    client.begin("ask_agent", agent="claude", prompt=task)
    hold.wait()
    client.close()
    eventually(lambda: not laptop.addresses()[f"{asker.name}:laptop"])
    hold.release()
    assert [message["body"] for message in asker.mail(wait_s=60)] == ["Still here."]


def test_a_request_id_starts_one_worker_and_binds_its_arguments(desk, asker):
    script = desk.model.on(task := cue(), Say("Once."))
    job_id = asker.dispatch(task, request_id="r")
    assert asker.dispatch(task, request_id="r") == job_id
    with pytest.raises(MeshError, match="other arguments"):
        asker.dispatch(task + " and more", request_id="r")
    asker.settled(job_id)
    assert len(script.requests) == 1


def test_status_waits_for_the_first_job_and_repeats_until_acknowledged(desk, asker):
    slow, slow_hold = held(desk, asker, "Slow.")
    quick, quick_hold = held(desk, asker, "Quick.")
    client = asker.node.agent(asker.name)
    waiting = client.begin("dispatch_status", job_ids=[slow, quick], wait_s=50)
    quick_hold.release()
    first = client.finish(waiting)["jobs"]
    assert [(job["status"], job["answer"]) for job in first] == [
        ("running", None),
        ("completed", "Quick."),
    ]
    [event] = first[1]["events"]
    assert client.call("dispatch_status", wait_s=50)["jobs"][0]["events"] == [event]

    waiting = client.begin("dispatch_status", wait_s=50, ack=[event["event_id"]])
    slow_hold.release()
    assert [job["answer"] for job in client.finish(waiting)["jobs"]] == ["Slow."]


def test_follow_ups_run_in_order_after_the_turn(desk, asker):
    job_id, hold = held(desk, asker, "First.")
    for answer in ("Second.", "Third."):
        desk.model.on(text := cue(), Say(answer))
        asker.follow_up(job_id, text)
    hold.release()
    assert asker.settled(job_id)["answer"] == "Third."
    assert [message["body"] for message in asker.mail()] == ["First.", "Second.", "Third."]


def test_steering_that_misses_the_last_request_is_still_answered(desk, asker):
    job_id, hold = held(desk, asker, "First.")
    desk.model.on(text := cue(), Say("Second."))
    asker.follow_up(job_id, text, mode="steer")
    eventually(lambda: "steered" in asker.kinds(job_id))
    hold.release()
    assert asker.settled(job_id)["answer"].endswith("Second.")


def test_a_worker_is_listed_while_it_runs(desk, laptop, asker):
    job_id, hold = held(desk, asker)
    [worker] = [a for a in laptop.call("list_agents")["agents"] if a["name"] == f"job-{job_id}"]
    listed = worker["team"], worker["role"], worker["agent_type"], worker["online"]
    assert listed == (TEAM, "worker", "claude-code", True)
    hold.release()
    asker.settled(job_id)
    assert worker["address"] not in laptop.addresses()


def test_a_blocked_worker_wakes_its_asker_and_is_not_called_complete(desk, laptop, asker):
    blocked = Own("report_progress", summary="Which database?", blocked=True)
    desk.model.on(task := cue(), blocked, Say("I wait."))
    desk.model.on(reply := cue(), Say("Migrated."))
    job_id = asker.dispatch(task)
    eventually(lambda: "message" in asker.kinds(job_id))
    job = asker.status(job_id)
    assert (job["status"], job["reason"], job["answer"]) == ("blocked", "Which database?", None)
    assert asker.mail()[0]["kind"] == "job_blocked"

    asker.follow_up(job_id, reply)
    assert asker.settled(job_id)["answer"] == "Migrated."


def test_a_long_answer_pages_and_is_mailed_whole(desk, asker):
    answer = "".join(f'{n} "漢字"\n' for n in range(9000)).strip()
    desk.model.on(task := cue(), Say(answer))
    client = asker.node.agent(asker.name)
    job_id = client.call("dispatch_job", agent="claude-code", task=task)["job_id"]
    asker.settled(job_id)
    parts, offset = [], 0
    while offset is not None:
        [job] = client.call("dispatch_status", job_ids=[job_id], offset=offset)["jobs"]
        parts.append(job["answer"])
        offset = job["next_offset"]
    assert len(parts) > 2
    assert "".join(parts) == answer == asker.mail()[0]["body"]


def test_a_worker_may_start_one_level_of_workers_with_its_own_rights(desk, asker):
    outer, inner = cue(), cue()
    ask = {"agent": "claude-code", "prompt": inner}
    script = desk.model.on(
        outer,
        Own("ask_agent", **ask, allow_writes=True),
        Own("ask_agent", **ask, cwd=".."),
        Own("ask_agent", **ask),
        Say("Relayed."),
    )
    nested = desk.model.on(inner, Own("ask_agent", **ask), Say("From the depths."))
    (desk.project / "part").mkdir()

    assert asker.ask(outer, cwd="part")["answer"] == "Relayed."

    writing, outside, answered = script.results
    assert "read-only" in writing
    assert "outside your project" in outside
    assert parsed(answered)["answer"] == "From the depths."
    assert "No such tool" in nested.results[0]


def test_cancelling_a_job_cancels_the_jobs_that_it_started(desk, laptop, asker):
    outer, inner, hold = cue(), cue(), Hold()
    desk.model.on(outer, Own("ask_agent", agent="claude-code", prompt=inner))
    desk.model.on(inner, hold)
    job_id = asker.dispatch(outer)
    hold.wait()
    asker.call("dispatch_cancel", job_id=job_id)
    [child] = [job for job in laptop.call("list_jobs")["jobs"] if job["task"] == inner]
    eventually(
        lambda: laptop.call("read_job", job_id=child["job_id"])["job"]["status"] == "cancelled"
    )
    assert living(desk) == []


def test_a_job_stays_within_the_callers_repository(desk, laptop, asker):
    (desk.project / "deep").mkdir()
    (desk.project / "way-out").symlink_to(desk.home)
    for cwd in ("..", "way-out", str(desk.home), "~", "/no/such/folder"):
        with pytest.raises(MeshError, match="outside your project"):
            asker.dispatch("Go.", cwd=cwd)
    with pytest.raises(MeshError, match="is not a folder"):
        asker.dispatch("Go.", cwd="absent")
    with pytest.raises(MeshError, match="your project is not known"):
        Asker(laptop).dispatch("Go.", standing_in=desk.home)
    claims_all = laptop.agent("greedy", project_dir=str(desk.root))
    with pytest.raises(MeshError, match="outside your project"):
        claims_all.call("dispatch_job", agent="claude-code", task="Go.", cwd=str(desk.home))
    assert asker.ask("Go.", cwd="..", standing_in=desk.project / "deep")["answer"] == "OK."


def test_the_users_own_refusals_bind_a_worker(desk, asker):
    folder = desk.project / "guarded"
    (folder / ".claude").mkdir(parents=True)
    (folder / "keys.txt").write_text("the guarded words")
    settings = folder / ".claude/settings.json"
    rules = json.dumps({"permissions": {"deny": ["Read(./keys.txt)"]}}, indent=2)
    settings.write_bytes(rules.replace("\n", "\r\n").encode("utf-8-sig"))
    script = desk.model.on(task := cue(), Read(folder / "keys.txt"))
    asker.ask(task, cwd="guarded")
    assert "denied" in script.results[0]

    settings.write_text(rules[:-1])
    with pytest.raises(MeshError, match=f"Cannot read {settings}"):
        asker.ask(task, cwd="guarded")


@pytest.mark.parametrize(
    ("arguments", "code", "advice"),
    [
        ({"agent": "gemini"}, "route_unavailable", "claude-code or codex or opencode"),
        ({"model": "--help"}, "invalid_request", "`model`"),
        ({"task": " \n"}, "invalid_request", "must not be empty"),
        ({"task": "x" * 200_001}, "too_large", "Put it in a file"),
        ({"device": "laptp"}, "unknown_device", "Did you mean laptop"),
    ],
)
def test_a_bad_request_starts_nothing(asker, arguments, code, advice):
    with pytest.raises(MeshError, match=advice) as refused:
        asker.dispatch(**{"task": "Go."} | arguments)
    assert refused.value.code == code
    assert asker.call("dispatch_status")["jobs"] == []


def test_an_agent_cannot_see_or_steer_the_job_of_another(desk, laptop, asker):
    job_id, hold = held(desk, asker)
    other = Asker(laptop)
    for tool, arguments in [
        ("dispatch_status", {"job_ids": [job_id]}),
        ("dispatch_followup", {"job_id": job_id, "text": "Mine now."}),
        ("dispatch_cancel", {"job_id": job_id}),
    ]:
        with pytest.raises(MeshError, match="You have no job"):
            other.call(tool, **arguments)
    hold.release()
    [event] = asker.settled(job_id)["events"]
    other.call("dispatch_status", ack=[event["event_id"]])
    assert asker.status(job_id)["events"] == [event]


def test_a_person_lists_follows_and_cancels(desk, laptop, asker):
    desk.model.on(task := cue(), Read(desk.project / "README"), Say("All \x1b[2J read."))
    followed = laptop.shell("jobs", "follow", asker.dispatch(task))
    assert followed.returncode == 0
    assert all(part in followed.stdout for part in (task, "README", r"All \x1b[2J read."))

    job_id, _ = held(desk, asker)
    assert laptop.run("jobs")["jobs"][0]["job_id"] == job_id
    assert job_id in laptop.shell("jobs").stdout
    assert laptop.run("jobs", "cancel", job_id)["status"] == "cancelled"
    assert laptop.run("jobs", "show", job_id)["events"][-1]["kind"] == "cancelled"
    assert laptop.shell("jobs", "follow", job_id).returncode == 1
    assert asker.mail()[-1]["kind"] == "job_cancelled"


def test_the_owner_sets_folders_writes_and_the_number_of_workers(desk, nodes):
    node = seat(nodes.add("strict"), desk)
    (desk.home / "listed").mkdir()
    configure(node, folders=["~/listed"], allow_writes=False, max_running=1)
    asker = Asker(node.up())
    with pytest.raises(MeshError, match="`allow_writes` is off"):
        asker.dispatch("Go.", allow_writes=True)
    _, hold = held(desk, asker, cwd="~/listed")
    waiting, dropped = asker.dispatch("Go."), asker.dispatch("Go.")
    assert asker.call("dispatch_cancel", job_id=dropped)["status"] == "cancelled"
    assert asker.status(waiting)["status"] == "queued"
    hold.release()
    assert asker.settled(waiting)["status"] == "completed"
    assert "running" not in asker.kinds(dropped)


def test_a_turn_ends_at_the_owners_time_limit(desk, nodes):
    node = seat(nodes.add("hasty"), desk)
    configure(node, max_minutes=0.01)
    desk.model.on(task := cue(), Hold())
    with pytest.raises(MeshError, match=r"limit of 0\.01 minutes"):
        Asker(node.up()).ask(task)
    assert living(desk) == []


def test_a_worker_inherits_no_other_conversations_token(desk, nodes):
    node = seat(nodes.add("heir"), desk)
    node.env["CLAUDE_CODE_MESSAGING_TOKEN"] = "the-token-of-another"
    job_id, _ = held(desk, asker := Asker(node.up()))
    values = [value for process in desk.processes() for value in process.environ().values()]
    assert str(desk.home) in values
    assert "the-token-of-another" not in values
    asker.call("dispatch_cancel", job_id=job_id)


def test_a_host_that_is_not_installed_is_named(nodes, tmp_path):
    node = nodes.start(env={"PATH": str(tmp_path)})
    offer = Asker(node).call("dispatch_models")
    assert offer["hosts"] == []
    assert "has no `codex`" in {u["agent"]: u["reason"] for u in offer["unavailable"]}["codex"]
    with pytest.raises(MeshError, match="Claude Code is not installed"):
        Asker(node).dispatch("Go.")
