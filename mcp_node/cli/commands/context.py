"""Agents' conversations."""

from mcp_node.cli.command import Cli, Json, Namespace, arg, command
from mcp_node.cli.output import ago, one_line, say, style, table, warn

_HOST = arg("--host", help="only this host's, such as codex")
_DEVICE = arg("--device", help="default: this one, and those that share with it")
_LIMIT = arg("--limit", type=int, metavar="N", help="show at most this many")


def _show_problems(result: Json) -> None:
    for problem in result["problems"]:
        warn(problem)


def _show_sessions(result: Json) -> None:
    table(
        ["id", "host", "device", "state", "updated", "title"],
        (
            [
                *(s["session_id"], s["agent"], s["device"], s["liveness"], ago(s["updated_at"])),
                one_line(s["title"], 50),
            ]
            for s in result["sessions"]
        ),
        empty="No conversations were found.",
    )
    _show_problems(result)


@command(
    "sessions",
    "List agents' conversations, newest first",
    _HOST,
    _DEVICE,
    _LIMIT,
    arg("--active", action="store_true", help="only those that are open or were used lately"),
    show=_show_sessions,
)
def sessions(cli: Cli, args: Namespace) -> Json:
    return cli.call(
        "list_sessions",
        agent=args.host,
        device=args.device,
        limit=args.limit,
        active_only=args.active,
    )


def _show_hits(result: Json) -> None:
    for hit in result["hits"]:
        where = f"{hit['agent']} on {hit['device']}, {ago(hit['updated_at'])}"
        say(style(hit["session_id"], "cyan"), style(where, "dim"))
        say(f"  {hit['snippet']}")
    if not result["hits"]:
        say("Nothing was found.")
    _show_problems(result)


@command(
    "search",
    "Search what was said in agents' conversations",
    arg("words", nargs="+", help="all must be in one message; '\"two words\"' is a phrase"),
    _HOST,
    _DEVICE,
    _LIMIT,
    example="mesh search flaky test --host codex",
    show=_show_hits,
)
def search(cli: Cli, args: Namespace) -> Json:
    query = " ".join(args.words)
    return cli.call(
        "search_sessions", query=query, agent=args.host, device=args.device, limit=args.limit
    )


def _show_page(page: Json) -> None:
    parts = [(message["role"], message["text"]) for message in page.get("messages", ())]
    parts += [(file["path"], file["text"]) for file in page.get("files", ())]
    for heading, text in parts:
        say(style(heading, "cyan"))
        say(text.rstrip() + "\n")
    if not parts:
        say("There is nothing to show.")
    if page["skipped"]:
        warn(f"Records that could not be read: {page['skipped']}.")
    if page["before"]:
        warn(f"For the next page, add: --before {page['before']}")


@command(
    "read",
    "Show the end of a conversation",
    arg("session_id", help="from `mesh sessions` or `mesh search`"),
    _DEVICE,
    _LIMIT,
    arg("--before", metavar="CURSOR", help="go on from where the last page ended"),
    arg("--part", choices=["tail", "memory", "instructions"], help="default: tail"),
    example="mesh read 0199c2d4-5e6f-7a8b-9c0d-1e2f3a4b5c6d --limit 5",
    show=_show_page,
)
def read(cli: Cli, args: Namespace) -> Json:
    return cli.call(
        "read_session",
        session_id=args.session_id,
        device=args.device,
        limit=args.limit,
        before=args.before,
        part=args.part,
    )
