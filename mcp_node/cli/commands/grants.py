"""What other devices may do here."""

from mcp_node.cli.command import Cli, Json, Namespace, arg, command
from mcp_node.cli.output import ago, say, table

_DEVICE = arg("device", help="another member, as `mesh peer list` names it")
_TEAM = arg("--team", help="for read: the team whose shared conversations it covers")
_FOLDER = arg("--in", dest="folder", metavar="DIR", help="for run: the folder that it covers")


def _what(grant: Json) -> str:
    if grant["right"] == "read":
        return f"read the shared conversations of the team {grant['team']}"
    return f"run agents in {grant['folder']}, {'with writes' if grant['write'] else 'read-only'}"


def _show_allowed(grant: Json) -> None:
    say(f"{grant['device']} may {_what(grant)}.")


@command(
    "allow",
    "Let a device read shared conversations, or run agents here",
    _DEVICE,
    arg("right", choices=["read", "run"], help="read conversations, or run agents"),
    _TEAM,
    _FOLDER,
    arg("--write", action="store_true", help="for run: its agents may also change files"),
    example="mesh allow bobs-laptop read --team shop",
    show=_show_allowed,
)
def allow(cli: Cli, args: Namespace) -> Json:
    """A grant belongs to the device's present key, and lasts until `mesh deny`."""
    return cli.call(
        "allow_device",
        device=args.device,
        right=args.right,
        team=args.team,
        folder=args.folder,
        write=args.write,
    )


def _show_denied(result: Json) -> None:
    for grant in result["ended"]:
        say(f"{result['device']} may no longer {_what(grant)}.")
    if not result["ended"]:
        say(f"{result['device']} had no grants.")


@command(
    "deny",
    "End a device's grants",
    _DEVICE,
    arg("right", nargs="?", choices=["read", "run"], help="default: both"),
    _TEAM,
    _FOLDER,
    example="mesh deny bobs-laptop",
    show=_show_denied,
)
def deny(cli: Cli, args: Namespace) -> Json:
    """It takes effect at once, and cancels the jobs that ran under those grants."""
    return cli.call(
        "deny_device", device=args.device, right=args.right, team=args.team, folder=args.folder
    )


def _show_grants(result: Json) -> None:
    table(
        ["device", "may", "since"],
        ([grant["device"], _what(grant), ago(grant["granted_at"])] for grant in result["grants"]),
        empty="No other device may read conversations or run agents here. See `mesh allow --help`.",
    )


@command("grants", "List what other devices may do here", show=_show_grants)
def grants(cli: Cli, args: Namespace) -> Json:
    return cli.call("list_grants")
