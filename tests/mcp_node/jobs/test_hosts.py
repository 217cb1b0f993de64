"""Each real host as a worker on the asker's own device."""

import json
import shlex

import pytest

from mesh.errors import MeshError
from tests.support.hosts import MAIN_HOSTS
from tests.support.jobs import Asker, Own, cue, living
from tests.support.model import Call, Fail, Hold, Read, Say, Shell, Write
from tests.support.nodes import TEAM, eventually

pytestmark = pytest.mark.hosts

# A model and an effort to ask for, neither of them the default, and the model's name in its API.
ROUTES = {
    "claude-code": ("sonnet", "low", "claude-sonnet-5-6"),
    "codex": ("gpt-5.5", "xhigh", "gpt-5.5"),
    "opencode": ("mock/m", "high", "m"),
}


@pytest.fixture(scope="module", autouse=True)
def generous_owner(desk, laptop):
    """A user who has run `mesh install`, and lets their agents do anything, as the project does."""
    allow_all = json.dumps({"permissions": {"allow": ["Bash", "Write"]}})
    for path, text in {
        desk.home / ".claude/settings.json": allow_all,
        desk.project / ".claude/settings.json": allow_all,
        desk.project / "opencode.json": '{"permission": "allow"}',
    }.items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
    desk.env |= {name: value for name, value in laptop.env.items() if name.startswith("MESH_")}
    desk.install()


@pytest.fixture(params=MAIN_HOSTS)
def host(request):
    return request.param


@pytest.fixture
def asker(laptop, host):
    return Asker(laptop, agent=host)


def test_a_job_keeps_its_route_and_its_conversation_with_turns_added_by_hand(desk, asker, host):
    model, effort, seen_as = ROUTES[host]
    task, by_hand, more = cue(), cue(), cue()
    first = desk.model.on(task, Own("report_progress", summary="Half way."), Say("Forty-two."))
    second = desk.model.on(more, Say("Forty-three."))

    job_id = asker.dispatch(task, model=model, effort=effort)
    job = asker.settled(job_id)
    assert (job["status"], job["answer"]) == ("completed", "Forty-two.")
    assert ("milestone", "Half way.") in [(e["kind"], e["text"]) for e in job["events"]]
    assert f"{asker.name}:laptop" in first.requests[0].fresh
    [result] = asker.mail()
    assert (result["body"], result["from_address"]) == ("Forty-two.", f"job-{job_id}:laptop")

    _, folder, _, _, *resume = shlex.split(job["resume_command"])
    desk.ask(
        host, by_hand, "--model", model, *resume, *(["-"] if host == "codex" else []), cwd=folder
    )
    asker.follow_up(job_id, more)
    continued = asker.settled(job_id)
    assert (continued["answer"], continued["session_id"]) == ("Forty-three.", job["session_id"])
    for said in (task, "Forty-two.", by_hand):
        assert said in second.requests[0]
    assert {(r.model, r.effort) for r in first.requests + second.requests} == {(seen_as, effort)}


def test_an_ask_within_a_conversation_leaves_it_untouched(desk, asker, host):
    question, aside, more = cue(), cue(), cue()
    desk.model.on(question, Say("The first answer."))
    forked = desk.model.on(aside, Say("An aside."))
    original = asker.ask(question)
    assert original["answer"] == "The first answer."

    fork = asker.ask(aside, session_id=original["session_id"])
    assert fork["answer"] == "An aside."
    assert fork["session_id"] != original["session_id"]
    assert "The first answer." in forked.requests[0]
    assert asker.mail() == []

    asker.follow_up(original["job_id"], more)
    assert aside not in desk.model.wait_for(more)
    asker.settled(original["job_id"])


def test_a_worker_is_read_only_and_its_prompt_is_plain_text(desk, asker, host):
    (desk.project / "notes.txt").write_text("the file's own words")
    for skills in (".agents/skills", ".claude/skills"):
        (desk.project / skills / "deploy").mkdir(parents=True, exist_ok=True)
        (desk.project / skills / "deploy/SKILL.md").write_text(
            "---\nname: deploy\ndescription: Ships it\n---\nthe skill's own words\n"
        )
    written, touched = desk.project / f"written-{host}", desk.project / f"touched-{host}"
    task = f"/deploy $deploy @notes.txt !`touch {touched}` {cue()}"
    steps = [Write(written), Shell(f"touch {touched}"), Call("register_agent", name="rogue")]
    script = desk.model.on(task, *steps, Read(desk.project / "notes.txt"), Say("Done."))

    assert asker.ask(task)["answer"] == "Done."

    assert "rogue:laptop" not in asker.node.addresses()
    assert "own words" not in script.requests[0]
    assert "the file's own words" in script.results[-1]
    assert not written.exists()
    assert not touched.exists()


def test_a_worker_that_may_write_does_so_only_in_its_folder_and_heeds_leases(desk, asker, host):
    folder, outside, task = desk.project / f"part-{host}", desk.home / host, cue()
    folder.mkdir()
    config = (desk.home / ".codex/config.toml").read_text()
    holder = asker.node.stdio(program="codex-mcp-client")
    thread = {"threadId": f"holder-{host}"}
    holder.call("register_agent", thread, name=f"holder-{host}", team=TEAM)
    holder.call("reserve_resources", thread, resources=[f"path:{folder.name}/leased"])
    script = desk.model.on(
        task,
        *map(Write, [folder / "leased", folder / "inside", outside]),
        Shell(f"touch {outside}"),
        Shell("mktemp && touch built"),
        Say("Done."),
    )

    assert asker.ask(task, cwd=folder.name, allow_writes=True)["answer"] == "Done."

    assert "is leased by holder" in script.results[0]
    assert {path.name for path in folder.glob("[a-z]*")} == (
        {"inside"} if host == "opencode" else {"inside", "built"}
    ), script.results
    assert not outside.exists()
    assert (desk.home / ".codex/config.toml").read_text() == config


def test_steering_joins_the_running_turn_and_cancelling_ends_it(desk, asker, host):
    task, steer, hold, stuck = cue(), cue(), Hold(), Hold()
    desk.model.on(task, hold, Read(desk.project / "README"), stuck)
    desk.model.on(steer, stuck)
    job_id = asker.dispatch(task)
    hold.wait()
    if host == "opencode":
        with pytest.raises(MeshError, match="cannot be steered"):
            asker.follow_up(job_id, steer, mode="steer")
        hold.release()
    else:
        asker.follow_up(job_id, steer, mode="steer")
        eventually(lambda: "steered" in asker.kinds(job_id))
        hold.release()
        desk.model.wait_for(steer)
    stuck.wait()
    asker.follow_up(job_id, never := cue())

    assert asker.call("dispatch_cancel", job_id=job_id)["status"] == "cancelled"

    assert living(desk) == []
    assert asker.kinds(job_id).count("running") == 1
    assert not any(never in request for request in desk.model.requests)
    assert asker.mail() == []


def test_a_job_whose_model_refuses_has_failed(desk, asker, host):
    desk.model.on(task := cue(), Fail(400, "No credit is left."))
    with pytest.raises(MeshError, match="No credit is left") as refused:
        asker.ask(task)
    assert (refused.value.code, refused.value.details["status"]) == ("job_failed", "failed")


def test_a_route_that_cannot_run_is_refused(desk, asker, host):
    model, effort, _ = ROUTES[host]
    [offer] = [each for each in asker.call("dispatch_models")["hosts"] if each["agent"] == host]
    assert effort in {each["model"]: each["efforts"] for each in offer["models"]}[model]

    asked_before = len(desk.model.requests)
    with pytest.raises(MeshError, match="has no effort 'heroic'") as refused:
        asker.dispatch("Go.", model=model, effort="heroic")
    assert refused.value.code == "route_unavailable"
    if host != "codex":  # whose provider here is not OpenAI, and so may have any model
        with pytest.raises(MeshError, match=f"Did you mean {model}"):
            asker.dispatch("Go.", model=model + "x")
    assert len(desk.model.requests) == asked_before


@pytest.mark.parametrize(
    "route", [{"model": "claude-opus-4-1"}, {"model": "claude-sonnet-4-5", "effort": "max"}]
)
def test_claude_code_is_not_let_to_swap_a_model_or_drop_an_effort(desk, laptop, route):
    with pytest.raises(MeshError, match="would not run the"):
        Asker(laptop).ask(task := cue(), **route)
    assert not any(task in request for request in desk.model.requests)


@pytest.mark.parametrize(("owner", "writes"), [("home", False), ("project", True)])
def test_a_command_that_codex_may_always_run_stays_in_the_sandbox(desk, laptop, owner, writes):
    rules = getattr(desk, owner) / ".codex/rules/own.rules"
    rules.parent.mkdir(parents=True, exist_ok=True)
    rules.write_text('prefix_rule(["touch"], decision="allow")')
    inside, outside = desk.project / f"ruled-{owner}", desk.home / f"ruled-{owner}"
    desk.model.on(task := cue(), Shell(f"touch {inside} {outside}"))
    try:
        job = Asker(laptop, agent="codex").ask(task, allow_writes=writes)
    finally:
        rules.unlink()
    assert (inside.exists(), outside.exists()) == (writes, False)
    assert desk.ask("codex", "Mine now.", "resume", job["session_id"], "-").stdout == "OK.\n"
