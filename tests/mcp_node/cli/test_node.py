"""Starting, configuring and stopping a node."""

import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import psutil
import pytest

from mcp_node.cli.connection import ask
from mcp_node.home import Home
from mcp_node.settings import Settings
from mesh.errors import MeshError
from tests.support.nodes import MESH, eventually


def test_ten_clients_at_once_get_one_private_node(nodes):
    node = nodes.add()
    assert node.run("status")["running"] is False
    assert not node.home.exists()
    with ThreadPoolExecutor(10) as pool:
        (pid,) = {status["pid"] for status in pool.map(lambda _: node.run("up"), range(10))}
    assert node.log().count("serves") == 1
    assert not [path for path in (node.home, *node.home.iterdir()) if path.stat().st_mode & 0o077]

    # In no mesh, the one port is the local one.
    listening = [c.laddr for c in psutil.Process(pid).net_connections()]
    assert listening == [("127.0.0.1", urlsplit(node.status()["mcp_url"]).port)]

    key = node.status()["key"]
    assert [node.run("down")["was_running"] for _ in range(2)] == [True, False]
    assert "stopped" in node.run("logs")["lines"][-1]
    node.run("agents")
    assert node.status()["key"] == key


def test_flags_are_remembered_and_a_bad_one_costs_nothing(nodes):
    node = nodes.add(env={"MESH_DEVICE": None})
    node.home.mkdir()
    (node.home / "config.toml").write_text("# mine\nDevice = 'old'\n")
    assert node.run("up")["device"] == "old"
    pid = node.run("up", "--device", "new")["pid"]
    assert node.run("up", "--device", "new")["pid"] == pid
    assert (node.home / "config.toml").read_text().startswith("# mine\nDevice = 'new'\n")

    assert node.refused("up", "--device", "a b")["error"] == "invalid_config"
    with socket.create_server(("127.0.0.1", 0)) as taken:
        error = node.refused("up", "--port", taken.getsockname()[1])
    assert error["error"] == "port_in_use"
    assert node.run("status")["device"] == "new"


def test_a_port_that_the_node_picked_moves_when_it_is_taken(node):
    port = urlsplit(node.status()["mcp_url"]).port
    node.down()
    with socket.create_server(("127.0.0.1", port)):
        status = node.run("up")
    assert [problem["code"] for problem in status["problems"]] == ["port_moved"]
    node.down()
    assert node.run("up")["mcp_url"] == status["mcp_url"]


def test_a_broken_config_is_named_and_left_alone(nodes):
    node = nodes.add()
    node.home.mkdir()
    for text, cause in (("port = = 1\n", "line 1"), ("[job]\nx = 1\n", "[job] is unknown")):
        (node.home / "config.toml").write_text(text)
        done = node.shell("agents")
        assert (done.returncode, "Traceback" in done.stderr) == (1, False)
        assert "config.toml" in done.stderr
        assert cause in done.stderr
        assert (node.home / "config.toml").read_text() == text


def test_a_flag_beats_the_environment_which_beats_a_file_as_windows_saves_it(tmp_path):
    path = tmp_path / "config.toml"
    path.write_bytes(b'\xef\xbb\xbfDEVICE = "file"\r\nPeer-Port = 1 # ours\r\nport = 1\r\n')
    env = {"MESH_PORT": "2", "MESH_DEVICE": "env", "MESH_MDNS": "0"}
    options = Settings(path, {"device": "flag"}, env).options
    assert (options.device, options.port, options.peer_port, options.mdns) == ("flag", 2, 1, False)
    with pytest.raises(MeshError, match="MESH_PORT"):
        Settings(path, {}, {"MESH_PORT": "many"})
    path.write_text("prot = 1")
    with pytest.raises(MeshError, match="Did you mean port"):
        Settings(path, {}, {})


def test_a_home_with_a_path_too_long_for_a_socket(nodes):
    node = nodes.add()
    node.home = node.user_home / ("deep" * 30)
    node.env["MESH_HOME"] = str(node.home)
    assert node.up().agent("bob").call("list_agents")["you"] == "bob:a"


def test_a_node_is_no_descendant_of_the_relay_that_started_it(nodes):
    node = nodes.add()
    relay = psutil.Process(node.stdio().process.pid)
    assert node.status()["running"]
    assert relay.children(recursive=True) == []


def test_in_the_foreground_it_takes_over_and_ends_on_a_signal(node):
    with subprocess.Popen([MESH, "up", "--foreground"], env=node.env) as process:
        eventually(lambda: node.run("status")["pid"] == process.pid)
        process.terminate()
    assert process.returncode == 0


def test_a_newer_program_replaces_an_older_node_without_loss(node):
    bob = node.agent("bob")
    node.run("send", "bob", "before")
    with pytest.raises(MeshError) as raised:
        ask(Home(str(node.home)), {"operation": "node_status", "version": "99.0"}, start=False)
    assert raised.value.code == "older_node"

    pid = node.status()["pid"]
    newer = (
        "import mcp_node; mcp_node.__version__ = '99.0'; import mcp_node.cli.main as m; m.main()"
    )
    subprocess.run([sys.executable, "-c", newer, "agents"], env=node.env, capture_output=True)
    assert node.status()["pid"] != pid
    assert bob.call("get_inbox")["messages"][0]["body"] == "before"


HANGS_WHILE_STOPPING = """
import asyncio
from mcp_node import daemon, home
from mesh.device import Device
Device.close = lambda self: asyncio.Event().wait()
daemon._STOP_WITHIN_S = 1
home.Home().create()
daemon.main({"lock": home.Home().lock()})
"""


def test_a_node_that_hangs_while_stopping_still_ends(nodes):
    node = nodes.add()
    with subprocess.Popen([sys.executable, "-c", HANGS_WHILE_STOPPING], env=node.env) as process:
        eventually(node.status)
        assert node.run("down")["was_running"]
    assert process.returncode == 1
    assert "could not stop" in node.log()
