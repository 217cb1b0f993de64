"""This device's node."""

import os
import sys

from mcp_node.cli.command import Cli, Json, Namespace, arg, command
from mcp_node.cli.connection import NotRunning, connect_or_start, stop_node
from mcp_node.cli.output import fields, say, style, warn
from mcp_node.cli.relay import Relay
from mcp_node.system import node_command
from mesh.errors import MeshError

_FLAGS = ("device", "port", "peer_port", "listen", "mdns")


def show_status(status: Json) -> None:
    if not status["running"]:
        say("The node is not running. Start it with `mesh up`.")
        return
    mesh = "none yet: run `mesh init NAME` or `mesh join CODE`"
    if status["mesh"]:
        peers = f"{status['peers_online']} of {status['peers']} other devices online"
        mesh = f"{status['mesh']['name']} ({peers})"
    fields(
        [
            ("node", style(f"running, pid {status['pid']}", "green")),
            ("device", status["device"] + (" (admin)" if status["admin"] else "")),
            ("mesh", mesh),
            ("key", status["key"]),
            ("MCP", status["mcp_url"]),
        ]
    )
    for knock in status.get("pending", ()):
        wish = "to replace its key" if knock.get("replaces") else "to join"
        warn(f"{knock['name']} asks {wish}. See `mesh approve`.")
    for problem in status["problems"]:
        warn(problem["message"], f"{problem['code']}:")


@command(
    "up",
    "Start the node, and return once it serves",
    arg("--device", metavar="NAME", help="this device's name (default: the host name)"),
    arg("--port", type=int, metavar="N", help="local HTTP, on loopback (default 9100; 0: any)"),
    arg("--peer-port", type=int, metavar="N", help="links to other devices (default 9101; 0: any)"),
    arg("--listen", metavar="ADDRESS", help="confine links and mDNS to this address"),
    arg("--no-mdns", dest="mdns", action="store_false", default=None, help="turn mDNS off"),
    arg("--mdns", action="store_true", default=None, help="turn it on again"),
    arg("--foreground", action="store_true", help="stay attached, and log to standard error"),
    example="mesh up --device laptop",
    show=show_status,
)
def up(cli: Cli, args: Namespace) -> Json:
    """Safe to repeat. Flags are remembered in config.toml, and new ones restart the node."""
    flags = {name: getattr(args, name) for name in _FLAGS if getattr(args, name) is not None}
    if args.foreground:
        _become_node(cli, flags)
    was_running = cli.home.is_locked()
    if was_running and flags and not cli.call("check_flags", flags=flags)["same"]:
        stop_node(cli.home)
    try:
        connect_or_start(cli.home, flags).close()
    except MeshError:
        if was_running:  # a bad flag must not cost the user a node that worked
            connect_or_start(cli.home).close()
        raise
    return cli.call("node_status")


def _become_node(cli: Cli, flags: Json) -> None:
    cli.home.create()
    # A service manager starts the node this way, and must end up as the one that owns it.
    while (lock := cli.home.lock()) is None:
        cli.progress("Taking over from the node that is running.")
        stop_node(cli.home)
    os.set_inheritable(lock, True)
    os.environ["MESH_HOME"] = cli.home.path
    os.execv(sys.executable, node_command({"lock": lock, "flags": flags, "foreground": True}))


@command(
    "down",
    "Stop the node",
    show=lambda result: say("Stopped." if result["was_running"] else "The node was not running."),
)
def down(cli: Cli, args: Namespace) -> Json:
    """Nothing is lost. It starts again when a command or an agent needs it."""
    return {"running": False, "was_running": stop_node(cli.home)}


@command("status", "Show this device, its mesh, and any problems", show=show_status)
def status(cli: Cli, args: Namespace) -> Json:
    try:
        return cli.peek("node_status")
    except NotRunning:
        unknown = dict.fromkeys(("pid", "device", "key", "mesh", "admin", "mcp_url", "peer_port"))
        return {"running": False, **unknown, "problems": []}


@command(
    "logs",
    "Print the end of the node's own log",
    arg("-n", "--lines", type=int, default=100, metavar="N", help="how many lines (default 100)"),
    show=lambda log: say("\n".join(log["lines"]) or "The node has logged nothing yet."),
)
def logs(cli: Cli, args: Namespace) -> Json:
    """For what agents have done, see `mesh log`."""
    lines = []
    if os.path.exists(cli.home.log) and args.lines > 0:
        with open(cli.home.log, encoding="utf-8", errors="replace") as log:
            lines = log.read().splitlines()[-args.lines :]
    return {"path": cli.home.log, "lines": lines}


@command(
    "token",
    "Print the token for the local HTTP routes",
    example='curl -H "Authorization: Bearer $(mesh token)" 127.0.0.1:9100/api/agents',
    show=lambda result: say(result["token"]),
)
def token(cli: Cli, args: Namespace) -> Json:
    return cli.call("local_token")


@command(
    "mcp",
    "Serve MCP on standard input and output, as hosts launch it",
    arg("--name", help="register as this agent without being asked"),
    arg("--team", help="default: the name of this repository or folder"),
    arg("--tools", metavar="SETS", help="some of mail,work,context,jobs (default: all)"),
    example="mesh mcp --name backend --tools mail,work",
)
def mcp(cli: Cli, args: Namespace) -> None:
    Relay(cli.home, {"name": args.name, "team": args.team, "tools": args.tools}).run()
