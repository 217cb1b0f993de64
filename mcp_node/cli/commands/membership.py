"""Founding and joining a mesh."""

import re
import shlex
from argparse import ArgumentTypeError

from mcp_node.cli.command import Cli, Json, Namespace, UsageError, arg, command
from mcp_node.cli.commands.node import show_status
from mcp_node.cli.dialogue import across_restart, converse
from mcp_node.cli.output import ago, clock, say, style, table
from mesh.errors import MeshError

_UNITS = {"s": 1, "": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}

DEVICE = arg("--device", metavar="NAME", help="this device's name in the mesh (default: as now)")
ADDRESS = arg(
    "--address",
    dest="addresses",
    action="append",
    metavar="HOST:PORT",
    help="where a member is, if it cannot be found nearby; may be repeated",
)
LEGACY = (
    arg("--keep", metavar="NAME,...", help="of an admin's admissions, which stay (or all, none)"),
    arg("--undo", metavar="NAME,...", help="of its revocations, which are undone (or all, none)"),
)


def duration(text: str) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw]?)", text.strip().lower())
    if match is None:
        raise ArgumentTypeError(f"{text!r} is not a duration such as 90s, 30m, 1h or 7d")
    return float(match[1]) * _UNITS[match[2]]


TIMEOUT = arg(
    "--timeout",
    type=duration,
    default=600,
    metavar="S",
    help="how long to wait for an admin's approval (default 10m)",
)


def show_founded(mesh: Json) -> None:
    say(f"Founded {mesh['name']}, with this device, {mesh['device']}, as its admin.")
    say("\nThis is the recovery phrase. It is shown only now, and is stored nowhere:\n")
    words = mesh["recovery_phrase"].split()
    for start in range(0, len(words), 8):
        say("   ", style(" ".join(words[start : start + 8]), "bold"))
    say(
        "\nKeep it off this device, such as in a password manager. Whoever has it controls the "
        "mesh,\nand without it a lost or stolen admin cannot be replaced.\n"
    )
    if "code" in mesh:
        show_invites(mesh["invite"])
    else:
        say("Next: `mesh invite`.")


@command(
    "init",
    "Found a mesh, with this device as its admin",
    arg("name", help="what to call the mesh"),
    DEVICE,
    arg("--invite", action="store_true", help="also make an invite, as `mesh invite` does"),
    example="mesh init acme --invite",
    show=show_founded,
)
def init(cli: Cli, args: Namespace) -> Json:
    founded = cli.call("found_mesh", name=args.name, device=args.device)
    if not args.invite:
        return founded
    try:
        issued = cli.call("create_invite")
    except MeshError as error:  # the recovery phrase must be shown whatever happens
        note = f"{founded.get('note', '')} No invite was made. {error.message}"
        return founded | {"note": note.strip()}
    return founded | {"code": issued["code"], "invite": issued}


def show_invites(result: Json) -> None:
    if "code" in result:
        uses = "once" if result["uses"] == 1 else f"{result['uses']} times"
        say(f"On the other device, run:\n\n    mesh join {result['code']}\n")
        say(f"It works {uses}, while this device is on, until {clock(result['expires_at'])}.")
        if addresses := [shlex.quote(address) for address in result["addresses"][:4]]:
            say(f"From another network, add --address {' or '.join(addresses)}")
    elif "invites" in result:
        rows = (
            (
                each["id"],
                each["state"],
                f"{len(each['used_by'])} of {each['uses']}",
                ago(each["expires_at"]),
                ", ".join(each["used_by"]),
            )
            for each in result["invites"]
        )
        headings = ("id", "state", "used", "expires", "by")
        table(headings, rows, empty="No invites. Make one with `mesh invite`.")
    else:
        say(f"Cancelled the invite {result['id']}.")


@command(
    "invite",
    "Make a code with which a device can join",
    arg("--uses", type=int, metavar="N", help="how many devices it admits (default 1)"),
    arg("--expires", type=duration, metavar="1h", help="how long it works (default 1h)"),
    arg("--list", action="store_true", help="list this device's invites"),
    arg("--cancel", metavar="ID", help="cancel an invite, given by its id or code"),
    example="mesh invite --uses 5 --expires 2d",
    show=show_invites,
)
def invite(cli: Cli, args: Namespace) -> Json:
    """Whoever has the code can join, so pass it on privately."""
    making = args.uses is not None or args.expires is not None
    if making + args.list + (args.cancel is not None) > 1:
        raise UsageError("Make an invite, --list or --cancel: one at a time.")
    if args.list:
        return cli.call("list_invites")
    if args.cancel is not None:
        return cli.call("cancel_invite", invite=args.cancel)
    return cli.call("create_invite", uses=args.uses, expires_s=args.expires)


def show_join(result: Json) -> None:
    if "meshes" in result:
        _list_meshes(result["meshes"])
        say("\nCheck the fingerprint with a member, then run `mesh join --mesh FINGERPRINT`.")
    else:
        say(f"Joined {result['mesh']['name']} as {result['device']}.\n")
        show_status(result)


@command(
    "join",
    "Join a mesh, with an invite code or an admin's approval",
    arg("code", nargs="?", help="from `mesh invite`"),
    arg("--mesh", metavar="ID", help="with no code: the id or fingerprint of the mesh to ask"),
    ADDRESS,
    DEVICE,
    TIMEOUT,
    example="mesh join CODE --address laptop.example.ts.net:9101",
    show=show_join,
)
def join(cli: Cli, args: Namespace) -> Json:
    """With no code, you confirm the mesh's fingerprint, and an admin confirms this device's with
    `mesh approve`. A key that was added with `mesh peer add` needs no approval.
    """
    entry = {"addresses": args.addresses, "device": args.device}
    if args.code is not None and args.mesh is not None:
        raise UsageError("Give a code or --mesh, not both.")
    if args.code is not None:
        return cli.call("join_with_code", code=args.code, **entry)
    mesh = args.mesh
    if mesh is None:
        nearby = cli.call("nearby_meshes", addresses=args.addresses)
        if not nearby["meshes"] and not cli.json:
            raise MeshError(
                "unreachable",
                "No mesh was found nearby. Use a code from `mesh invite`, or give a member's "
                "address with --address HOST:PORT.",
            )
        # Not even --yes picks a mesh: anyone on the network can offer one.
        if not cli.interactive:
            return nearby
        mesh = _choose(cli, nearby["meshes"])
    return converse(cli, "join_with_knock", wait_s=args.timeout, mesh=mesh, **entry)


def _choose(cli: Cli, meshes: list[Json]) -> str:
    _list_meshes(meshes)
    say("\nAsk a member for the mesh's fingerprint: `mesh key show` prints it.")
    numbered = {str(number): mesh for number, mesh in enumerate(meshes, start=1)}
    chosen = numbered.get(cli.answer("Which number has exactly that fingerprint?"))
    if chosen is None:
        raise MeshError("cancelled", "Nothing was done.")
    return str(chosen["id"])


def _list_meshes(meshes: list[Json]) -> None:
    rows = ((number, m["fingerprint"], m["devices"]) for number, m in enumerate(meshes, start=1))
    table(("#", "mesh fingerprint", "devices seen"), rows, empty="No mesh was found nearby.")


def show_approvals(result: Json) -> None:
    if "name" in result:
        say(f"Approved {result['name']} ({result['fingerprint']}).")
        return
    rows = (
        (each["name"], each["fingerprint"], "replace its key" if each["replaces"] else "join")
        for each in result["pending"]
    )
    table(("name", "fingerprint", "asks to"), rows, empty="Nobody is waiting.")
    if result["pending"]:
        say("\nCheck the fingerprint with its owner, then run `mesh approve FINGERPRINT`.")


@command(
    "approve",
    "List the devices that ask to join, or admit one",
    arg("key", nargs="?", metavar="KEY-OR-FINGERPRINT", help="whole, from its owner"),
    arg("--name", help="admit it under another name than it asked for"),
    example="mesh approve xzswd-llujc-ou2dv-cexll-jueah",
    show=show_approvals,
)
def approve(cli: Cli, args: Namespace) -> Json:
    if args.key is None:
        return cli.call("list_knocks")
    return cli.call("approve_knock", key=args.key, name=args.name)


@command(
    "leave",
    "Leave the mesh for good",
    *LEGACY,
    show=lambda left: say(
        f"Left {left['mesh']}." if left["mesh"] else "This device has a new key."
    ),
)
def leave(cli: Cli, args: Namespace) -> Json:
    """An admin needs the recovery phrase, so that the devices it admitted can stay."""
    return across_restart(cli, "leave_mesh", keep=args.keep, undo=args.undo)
