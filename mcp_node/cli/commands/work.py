"""Tasks, leases and worktrees."""

import os
import re
import shlex
import sys

from mcp_node.cli.command import Cli, Json, Namespace, UsageError, arg, command
from mcp_node.cli.output import ago, one_line, say, table
from mesh.errors import MeshError

_TEAM = arg("--team", help="only this team")
_TASK = arg("task_id", help="as `mesh tasks` lists it")

_HOOK_MARK = "# Written by `mesh leases install-hook`. Delete this file to remove the check."
_HOOK = """\
#!/bin/sh
{mark}
[ -x {mesh} ] || exit 0
exec {mesh} leases check
"""


def show_tasks(result: Json) -> None:
    table(
        ["id", "team", "status", "priority", "who", "title", "latest"],
        (
            [
                *(task["task_id"], task["team"], _status(task), task.get("priority")),
                task.get("claimed_by") or task.get("finished_by"),
                *(one_line(task["title"], 50), one_line(_latest(task), 50)),
            ]
            for task in result["tasks"]
        ),
        empty='No tasks yet. Tell an agent: "Split this feature into tasks on the mesh".',
    )


def _status(task: Json) -> str:
    if task.get("abandoned"):
        return "abandoned"
    return (
        f"{task['status']} (provisional)"
        if task.get("strength") == "provisional"
        else task["status"]
    )


def _latest(task: Json) -> str:
    if task.get("waiting_on"):
        return f"waits for {', '.join(task['waiting_on'])}"
    report = task.get("progress") or task
    if report.get("blockers"):
        return f"blocked: {'; '.join(report['blockers'])}"
    return str(report.get("summary", ""))


@command(
    "tasks",
    "List the open tasks, and the latest finished ones",
    _TEAM,
    arg("--finished", type=int, metavar="N", help="how many finished ones (default: 10 a team)"),
    show=show_tasks,
)
def tasks(cli: Cli, args: Namespace) -> Json:
    return cli.call("list_tasks", team=args.team, finished=args.finished)


@command(
    "tasks release",
    "End an agent's claim, and put its task back in the queue",
    _TASK,
    example="mesh tasks release t-3f9a1c07be52",
    show=lambda ended: say(f"Took {ended['id']} from {ended['holder']}, who gets a notice."),
)
def release_task(cli: Cli, args: Namespace) -> Json:
    return cli.call("release_task", id=args.task_id)


@command(
    "tasks cancel",
    "Take a task out of the queue",
    _TASK,
    example="mesh tasks cancel t-3f9a1c07be52",
    show=lambda ended: say(f"Cancelled {ended['id']}."),
)
def cancel_task(cli: Cli, args: Namespace) -> Json:
    """Its claim and leases end, and tasks that depend on it no longer wait for it."""
    return cli.call("cancel_task", id=args.task_id)


def show_leases(result: Json) -> None:
    table(
        ["id", "team", "holder", "mode", "strength", "expires", "resources"],
        (
            [
                *(lease["lease_id"], lease["team"], lease["holder"]),
                *("shared" if lease["shared"] else "exclusive", lease["strength"]),
                *(ago(lease["expires_at"]), " ".join(lease["resources"])),
            ]
            for lease in result["leases"]
        ),
        empty="Nothing is leased.",
    )


@command("leases", "List who holds which files, components and APIs", _TEAM, show=show_leases)
def leases(cli: Cli, args: Namespace) -> Json:
    return cli.call("list_leases", team=args.team)


@command(
    "leases break",
    "End anybody's lease",
    arg("lease_id", help="as `mesh leases` lists it"),
    example="mesh leases break l-8d20e6b4a913",
    show=lambda ended: say(f"Broke the lease of {ended['holder']}, who gets a notice."),
)
def break_lease(cli: Cli, args: Namespace) -> Json:
    """It works while the holder's device is off, and goes into `mesh log` under your name."""
    return cli.call("break_lease", id=args.lease_id)


@command(
    "leases check",
    "Fail if a staged file is leased by an agent elsewhere",
    arg("--as", dest="name", metavar="NAME", help="let only this agent's leases pass"),
)
def check_commit(cli: Cli, args: Namespace) -> Json:
    """Leases of agents that work in this very worktree pass, since the commit may be theirs."""
    worktree = _git("rev-parse", "--show-toplevel")
    # A merge stages the other side's changes, which are not this commit's doing.
    merging = os.path.exists(_git("rev-parse", "--git-path", "MERGE_HEAD"))
    paths = _staged() & _staged("MERGE_HEAD") if merging else _staged()
    return cli.call("check_commit", worktree=worktree, paths=sorted(paths), name=args.name)


def _staged(*base: str) -> set[str]:
    names = _git("diff", "--cached", "--name-only", "--no-renames", "--no-relative", "-z", *base)
    return set(os.fsencode(names).decode(errors="replace").split("\0")) - {""}


@command(
    "leases install-hook",
    "Run `mesh leases check` before each commit in this clone",
    show=lambda done: say(f"Commits here are now checked against leases, by {done['path']}."),
)
def install_hook(cli: Cli, args: Namespace) -> Json:
    path = os.path.abspath(_git("rev-parse", "--git-path", "hooks/pre-commit"))
    try:
        if os.path.lexists(path):
            with open(path, errors="replace") as existing:
                if _HOOK_MARK not in existing.read():
                    raise MeshError(
                        "hook_exists",
                        f"{path} is already there, and was left as it is. "
                        "Add this line to it: mesh leases check || exit 1",
                    )
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "w") as hook:
            hook.write(
                _HOOK.format(mark=_HOOK_MARK, mesh=shlex.quote(os.path.abspath(sys.argv[0])))
            )
        os.chmod(path, 0o755)
    except OSError as error:
        raise MeshError("not_allowed", f"Cannot write {path}: {error.strerror}.") from None
    return {"path": path}


def show_worktree(result: Json) -> None:
    say(f"The worktree {result['path']} is on the branch {result['branch']}.")
    for address in result["moved"]:
        say(f"{address} now works there, and should change no files here.")
    say(f"Next: cd {shlex.quote(result['path'])}")


@command(
    "worktree",
    "Give an agent a git worktree and branch of its own",
    arg("name", help="the agent"),
    arg("--branch", help="default: agent/NAME"),
    arg("--path", help="default: REPOSITORY-NAME, beside the repository"),
    arg("--team", help="the agent's team, if it does not work in this folder"),
    example="mesh worktree frontend",
    show=show_worktree,
)
def worktree(cli: Cli, args: Namespace) -> Json:
    """A new branch starts at the present commit. Uncommitted changes stay here. Safe to repeat."""
    from mesh.names import checked_name

    name = checked_name(args.name, "agent")
    source = _git("rev-parse", "--show-toplevel")
    worktrees = _worktrees()
    plain = re.sub(r"[^\w-]", "-", name)  # git refuses much that a name may hold
    branch = args.branch or f"agent/{plain}"
    path = os.path.realpath(args.path or f"{next(iter(worktrees))}-{plain}")
    if branch.startswith("-"):
        raise UsageError("A branch's name cannot start with '-'.")
    if path in worktrees and os.path.isdir(path):
        if args.branch and worktrees[path] != branch:
            raise MeshError("git_failed", f"{path} is on another branch. Choose another --path.")
        branch = worktrees[path]
    elif os.path.lexists(path):
        raise MeshError("git_failed", f"{path} is in the way. Choose another --path.")
    elif _git("for-each-ref", f"refs/heads/{branch}"):
        _git("worktree", "add", *["--force"] * (path in worktrees), path, branch)
    else:
        _git("worktree", "add", "-b", branch, path, "HEAD")
    moved = cli.call("move_agent", name=name, team=args.team, source=source, target=path)
    return {"path": path, "branch": branch, **moved}


def _worktrees() -> dict[str, str]:
    """Each worktree's folder and branch, the main one first."""
    found = {}
    for block in _git("worktree", "list", "--porcelain").split("\n\n"):
        facts = dict(line.partition(" ")[::2] for line in block.splitlines())
        found[facts["worktree"]] = facts.get("branch", "(detached)").removeprefix("refs/heads/")
    return found


def _git(*arguments: str) -> str:
    import subprocess

    try:
        done = subprocess.run(["git", *arguments], capture_output=True, check=False)
    except OSError:
        raise MeshError("git_failed", "This needs git. Install it, and try again.") from None
    if done.returncode:
        complaint = done.stderr.decode(errors="replace").strip().rpartition("fatal: ")[2]
        if arguments[0] == "rev-parse" or arguments[-1] == "HEAD":
            complaint += "\nRun this inside a repository that has at least one commit."
        raise MeshError("git_failed", f"git says: {complaint}")
    return os.fsdecode(done.stdout).removesuffix("\n")
