"""What the real programs write, with a tool call, a resume and a fork, reads back as said."""

import shlex

import pytest

from tests.support.hosts import Desk
from tests.support.model import Call, Say, Shell, parsed

pytestmark = pytest.mark.hosts

RESUME = {
    "claude-code": lambda session: ["--resume", session],
    "codex": lambda session: ["resume", session, "-"],
    "opencode": lambda session: ["--session", session],
    "gemini": lambda session: ["--resume", session],
}
FORK = {
    "claude-code": lambda session: ["--resume", session, "--fork-session"],
    "codex": lambda session: ["fork", session, "-"],
    "opencode": lambda session: ["--session", session, "--fork"],
}


@pytest.fixture
def desk():
    with Desk() as desk:
        yield desk


@pytest.mark.parametrize("host", RESUME)
def test_a_real_transcript_reads_back_exactly(desk, shelf_at, host):
    shelf = shelf_at(desk.home)
    (desk.project / "AGENTS.md").write_text("Injected rule.")

    def turn(prompt, reply, *arguments, tool=()):
        script = desk.model.on(prompt.splitlines()[0], *tool, Say(reply))
        desk.ask(host, prompt, *arguments)
        script.wait()
        return [{"role": "user", "text": prompt}, {"role": "assistant", "text": reply}]

    said = turn('Why flaky?\n\n"测试" <b>é</b>', "A race.\n\n- 缓存", tool=[Shell("echo toolword")])
    [first] = shelf.sessions()
    first.id = first.session_id
    assert (first.agent, first.cwd) == (host, str(desk.project))
    assert shelf.found("缓存") == [first.id]

    said += turn("Then mend it", "Mended.", *RESUME[host](first.id))
    assert (shelf.said(first), shelf.page(first).skipped) == (said, {})
    assert shelf.found("mended") == [first.id]
    assert shelf.found("toolword") == shelf.found("injected") == []

    if host in FORK:
        forked = said + turn("Try another way", "Tried.", *FORK[host](first.id))
        [fork] = [session for session in shelf.sessions() if session.session_id != first.id]
        fork.id = fork.session_id
        assert (shelf.said(fork, limit=1), shelf.page(fork).skipped) == (forked, {})
        assert shelf.said(first) == said


def test_a_real_host_hands_off_its_own_conversation_and_another_is_seeded(nodes, warmed):
    node = nodes.add("a")
    with Desk.of(node) as desk:
        node.env |= desk.env
        warmed(node.up())
        desk.install("claude-code")
        giver = desk.model.on(
            "Pass the till on",
            Call("register_agent", name="backend"),
            Call("handoff_session", to_agent="codex", launch=True),
            Say("Passed on."),
        )
        # The seed quotes the first cue too, and the later script wins.
        desk.model.on("Read this handoff", Say("I have read it."))
        desk.ask("claude-code", "Pass the till on", "--allowedTools", "mcp__mesh__handoff_session")
        result = parsed(giver.wait()[1])

        [seeded] = node.call("list_sessions", agent="codex")["sessions"]
        assert seeded["session_id"] in shlex.split(result["command"])
        seed, reply = node.call("read_session", session_id=seeded["session_id"])["messages"]
        assert "## The first request\n\n> Pass the till on" in seed["text"]
        assert "name backend-codex and team project" in seed["text"]
        assert reply["text"] == "I have read it."
