"""Agents and mail."""

import json
import time

from mcp_node.cli.command import AS_AGENT, Cli, Json, Namespace, UsageError, arg, command
from mcp_node.cli.connection import ask
from mcp_node.cli.output import ago, clock, fields, one_line, presence, safe, say, style, table

_FOLLOW_EVERY_S = 0.5
_TEAM = arg("name", help="the team, as `mesh teams` lists it")


def show_agents(result: Json) -> None:
    table(
        ["address", "team", "role", "host", "branch", "state", "seen"],
        (
            [
                *(a["address"], a["team"], a["role"], a["agent_type"], a["branch"]),
                *(presence(a["online"]), ago(a["last_seen_at"])),
            ]
            for a in result["agents"]
        ),
        empty='No agents yet. Run `mesh install`, then tell an agent: "Register me as backend".',
    )


@command(
    "agents",
    "List the agents on all devices",
    arg("--team", help="only this team"),
    show=show_agents,
)
def agents(cli: Cli, args: Namespace) -> Json:
    return cli.call("list_agents", team=args.team)


def show_teams(result: Json) -> None:
    table(
        ["team", "scope", "agents", "online", "devices"],
        (
            [t["name"], _scope(t), t["agents"], t["online"], ", ".join(t["devices"])]
            for t in result["teams"]
        ),
        empty="No teams yet. A team begins when its first agent registers.",
    )


def _scope(team: Json) -> str:
    return "shared with the mesh" if team["shared"] else "local to this device"


def _show_scope(team: Json) -> None:
    say(f"The team {team['name']} is {_scope(team)}.")


@command("teams", "List the teams, and which of them leave this device", show=show_teams)
def teams(cli: Cli, args: Namespace) -> Json:
    return cli.call("summarise_teams")


@command(
    "team share", "Show a team to the mesh", _TEAM, example="mesh team share shop", show=_show_scope
)
def team_share(cli: Cli, args: Namespace) -> Json:
    """Every member then sees its agents, tasks, plans, leases and briefs, and can mail them."""
    return cli.call("share_team", team=args.name, shared=True)


@command(
    "team local",
    "Keep a team on this device",
    _TEAM,
    example="mesh team local diary",
    show=_show_scope,
)
def team_local(cli: Cli, args: Namespace) -> Json:
    return cli.call("share_team", team=args.name, shared=False)


@command(
    "team delete",
    "Remove this device's briefs and shares in a team",
    _TEAM,
    example="mesh team delete shop",
    show=lambda done: say(f"Removed {done['briefs']} briefs and {done['shares']} shares."),
)
def team_delete(cli: Cli, args: Namespace) -> Json:
    """Its agents and mail stay, and so do the hosts' own files."""
    return cli.call("delete_team", team=args.name)


def show_sent(sent: Json) -> None:
    state = "Delivered" if sent["status"] == "delivered" else "Sent"
    say(state, style(sent["message_id"], "dim"))
    for address in sent["offline"]:
        say(f"{address} is offline. The mail waits for it.")


@command(
    "send",
    "Send mail to an agent",
    arg("to", help="name:device, or a name on this device"),
    arg("text", help="the body, or - to read it from standard input"),
    arg("--subject", help="one line that says what it is about"),
    arg("--to-team", metavar="TEAM", help="the recipient's team, if it is not yours"),
    arg("--reply-to", metavar="MESSAGE-ID", help="the message that this answers"),
    arg("--urgent", action="store_true", help="keep the agent from ending its turn until it reads"),
    arg("--no-wake", action="store_true", help="do not wake the agent"),
    *AS_AGENT,
    example='mesh send backend:laptop "The staging database is back."',
    show=show_sent,
)
def send(cli: Cli, args: Namespace) -> Json:
    return cli.act(
        "send_message",
        to_agent_name=args.to,
        body=cli.read_input() if args.text == "-" else args.text,
        subject=args.subject,
        to_team=args.to_team,
        reply_to=args.reply_to,
        urgent=args.urgent,
        auto_poke=not args.no_wake,
    )


def _show_message(message: Json) -> None:
    marks = [message["kind"], message["urgent"] and "urgent", message["late"] and "late"]
    heading = [clock(message["sent_at"]), *filter(None, marks), message["id"]]
    say(style(message["from_address"], "cyan"), style("  ".join(heading), "dim"))
    if message["subject"]:
        say(" ", style(one_line(message["subject"], 300), "bold"))
    # Indented, so that a body cannot pass for the heading of another message.
    for line in safe(message["body"]).split("\n"):
        say(" ", line)
    for path in message.get("files", ()):
        say(style("file", "dim"), one_line(path, 4096))


def show_inbox(inbox: Json) -> None:
    for message in inbox["messages"]:
        _show_message(message)
        say()
    if not inbox["messages"]:
        say("No new mail. `mesh inbox --since 0` shows earlier mail.")
    if inbox["has_more"]:
        say(f"There is more, after event {inbox['last_event_id']}.")


@command(
    "inbox",
    "Read new mail",
    arg("--wait", type=float, metavar="SECONDS", help="wait this long if there is none"),
    arg(
        "--since", type=int, metavar="EVENT", help="show all mail after this, marking nothing read"
    ),
    arg("--limit", type=int, metavar="N", help="at most this many (default 50)"),
    *AS_AGENT,
    example="mesh inbox --wait 60",
    show=show_inbox,
)
def inbox(cli: Cli, args: Namespace) -> Json:
    return cli.act("get_inbox", wait_s=args.wait, since_event_id=args.since, limit=args.limit)


def show_log(log: Json) -> None:
    for entry in log["entries"]:
        say(
            style(clock(entry["at"]), "dim"),
            f"[{entry['team']}]",
            style(entry["actor"], "cyan"),
            style(entry["action"], "bold"),
            one_line(entry["text"], 160),
            style(entry["id"] if entry["action"] == "mail" else "", "dim"),
        )
    if not log["entries"]:
        say("Nothing has happened yet.")


@command(
    "log",
    "Show who did what: mail, tasks, leases and reads",
    arg("--team", help="only this team"),
    arg("-n", "--limit", type=int, metavar="N", help="this many entries (default 50)"),
    arg("-f", "--follow", action="store_true", help="go on, with a JSON line each under --json"),
    arg("--as", help="accepted, and ignored: the log is the whole device's"),
    show=show_log,
)
def log(cli: Cli, args: Namespace) -> Json | None:
    entries = cli.call("read_log", team=args.team, limit=args.limit)["entries"]
    if not args.follow:
        return {"entries": entries}
    shown = {entry["id"] for entry in cli.call("read_log", team=args.team, limit=1000)["entries"]}
    while True:
        for entry in entries:
            if cli.json:
                print(json.dumps(entry), flush=True)
            else:
                show_log({"entries": [entry]})
        time.sleep(_FOLLOW_EVERY_S)
        recent = cli.peek("read_log", team=args.team, limit=1000)["entries"]
        entries = [entry for entry in recent if entry["id"] not in shown]
        shown = {entry["id"] for entry in recent}


def show_trace(trace: Json) -> None:
    _show_message(trace["message"])
    for copy in trace["recipients"]:
        wake = copy["wake_status"] + (f" ({copy['reason']})" if copy["reason"] else "")
        say("\nto", style(copy["address"], "cyan"), style(copy["status"], "bold"))
        steps = [(f"  {step['step']}", clock(step["at"])) for step in copy["steps"]]
        fields([*steps, ("  wake", wake)])


@command(
    "trace",
    "Show a message's journey",
    arg("message_id", metavar="MESSAGE-ID", help="as `mesh send` and `mesh log` print it"),
    arg("--as", help="accepted, and ignored: any message of this device can be traced"),
    arg("--team", help="likewise"),
    example="mesh trace 01a2b3c4-5d6e-7f80-9a1b-2c3d4e5f6a7b",
    show=show_trace,
)
def trace(cli: Cli, args: Namespace) -> Json:
    return cli.call("trace_message", message_id=args.message_id)


def _show_json(result: Json) -> None:
    # JSON escapes most control codes but not all, so this still goes through `say`.
    say(json.dumps({k: v for k, v in result.items() if k != "note"}, indent=2, ensure_ascii=False))


@command(
    "call",
    "Call any MCP tool",
    arg("tool", help="its name, such as list_agents"),
    arg("arguments", nargs="?", default="{}", metavar="JSON", help="or - for standard input"),
    *AS_AGENT,
    example="""mesh call broadcast '{"body": "main is green"}' --as ci --team shop""",
    show=_show_json,
)
def call(cli: Cli, args: Namespace) -> Json:
    """Registers the agent if it is new, and never displaces a live conversation."""
    try:
        arguments = json.loads(cli.read_input() if args.arguments == "-" else args.arguments)
    except (ValueError, RecursionError) as error:
        raise UsageError(
            f"The arguments are not JSON ({error}). Put them in single quotes."
        ) from None
    if not isinstance(arguments, dict):
        raise UsageError("""The arguments must be one JSON object, such as '{"limit": 5}'.""")
    who = {"name": args.acting_as, "team": args.team, "as_agent": args.tool != "register_agent"}
    if args.tool == "register_agent" and args.acting_as:
        arguments.setdefault("name", args.acting_as)
    return ask(
        cli.home, {"operation": args.tool, "arguments": arguments, "only_tools": True, **who}
    )
