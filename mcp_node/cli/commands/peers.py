"""The other devices."""

from mcp_node.cli.command import Cli, Json, Namespace, arg, command
from mcp_node.cli.output import presence, say, table

_PEER = arg("device", metavar="NAME", help="a member, from `mesh peer list`")


def show_peers(result: Json) -> None:
    rows = (
        (
            peer["name"],
            "admin" if peer["admin"] else "member",
            presence(peer["online"]),
            peer["via"],
            peer["fingerprint"],
        )
        for peer in result["peers"]
    )
    headings = ("name", "role", "state", "through", "fingerprint")
    table(headings, rows, empty="No other devices. An admin adds one with `mesh invite`.")


@command("peer list", "List the other members", show=show_peers)
def peer_list(cli: Cli, args: Namespace) -> Json:
    return cli.call("list_peers")


def show_added(peer: Json) -> None:
    say(f"Added {peer['name']} ({peer['fingerprint']}). On that device, run:\n")
    say("   ", peer["join_command"])


@command(
    "peer add",
    "Admit a device by its key",
    arg("key", help="from `mesh key show` on that device"),
    arg("--name", required=True, help="its name in the mesh"),
    arg("--address", metavar="HOST:PORT", help="where it will be"),
    example="mesh peer add KEY --name build-box",
    show=show_added,
)
def peer_add(cli: Cli, args: Namespace) -> Json:
    return cli.call("add_peer", key=args.key, name=args.name, address=args.address)


def show_pong(pong: Json) -> None:
    route = f"through {pong['via']}" if pong["via"] else "over a direct link"
    say(f"{pong['name']} answered in {pong['round_trip_ms']} ms, {route}.\n")
    rows = (
        (each["address"], each["source"], each["error"] or "works") for each in pong["attempts"]
    )
    table(("address", "source", "result"), rows, empty="No address is known for it.")


@command(
    "peer ping",
    "Time a call to a member, and try its addresses",
    _PEER,
    example="mesh peer ping build-box",
    show=show_pong,
)
def peer_ping(cli: Cli, args: Namespace) -> Json:
    return cli.call("ping_peer", device=args.device)


@command(
    "peer address",
    "Tell this device where a member is",
    _PEER,
    arg("address", metavar="HOST:PORT", help="an IP address or DNS name, and its peer port"),
    example="mesh peer address build-box build-box.example.ts.net:9101",
    show=lambda peer: say(f"{peer['name']} will be tried at {', '.join(peer['addresses'])}."),
)
def peer_address(cli: Cli, args: Namespace) -> Json:
    return cli.call("set_peer_address", device=args.device, address=args.address)
