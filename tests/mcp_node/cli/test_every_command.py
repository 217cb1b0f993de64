"""What people expect of a command line, held against each command that is declared."""

import json
import os
import pty
import shutil
import subprocess
import sys
from contextlib import suppress

import pytest

from mcp_node.cli.command import COMMANDS
from mcp_node.cli.main import groups, main
from tests.manual import commands
from tests.support.nodes import MESH

list(groups())


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Runs the program in this process, for calls that end before they need a node."""

    def run(*words):
        monkeypatch.setenv("MESH_HOME", str(tmp_path / "home"))
        monkeypatch.setattr(sys, "argv", ["mesh", *words])
        try:
            status = main()
        except SystemExit as stop:
            status = stop.code
        assert not (tmp_path / "home").exists()
        return status, *capsys.readouterr()

    return run


def test_the_overview_lists_every_command_within_100_columns(run):
    status, overview, _ = run("--help")
    assert status == 0
    assert [name for name, c in COMMANDS.items() if f"  {name} " not in overview] == []
    assert [line for line in overview.splitlines() if len(line) > 100] == []


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_explains_itself(run, name):
    command = COMMANDS[name]
    status, explained, _ = run(*name.split(), "--help")
    assert (status, explained.startswith(f"usage: mesh {name} ")) == (0, True)
    assert [each.names for each in command.arguments if not each.options.get("help")] == []
    if any(not each.names[0].startswith("-") for each in command.arguments):
        assert f"mesh {name}" in (command.example or ""), "it takes arguments, so give an example"
    assert commands.faults(commands.calls(command.example or ""), whole=True) == []


# A hook must never fail its host, however it is called.
@pytest.mark.parametrize("name", sorted(set(COMMANDS) - {"hook"}))
def test_a_wrong_call_exits_2_and_says_where_to_look(run, name):
    status, printed, complaint = run(*name.split(), "--\x1b[2J")
    assert (status, printed) == (2, "")
    assert f"`mesh {name} --help`" in complaint
    assert "\x1b" not in complaint
    status, printed, complaint = run(*name.split(), "--nonsense", "--json")
    assert (status, json.loads(printed)["error"], complaint) == (2, "usage", "")


def on_a_terminal(node, *words, **env):
    screen, terminal = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    env = node.env | {"TERM": "xterm"} | env
    shown = b""
    with subprocess.Popen([MESH, *words], env=env, cwd=node.project, **streams):
        os.close(terminal)
        with suppress(OSError):  # Linux ends a terminal's output with an error
            while piece := os.read(screen, 65536):
                shown += piece
    os.close(screen)
    return shown.decode()


def test_colour_is_for_terminals_that_want_it(node):
    node.agent("bob")
    for words in (
        ["--help"],
        ["status"],
        ["agents"],
        ["send", "nobody", "hi"],
        ["ui", "--no-open"],
    ):
        assert "\x1b[" in on_a_terminal(node, *words)
        assert "\x1b" not in on_a_terminal(node, *words, NO_COLOR="1")
        assert "\x1b" not in on_a_terminal(node, *words, TERM="dumb")
        piped = node.shell(*words, env={"TERM": "xterm"})
        assert "\x1b" not in piped.stdout + piped.stderr


def test_no_listing_passes_an_agents_control_codes_to_the_terminal(node):
    text = "mark\x1b]0;title\x07\x9b2J\r\u202e"
    bob = node.agent("bob", role=text, model=text)
    node.run("inbox")
    sent = bob.call("send_message", to_agent_name="pat", subject=text, body=text)
    task = bob.call("create_task", title=text, description=text)["task_id"]
    bob.call("claim_task", task_id=task)
    bob.call("report_progress", task_id=task, summary=text, blockers=[text])
    listings = (["agents"], ["log"], ["trace", sent["message_id"]], ["inbox"], ["tasks"])
    for words in (*listings, ["call", "get_project_state"]):
        shown = on_a_terminal(node, *words, NO_COLOR="1").replace("\r\n", "\n")
        assert "mark" in shown, words
        assert not set(shown) & set("\x1b\x07\x9b\r\u202e"), words


def test_ui_opens_its_link_in_the_persons_browser(node, tmp_path):
    browser = tmp_path / "browser"
    browser.write_text(f'#!/bin/sh\necho "$1" > {tmp_path}/opened\n')
    browser.chmod(0o755)
    assert node.run("ui", env={"BROWSER": str(browser)})["opened"] is False
    shown = on_a_terminal(node, "ui", BROWSER=str(browser))
    assert (tmp_path / "opened").read_text().strip() in shown


# Each prints what the shell offers for the line in $LINE.
_OFFERS = {
    "bash": """
        eval "$(mesh completion bash)"
        read -ra COMP_WORDS <<< "$LINE"
        COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        $(complete -p mesh | sed -E 's/.*-F ([^ ]+).*/\\1/')
        printf '%s\\n' "${COMPREPLY[@]}"
    """,
    "fish": 'mesh completion fish | source; complete --do-complete "$LINE" | cut -f1',
    "zsh": """
        zmodload zsh/zpty
        zpty shell zsh -f
        zpty -w shell 'autoload compinit; compinit -uD; eval "$(mesh completion zsh)"'
        zpty -w shell 'mesh() { print -r "got""<${@[-1]}>" }'
        zpty -w shell "$LINE"$'\\t'
        zpty -r shell seen '*got<*>*'
        print -r -- ${${seen##*got<}%%>*}
    """,
}


@pytest.mark.parametrize("shell", _OFFERS)
def test_a_real_shell_completes_commands_options_and_choices(nodes, shell):
    if not shutil.which(shell):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {shell}")
    node = nodes.add()
    for line, offer in {
        "mesh inb": "inbox",
        "mesh key rev": "revoke",
        "mesh up --fore": "--foreground",
        "mesh completion z": "zsh",
    }.items():
        env = node.env | {"LINE": line, "TERM": "dumb"}
        command = [shutil.which(shell), "-c", _OFFERS[shell]]
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
        assert done.stdout.split() == [offer], done.stderr
