"""The examples in which a program, not an agent, uses the mesh."""

import subprocess
import sys
from pathlib import Path

from tests.support.nodes import TEAM

EXAMPLES = Path(__file__).parents[2] / "examples"


def start(node, *command, **env):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "errors": "replace"}
    return subprocess.Popen(command, env=node.env | env, cwd=node.project, **pipes)


def test_a_python_script_gathers_answers_from_two_devices(nodes):
    a, b = nodes.mesh("a", "b")
    agents = {"The API.": a.agent("backend"), "The \x1b[2Jform.": b.agent("frontend")}
    a.sees("frontend:b")
    script = start(a, sys.executable, EXAMPLES / "standup.py", TEAM, "What are you on?")
    for answer, agent in agents.items():
        [asked] = agent.call("get_inbox", wait_s=50)["messages"]
        assert (asked["from_address"], asked["body"]) == ("standup:a", "What are you on?")
        agent.call("send_message", reply_to=asked["id"], body=answer)

    lines = script.communicate(timeout=60)[0].splitlines()
    assert script.returncode == 0, lines
    assert sorted(lines[1:]) == ["backend:a: 'The API.'", r"frontend:b: 'The \x1b[2Jform.'"]

    silent = start(a, sys.executable, EXAMPLES / "standup.py", TEAM, "Anyone?", "--wait", "1")
    assert "backend:a did not answer." in silent.communicate(timeout=60)[0]
    assert silent.returncode == 1


def test_a_ci_job_joins_and_mails_its_failure(nodes):
    [laptop] = nodes.mesh("laptop")
    backend = laptop.agent("backend")
    runner = nodes.add("runner")
    invite = f"{laptop.run('invite')['code']}@{laptop.address}"
    step = (EXAMPLES / "ci_mail.sh", TEAM, "backend:laptop", "sh", "-c")

    assert start(runner, *step, "echo fine").communicate(timeout=60)[0] == "fine\n"
    failing = start(runner, *step, r"printf '2 tests \377failed\n'; exit 3", MESH_INVITE=invite)
    output = failing.communicate(timeout=150)[0]
    assert (failing.returncode, output.splitlines()[-1]) == (3, "Mailed backend:laptop.")

    runner.down()
    [mail] = backend.call("get_inbox")["messages"]
    assert (mail["from_address"], mail["subject"]) == ("ci:runner", "CI failed")
    assert mail["body"].endswith("exited with 3.\n2 tests failed\n")
