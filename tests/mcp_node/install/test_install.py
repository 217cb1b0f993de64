import codecs
import json
import plistlib
import tomllib
from fnmatch import fnmatchcase

import pytest

from mcp_node import hosts
from mcp_node.home import Home
from mcp_node.install.approvals import PRE_APPROVED
from mcp_node.install.documents import JsonDocument
from mcp_node.install.service import service
from tests.support.nodes import MESH

COMMENTED = """\
// Mine.
{
\t"theme": "dark", /* for the eyes */
\t"mcpServers": {},
\t"mcp": {
\t\t"other": {"url": "http://x//y", "key": "s3cret"}, // keep
\t},
\t"permission": "ask"
}
"""
TOML = '# Mine.\nmodel = "m"  # the best\n\n[mcp_servers.other]\ncommand = "x"\n'
CONFIGS = {
    ".claude.json": COMMENTED,
    ".claude/settings.json": '{"permissions": {"allow": ["Bash(ls)"], "ask": []}}',
    ".codex/config.toml": TOML,
    ".config/opencode/opencode.jsonc": COMMENTED,
    ".gemini/settings.json": COMMENTED,
    ".kimi-code/config.toml": f'{TOML}\n[[hooks]]\nevent = "Stop"\ncommand = "mine"\n',
    ".cursor/hooks.json": '{"version": 1, "hooks": {"stop": [{"command": "mine"}]}}\n',
}


@pytest.fixture
def user(nodes):
    """No host's program is on this user's PATH, and no node runs."""
    return nodes.add(env={"PATH": "/nonexistent"})


def save(user, name, content):
    path = user.user_home / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def files(user):
    paths = (path for path in user.user_home.rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in paths if user.home not in path.parents}


def read(path):
    text = path.read_text("utf-8-sig")
    return tomllib.loads(text) if path.suffix == ".toml" else JsonDocument(text).value()


def holds(whole, part):
    if part == "ask":
        return whole == "ask" or whole["*"] == "ask"
    if isinstance(part, dict):
        return all(holds(whole[key], value) for key, value in part.items())
    return whole[: len(part)] == part if isinstance(part, list) else whole == part


@pytest.mark.parametrize("windows", [False, True])
def test_install_keeps_all_that_was_there_and_uninstall_gives_it_back(user, windows):
    paths = [
        save(user, name, "\ufeff" + text.replace("\n", "\r\n") if windows else text)
        for name, text in CONFIGS.items()
    ]
    before, values = files(user), list(map(read, paths))

    diff = user.shell("install", "--dry-run").stdout
    assert f'+\t\t\t"command": "{MESH}"' in diff
    assert "s3cret" not in diff
    assert files(user) == before
    assert not user.home.exists()

    report = user.run("install")["hosts"]
    assert {each["host"]: each["outcome"] for each in report} == dict.fromkeys(
        hosts.NAMES, "installed"
    )
    backups = {f["path"]: f["backup"] for each in report for f in each["files"] if f["backup"]}
    for path, value in zip(paths, values, strict=True):
        content = path.read_bytes()
        assert b"mesh" in content
        assert holds(read(path), value)
        for comment in (b"Mine.", b"/* for the eyes */", b"// keep", b"# the best"):
            assert content.count(comment) == before[path].count(comment)
        assert content.startswith(codecs.BOM_UTF8) == windows
        if b"\r\n" in before[path]:
            assert content.count(b"\r\n") == content.count(b"\n")
        assert (user.home / backups[str(path)]).read_bytes() == before[path]

    installed = files(user)
    assert not user.run("install")["changed"]
    assert files(user) == installed
    user.run("uninstall")
    assert files(user) == before


def test_uninstall_keeps_what_was_changed_since(user):
    paths = [save(user, name, text) for name, text in CONFIGS.items()]
    values = list(map(read, paths))
    user.run("install")
    for path in paths:
        path.write_text(
            path.read_text() + ("# later\n" if path.suffix == ".toml" else "// later\n")
        )
    user.run("uninstall")

    assert set(files(user)) == set(paths)
    for path, value in zip(paths, values, strict=True):
        assert "mesh" not in path.read_text()
        assert "later" in path.read_text()
        assert read(path).get("model") == value.get("model")
        assert read(path).get("hooks") == value.get("hooks")


def test_a_link_and_its_mode_survive(user):
    real = save(user, "dotfiles/codex.toml", TOML)
    real.chmod(0o600)
    link = user.user_home / ".codex/config.toml"
    link.parent.mkdir()
    link.symlink_to(real)
    for command, entries in (("install", 1), ("install", 1), ("uninstall", 0)):
        user.run(command)
        assert link.is_symlink()
        assert real.stat().st_mode & 0o777 == 0o600
        assert real.read_text().count("[mcp_servers.mesh]") == entries
    assert real.read_text() == TOML


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (".claude/settings.json", '{"permissions": {\n"allow": ["a" "b"]}}', "line 2"),
        (".claude/settings.json", '{"permissions": {"allow": "a"}}', "should be a list"),
        (".claude/settings.json", "{}".encode("utf-16"), "UTF-8"),
        (".claude.json", '{"mcpServers": {"mesh": {"command": "istio"}}}', "another MCP server"),
        (".claude/commands/mesh-sync.md", "My own.", "not ours"),
        (".codex/config.toml", "model = \n", "line 1"),
    ],
)
def test_a_file_that_cannot_be_used_is_named_and_its_host_left_alone(user, name, content, cause):
    path = save(user, name, content)
    before = files(user)
    error = user.refused("install", "codex" if "codex" in name else "claude-code", "gemini")
    assert str(path) in error["message"]
    assert cause in error["message"]
    assert [each["outcome"] for each in error["hosts"]] == ["failed", "installed"]
    assert {p: c for p, c in files(user).items() if ".gemini" not in p.parts} == before


@pytest.mark.parametrize(
    "text",
    [
        'mcp_servers = { other = { command = "x" } }\n',
        'mcp_servers.other.command = "x"\nmodel = "m"',
        '[mcp_servers.other]\ncommand = "x"\n[tui]\na = 1\n[mcp_servers.more]\ncommand = "y"\n',
    ],
)
def test_toml_in_any_of_its_shapes(user, text):
    path = save(user, ".codex/config.toml", text)
    user.run("install")
    assert holds(read(path), tomllib.loads(text))
    assert read(path)["mcp_servers"]["mesh"]["command"] == MESH
    assert read(path)["thread_unload_delay_secs"] == 0


def test_a_moved_program_replaces_its_old_entries_and_options_stay(user):
    hook = {"hooks": [{"type": "command", "command": "/old/mesh hook gemini"}]}
    servers = {"mesh": {"command": "/old/mesh", "args": ["mcp", "--tools", "mail"]}}
    servers["teams"] = {"command": "npx", "args": ["cross-agent-teams-mcp"]}
    config = {"mcpServers": servers, "hooks": {"AfterAgent": [hook]}}
    path = save(user, ".gemini/settings.json", json.dumps(config))

    [note] = user.run("install")["hosts"][0]["notes"]
    assert "'teams'" in note
    assert "/old/" not in path.read_text()
    assert read(path)["mcpServers"]["mesh"]["args"] == ["mcp", "--tools", "mail"]
    assert len(read(path)["hooks"]["AfterAgent"]) == 1


def test_a_server_does_not_stay_with_a_home_that_its_hooks_have_left(user):
    user.run("install", *hosts.NAMES, env={"MESH_HOME": str(user.home / "old-home")})
    user.run("install", *hosts.NAMES, env={"MESH_HOME": ""})
    assert not any(b"old-home" in content for content in files(user).values())


def test_opencode_rules_never_loosen_a_denial(user):
    path = save(user, ".config/opencode/opencode.json", '{"permission": {"bash": "deny"}}')
    user.run("install")
    assert read(path)["permission"]["bash"] in ("deny", {"*": "deny"})


@pytest.mark.parametrize(
    ("rules", "verdicts"),
    [
        ({"mesh_*": "deny"}, {"mesh_send_message": "deny"}),
        ({"mesh_send_files": "deny"}, {"mesh_send_files": "deny", "mesh_dispatch_job": "ask"}),
        (
            {"mesh_send*": "deny", "mesh_send_message": "ask"},
            {"mesh_send_files": "deny", "mesh_send_message": "ask", "mesh_get_inbox": "allow"},
        ),
        ({"bash": {"mesh key *": "deny"}}, {"mesh key show": "deny", "mesh init x": "ask"}),
    ],
)
def test_in_opencode_a_denial_of_ours_stays_the_last_rule_that_matches(user, rules, verdicts):
    path = save(user, ".config/opencode/opencode.json", json.dumps({"permission": rules}))
    user.run("install")
    table = read(path)["permission"]["bash"] if "bash" in rules else read(path)["permission"]
    for name, verdict in verdicts.items():
        assert [action for rule, action in table.items() if fnmatchcase(name, rule)][-1] == verdict
    assert not user.run("install")["changed"]


def test_a_diff_shows_no_secret_from_a_line_that_it_changes(user):
    save(user, ".gemini/settings.json", '{\n  "theme": "dark",\n  "apiKey": "s3cret"\n}\n')
    save(user, ".cursor/mcp.json", '{"mcpServers": {"other": {"env": {"KEY": "\\"s3cret"}}}}')
    save(user, ".codex/config.toml", "mcp_servers = { other = { env = { KEY = 's3cret' } } }\n")
    diff = user.shell("install", "--dry-run").stdout
    assert '"apiKey": "…",' in diff
    assert diff.count(f'"{MESH}"') >= 3
    assert "s3cret" not in diff


def test_hooks_that_only_resemble_ours_are_the_users(user):
    commands = ["service-mesh hook cursor", "lint && mesh hook cursor", "mesh hook deploy", "it's"]
    theirs = [{"command": command} for command in commands]
    path = save(user, ".cursor/hooks.json", json.dumps({"version": 1, "hooks": {"stop": theirs}}))
    user.run("install")
    assert read(path)["hooks"]["stop"][:-1] == theirs


def test_with_nothing_installed_uninstall_says_so_and_leaves_settings_like_ours(user):
    assert "Nothing is installed" in user.shell("uninstall").stdout
    save(user, ".codex/config.toml", "thread_unload_delay_secs = 0\n")
    save(user, ".cursor/hooks.json", '{"version": 1, "hooks": {}}')
    before = files(user)
    assert "Nothing is installed" in user.shell("uninstall").stdout
    assert files(user) == before
    user.run("install")
    user.run("uninstall")
    assert files(user) == before


def test_each_tool_that_we_replace_is_named(user):
    older = ["agent-bus", "chat-across", "agent-collab-mcp", "agent-teams-mcp"]
    servers = {name: {"command": "npx"} for name in (*older, "github")}
    state = {"mcpServers": servers, "projects": {"/shop": {"mcpServers": {"xats": {}}}, "/b": {}}}
    save(user, ".claude.json", json.dumps(state))
    notes = user.run("install", "claude-code")["hosts"][0]["notes"]
    assert [note.split("'")[1] for note in notes] == [*older, "xats"]


def test_a_project_install_is_fit_to_commit(user):
    (user.project / ".git").mkdir()
    (inner := user.project / "src").mkdir()
    agents = save(user, "shop/AGENTS.md", "# Shop\n")
    save(user, "shop/CLAUDE.md", "Be brief.")
    before = files(user)
    user.run("install", "--project", *hosts.NAMES, cwd=inner)

    for path, content in files(user).items():
        assert user.project in path.parents
        assert not any(str(place).encode() in content for place in (MESH, user.user_home))
    assert read(user.project / ".mcp.json")["mcpServers"]["mesh"]["command"] == "mesh"
    assert agents.read_text().count("register_agent") == 1
    assert "register_agent" in (user.project / "CLAUDE.md").read_text()
    assert not user.run("install", "--project", *hosts.NAMES)["changed"]
    user.run("uninstall", "--project", *hosts.NAMES)
    assert files(user) == before

    (user.project / ".mcp.json").symlink_to(save(user, "elsewhere.json", "{}"))
    assert "outside" in user.refused("install", "--project", "claude-code")["message"]


def test_exactly_the_tools_that_read_and_run_nothing_private_are_approved(node):
    tools = node.stdio().request("tools/list")["result"]["tools"]
    assert {tool["name"] for tool in tools if "annotations" in tool} == set(PRE_APPROVED)
    private = {"send_files", "share_session", "read_session", "handoff_session", "dispatch_job"}
    assert private <= {tool["name"] for tool in tools} - set(PRE_APPROVED)


def test_a_service_is_described_to_either_manager(user):
    environ = {"HOME": "/u", "PATH": "/a b:/100%", "MESH_INVITE": "secret", "MESH_MDNS": "0"}
    environ |= {"CODEX_HOME": "/c", "OPENAI_API_KEY": "secret"}
    unit, agent = (service("/my bin/mesh", Home("/h"), environ, os) for os in ("linux", "darwin"))
    assert b'ExecStart="/my bin/mesh" "up" "--foreground"' in unit.content
    assert b'Environment="PATH=/a b:/100%%"' in unit.content
    described = plistlib.loads(agent.content)
    assert described["ProgramArguments"] == ["/my bin/mesh", "up", "--foreground"]
    assert set(described["EnvironmentVariables"]) == {
        "PATH",
        "MESH_HOME",
        "MESH_MDNS",
        "CODEX_HOME",
    }

    assert user.refused("service", "install")["error"] == "no_service_manager"
    assert files(user) == {}
    assert user.run("service", "uninstall") == {"removed": False}
