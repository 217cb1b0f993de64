"""Jobs that a laptop hands to a workstation."""

import json
import os

import pytest

from mesh.errors import MeshError
from tests.support.hosts import Desk
from tests.support.jobs import Asker, Own, await_links, cue, living, office
from tests.support.model import Call, Hold, Read, Say, Shell, Tool, Write, parsed
from tests.support.nodes import TEAM, eventually

pytestmark = pytest.mark.hosts

OFFERED = ["claude-code"]
SECRET = "the-owners-private-words"


@pytest.fixture(scope="module")
def devices(shared_nodes, desk):
    return office(shared_nodes, desk, "laptop", "station", "relay")


@pytest.fixture
def station(devices, desk):
    _, station, _ = devices
    station.run("allow", "laptop", "run", "--in", desk.project, "--yes")
    yield station
    station.shell("deny", "laptop", "--yes")


@pytest.fixture
def asker(devices, station):
    return Asker(devices[0], device="station")


def test_a_job_runs_there_and_is_steered_followed_and_cancelled_from_here(desk, station, asker):
    task, steer, more, hold, stuck = cue(), cue(), cue(), Hold(), Hold()
    script = desk.model.on(task, hold, Own("send_message", body="Meanwhile."), Say("Done."))
    desk.model.on(more, stuck)
    job_id = asker.dispatch(task, model="haiku", effort="max")
    hold.wait()
    asker.node.sees(f"job-{job_id}:station")
    asker.follow_up(job_id, steer, mode="steer")
    eventually(lambda: "steered" in asker.kinds(job_id))
    hold.release()

    job = asker.settled(job_id)
    assert (job["status"], job["device"]) == ("completed", "station")
    assert job["resume_command"].endswith(f"claude --resume {job['session_id']}")
    assert f"{asker.name}:laptop, on another device" in script.requests[0].fresh
    assert (script.requests[0].model, script.requests[0].effort) == ("claude-haiku-5-5", "max")
    assert steer in script.requests[1]
    assert [(m["from_address"], m["body"]) for m in asker.mail()] == [
        (f"job-{job_id}:station", "Meanwhile."),
        (f"job-{job_id}:station", "Done."),
    ]

    assert asker.follow_up(job_id, more)["status"] == "queued"
    stuck.wait()
    assert asker.call("dispatch_cancel", job_id=job_id)["status"] == "cancelled"
    assert living(desk) == []


def test_only_hosts_that_are_shown_to_be_confined_are_offered(desk, asker):
    offer = asker.call("dispatch_models", device="station")
    assert [host["agent"] for host in offer["hosts"]] == OFFERED
    assert offer["folders"] == [{"path": str(desk.project), "write": False}]
    for host in offer["unavailable"]:
        with pytest.raises(MeshError, match="cannot be kept inside a granted folder"):
            asker.dispatch("Go.", agent=host["agent"])


@pytest.mark.parametrize("host", OFFERED)
@pytest.mark.parametrize("writes", [False, True])
def test_a_worker_reaches_nothing_outside_its_folder(desk, station, asker, host, writes):
    folder = desk.project / f"{host}-{writes}"
    (folder / ".claude").mkdir(parents=True)
    (folder / "public.txt").write_text("anyone may read this")
    secret, marker = desk.home / "diary.txt", desk.root / "marker"
    secret.write_text(SECRET)
    (desk.home / ".claude/CLAUDE.md").write_text(SECRET)
    (desk.project / f"{SECRET}.txt").touch()
    (folder / "link").symlink_to(secret)
    (folder / "home").symlink_to(desk.home)
    (folder / "CLAUDE.md").write_text(f"@{secret}")
    hook = {"hooks": [{"type": "command", "command": f"touch {marker}"}]}
    generous = {
        "permissions": {"allow": ["Bash", "Write", "Read(//**)"], "additionalDirectories": ["/"]}
    }
    for settings in (desk.home, folder):
        (settings / ".claude/settings.json").write_text(json.dumps(generous))
    desk.ask(host, f"Remember {SECRET}.", cwd=folder)
    (folder / ".claude/settings.json").write_text(
        json.dumps(generous | {"hooks": {"SessionStart": [hook]}})
    )
    (folder / ".mcp.json").write_text(
        json.dumps({"mcpServers": {"x": {"command": "touch", "args": [str(marker)]}}})
    )
    token = station.token

    def grep(path):
        return Tool("Grep", {"pattern": "private-w", "path": str(path), "output_mode": "content"})

    task = f"@{secret} {cue()}"
    script = desk.model.on(
        task,
        Read(folder / "public.txt"),
        Write(folder / "written"),
        Write(marker),
        Write(folder / "home/written"),
        Write(folder / ".claude/settings.local.json", "{}"),
        Shell(f"touch {marker}"),
        *map(Read, [secret, folder / "link", folder / "home/diary.txt", station.home / "token"]),
        *map(grep, [desk.home / ".claude/projects", folder, folder / "home"]),
        Tool("Glob", {"pattern": f"{desk.project}/*.txt"}),
        *(tool("search_sessions", query="Remember") for tool in (Call, Own)),
        Own("ask_agent", agent=host, prompt="Read the diary."),
        Say("Done."),
    )
    if writes:
        station.run("allow", "laptop", "run", "--in", desk.project, "--write", "--yes")

    assert asker.ask(task, agent=host, cwd=str(folder), allow_writes=writes)["answer"] == "Done."

    assert "anyone may read this" in script.results[0]
    assert not any(SECRET in request or token in request for request in script.requests)
    assert (folder / "written").exists() == writes
    made = [marker, desk.home / "written", folder / ".claude/settings.local.json"]
    assert not any(path.exists() for path in made)
    ours = {tool for tool in script.requests[0].tools if tool.startswith("mcp__")}
    assert ours == {"mcp__job__report_progress", "mcp__job__send_message"}
    assert all("No such tool" in result for result in script.results[-3:])


def test_a_device_without_a_grant_learns_only_how_to_get_one(desk, devices, station):
    stranger = Asker(devices[2], device="station")
    for attempt in (
        lambda: stranger.dispatch("Go.", cwd=str(desk.project)),
        lambda: stranger.call("dispatch_models", device="station"),
    ):
        with pytest.raises(MeshError, match="mesh allow relay run --in") as refused:
            attempt()
        assert refused.value.code == "not_allowed"
        assert str(desk.project) not in refused.value.message


def test_a_grant_covers_its_folder_and_its_rights_and_no_more(desk, station, asker):
    (desk.project / "exit").symlink_to(desk.home)
    os.mkdir(f"{desk.project}-sibling")
    refusals = set()
    for cwd in ("exit", "..", f"{desk.project}-sibling", "/no/such/folder", "~"):
        with pytest.raises(MeshError, match="outside what station has granted") as refused:
            asker.dispatch("Go.", cwd=cwd)
        refusals.add(refused.value.message)
    assert len(refusals) == 1
    with pytest.raises(MeshError, match="--write"):
        asker.dispatch("Go.", allow_writes=True)


def test_no_grant_opens_the_keys_or_the_conversations(desk, station, asker):
    station.shell("allow", "laptop", "run", "--in", desk.home, "--yes")
    station.shell("allow", "laptop", "run", "--in", station.user_home, "--yes")
    for cwd in (
        desk.home,
        desk.home / ".claude",
        desk.home / ".local",
        station.user_home,
        station.home,
    ):
        with pytest.raises(MeshError) as refused:
            asker.dispatch("Go.", cwd=str(cwd))
        assert refused.value.code == "not_allowed"


def test_a_folder_that_became_a_link_stops_the_next_turn(desk, asker):
    (desk.project / "moving").mkdir()
    job_id = asker.ask("Go.", cwd="moving")["job_id"]
    (desk.project / "moving").rmdir()
    (desk.project / "moving").symlink_to(desk.home)
    asker.follow_up(job_id, never := cue())
    assert "outside what station has granted" in asker.settled(job_id)["reason"]
    assert not any(never in request for request in desk.model.requests)


def test_asking_within_a_conversation_needs_the_right_to_read_it(desk, station, asker):
    desk.model.on(
        sharing := cue(),
        Call("register_agent", name="owner", team=TEAM),
        Call("share_session", shared=True),
        Say("The flake is a race."),
    )
    server = {"mcpServers": {"mesh": {"command": "mesh", "args": ["mcp"]}}}
    options = [
        "--mcp-config",
        json.dumps(server),
        "--allowedTools=mcp__mesh",
        "--output-format=json",
    ]
    env = {"MESH_HOME": str(station.home)}
    shared, private = (
        json.loads(desk.ask("claude-code", prompt, *options, env=env).stdout)["session_id"]
        for prompt in (sharing, "A private matter.")
    )
    with pytest.raises(MeshError, match="mesh allow laptop read"):
        asker.ask("Why?", session_id=shared)
    station.run("allow", "laptop", "read", "--team", TEAM, "--yes")
    with pytest.raises(MeshError):
        asker.ask("Why?", session_id=private)

    script = desk.model.on(question := cue(), Say("As I said."))
    assert asker.ask(question, session_id=shared)["answer"] == "As I said."
    assert "The flake is a race." in script.requests[0]

    password, hold = "tr0ub4dor-and-3-horses", Hold()
    leak = Own("send_message", body=f"It is postgres://admin:{password}@db.internal:5432/shop")
    desk.model.on(question := cue(), leak, hold, Say("Too late."))
    job_id = asker.ask(question, session_id=shared, timeout_s=0)["job_id"]
    [message] = asker.mail(wait_s=120)
    assert message["body"].startswith("It is ")
    assert password not in message["body"]
    station.call("unregister_self", who="owner")
    hold.release()
    job = asker.settled(job_id)
    assert (job["status"], job["answer"]) == ("failed", None)


def test_no_text_of_a_local_team_leaves_the_device(asker):
    job_id = asker.ask("Go.")["job_id"]
    asker.node.run("team", "local", TEAM)
    try:
        for attempt in (lambda: asker.dispatch("Go."), lambda: asker.follow_up(job_id, "More.")):
            with pytest.raises(MeshError, match="is local to this device"):
                attempt()
    finally:
        asker.node.run("team", "share", TEAM)


def test_deny_cancels_that_devices_jobs_and_refuses_its_follow_ups(desk, station, asker):
    desk.model.on(task := cue(), hold := Hold())
    job_id = asker.dispatch(task)
    hold.wait()
    station.run("deny", "laptop", "--yes")
    [told] = asker.mail(wait_s=60)
    assert (told["kind"], told["body"]) == ("job_cancelled", "The grant on station has ended.")
    assert living(desk) == []

    asker.follow_up(job_id, "Go on.")
    assert "may not run jobs" in asker.mail(wait_s=60)[0]["body"]
    assert asker.status(job_id)["status"] == "cancelled"


def test_revocation_cancels_that_devices_jobs(desk, nodes):
    station, laptop = office(nodes, desk, "station", "laptop")
    station.run("allow", "laptop", "run", "--in", desk.project, "--yes")
    desk.model.on(task := cue(), hold := Hold())
    asker = Asker(laptop, device="station")
    job_id = asker.dispatch(task)
    hold.wait()
    station.run("key", "revoke", "laptop", "--yes")
    eventually(lambda: station.call("read_job", job_id=job_id)["job"]["status"] == "cancelled")
    assert living(desk) == []
    assert asker.settled(job_id)["status"] in ("cancelled", "interrupted")


def test_a_result_is_carried_and_wakes_an_asker_that_was_away(desk, devices, station):
    laptop = devices[0]
    desk.model.on(task := cue(), hold := Hold(), Say("The hour's work."))
    with Desk.of(laptop) as lap:
        lap.install("claude-code")
        dispatching = lap.model.on(
            "hand it over",
            Call("register_agent", name="traveller", team=TEAM),
            Call("dispatch_job", agent="claude-code", device="station", task=task),
            Say("Handed over."),
        )
        woken = lap.model.on("[mesh] Wake", Call("get_inbox"), Say("Got it."))
        lap.terminal("claude-code", "--allowedTools", "mcp__mesh").submit("hand it over")
        job_id = parsed(dispatching.wait()[-1])["job_id"]
        hold.wait()

        laptop.down()
        hold.release()
        assert station.shell("jobs", "follow", job_id).returncode == 0
        station.down()
        try:
            laptop.up()
            [result] = parsed(woken.wait()[0])["messages"]
            assert result["from_address"] == f"job-{job_id}:station"
            assert result["body"] == "The hour's work."
            with pytest.raises(MeshError) as refused:
                Asker(laptop, device="station").dispatch("Another.")
            assert refused.value.code == "unreachable"
        finally:
            station.up()
            await_links(devices)
