"""Jobs."""

import json

from mcp_node.cli.command import Cli, Json, Namespace, arg, command
from mcp_node.cli.output import Styled, ago, clock, fields, one_line, safe, say, style, table

_COLOURS = {
    "queued": "dim",
    "running": "cyan",
    "blocked": "yellow",
    "completed": "green",
    "failed": "red",
    "cancelled": "red",
    "interrupted": "red",
}
_JOB_ID = arg("job_id", metavar="JOB-ID", help="from `mesh jobs`")
_WAIT_S = 600


def _coloured(kind: str) -> Styled:
    return style(kind, _COLOURS.get(kind, "bold"))


def show_jobs(result: Json) -> None:
    table(
        ["job", "status", "host", "on", "asker", "changed", "task"],
        (
            [
                *(job["job_id"], _coloured(job["status"]), job["agent"], job["device"]),
                *(job["asker"], ago(job["updated_at"]), one_line(job["task"], 50)),
            ]
            for job in result["jobs"]
        ),
        empty='No jobs yet. Tell an agent: "Ask Codex to review this file".',
    )


@command(
    "jobs",
    "List the jobs that run here or were asked for here",
    arg("-n", "--limit", type=int, metavar="N", help="this many (default 20)"),
    show=show_jobs,
)
def jobs(cli: Cli, args: Namespace) -> Json:
    """Unfinished jobs come first. See also `mesh jobs show`, `follow` and `cancel`."""
    return cli.call("list_jobs", limit=args.limit)


def _show_job(job: Json) -> None:
    rights = "may write" if job["allow_writes"] else "read-only"
    route = filter(None, [job["agent"], job["model"], job["effort"]])
    fields(
        [
            ("job", job["job_id"]),
            ("status", _coloured(job["status"])),
            ("asker", f"{job['asker']} in {job['team']}"),
            ("runs", one_line(f"{' '.join(route)} on {job['device']}", 400)),
            ("folder", one_line(f"{job['cwd']} ({rights})", 2000)),
            ("resume", one_line(job["resume_command"] or "no conversation yet", 2000)),
        ]
    )
    say()
    say(style("task", "dim"))
    _show_text(job["task"])
    say()


def _show_event(event: Json) -> None:
    say(style(clock(event["at"]), "dim"), _coloured(event["kind"]))
    _show_text(event["text"])


def _show_text(text: str) -> None:
    # Indented, so that a worker's words cannot pass for an event.
    for line in safe(text).splitlines():
        say(" ", line)


def show_journal(journal: Json) -> None:
    _show_job(journal["job"])
    for event in journal["events"]:
        _show_event(event)


@command(
    "jobs show",
    "Show a job's task, events and result",
    _JOB_ID,
    example="mesh jobs show 3f9c1b7a52de",
    show=show_journal,
)
def show(cli: Cli, args: Namespace) -> Json:
    """The worker's every step is shown on the device that runs it."""
    events: list[Json] = []
    while True:
        page = cli.call("read_job", job_id=args.job_id, after=_last(events, 0))
        events += page["events"]
        if not page["has_more"]:
            return {"job": page["job"], "events": events}


@command(
    "jobs follow",
    "Show a job's events as they happen, until it stops",
    _JOB_ID,
    example="mesh jobs follow 3f9c1b7a52de",
)
def follow(cli: Cli, args: Namespace) -> None:
    """Exits with 0 only if the job completed. Under --json it prints a line for each event."""
    page = cli.call("read_job", job_id=args.job_id)
    if not cli.json:
        _show_job(page["job"])
    after = 0
    while True:
        for event in page["events"]:
            if cli.json:
                print(json.dumps(event), flush=True)
            else:
                _show_event(event)
        if not page["has_more"] and page["job"]["status"] not in ("queued", "running"):
            cli.exit_status = int(page["job"]["status"] != "completed")
            return
        after = _last(page["events"], after)
        page = cli.call("read_job", job_id=args.job_id, after=after, wait_s=_WAIT_S)


def _last(events: list[Json], otherwise: int) -> int:
    return events[-1]["event_id"] if events else otherwise


@command(
    "jobs cancel",
    "End a job and all its processes",
    _JOB_ID,
    example="mesh jobs cancel 3f9c1b7a52de",
    show=lambda job: say("Job", job["job_id"], "is", _coloured(job["status"])),
)
def cancel(cli: Cli, args: Namespace) -> Json:
    """Its conversation is kept, and its asker is told."""
    return cli.call("cancel_job", job_id=args.job_id)
