"""The programs that agents run in."""

import os
import sys
from typing import TYPE_CHECKING

from mcp_node.cli.command import Cli, Json, Namespace, UsageError, arg, command
from mcp_node.cli.output import say, style, warn
from mcp_node.hosts import NAMES
from mesh.errors import MeshError

if TYPE_CHECKING:
    from mcp_node.install.installer import Installer
    from mcp_node.install.service import Service
    from mcp_node.install.target import Target

_WIRING = (
    arg("hosts", nargs="*", metavar="HOST", help=f"of {', '.join(NAMES)} (default: all found)"),
    arg("--dry-run", action="store_true", help="show a diff, and change nothing"),
    arg("--project", action="store_true", help="this repository's config, fit to commit"),
)
_NOT_INSTALLED = "not installed"
_ADDRESS = "an agent (name or name:device) or a whole device"


def show_wiring(result: Json) -> None:
    if all(host["outcome"] == _NOT_INSTALLED for host in result["hosts"]):
        say("Nothing is installed, so there is nothing to take out.")
        return
    for host in result["hosts"]:
        say(style(host["host"].ljust(12), "bold"), host["outcome"])
        for file in host["files"]:
            say(file["diff"] if result["dry_run"] else style(f"  {file['path']}", "dim"))
        for note in host["notes"]:
            warn(note, "  note:")
    if any(file["backup"] for host in result["hosts"] for file in host["files"]):
        say(f"The files as they were are in {result['backups']}.")
    if "error" in result:
        say(style("error:", "red", sys.stderr), result["message"], file=sys.stderr)
    elif result["changed"] and not result["dry_run"]:
        say("Restart the hosts that are open.")


@command(
    "install",
    "Connect Claude Code, Codex, opencode and other hosts",
    *_WIRING,
    example="mesh install --dry-run",
    show=show_wiring,
)
def install(cli: Cli, args: Namespace) -> Json:
    """Adds our MCP server, hooks, approvals and commands to each host's config, with a backup.
    Safe to repeat. Then tell an agent: "Register me as backend".
    """
    return _wire(cli, args, remove=False)


@command(
    "uninstall",
    "Take out all that `mesh install` added",
    *_WIRING,
    example="mesh uninstall cursor",
    show=show_wiring,
)
def uninstall(cli: Cli, args: Namespace) -> Json:
    """Keys and mail stay."""
    return _wire(cli, args, remove=True)


def _wire(cli: Cli, args: Namespace, *, remove: bool) -> Json:
    from mcp_node.install.installer import Installer, found_hosts

    if unknown := [host for host in args.hosts if host not in NAMES]:
        raise UsageError(f"There is no host {unknown[0]!r}. Choose from {', '.join(NAMES)}.")
    target = _target(project=args.project)
    chosen = list(dict.fromkeys(args.hosts)) or found_hosts(target)
    if not chosen and not remove:
        raise MeshError("no_hosts", "No agent host was found. Name one: mesh install claude-code")
    installer = Installer(target, cli.home)
    reports, faults = [], []
    for host in chosen:
        try:
            reports.append(_wire_one(installer, host, remove=remove, dry_run=args.dry_run))
        except MeshError as error:
            reports.append({"host": host, "outcome": "failed", "files": [], "notes": []})
            faults.append(error.message)
    cli.exit_status = int(bool(faults))
    return {
        "hosts": reports,
        "dry_run": args.dry_run,
        "changed": any(report["files"] for report in reports),
        "backups": os.path.join(cli.home.path, "backups"),
    } | ({"error": "invalid_config", "message": "\n".join(faults)} if faults else {})


def _wire_one(installer: "Installer", host: str, *, remove: bool, dry_run: bool) -> Json:
    from mcp_node.install.installer import wiring

    changes = installer.plan(host, remove=remove)
    notes = [] if remove else installer.older_servers(host)
    files = []
    for change in changes:
        backup = None if dry_run else installer.apply(change)
        diff = change.file.diff(change.content) if dry_run else None
        files.append(
            {"path": str(change.file.path), "diff": diff, "backup": backup and str(backup)}
        )
    if changes and not remove and (afterwards := getattr(wiring(host), "AFTERWARDS", None)):
        notes.append(afterwards)
    done = "would change" if dry_run else "removed" if remove else "installed"
    return {
        "host": host,
        "outcome": done if changes else _NOT_INSTALLED if remove else "unchanged",
        "files": files,
        "notes": notes,
    }


def _target(*, project: bool = False) -> "Target":
    from pathlib import Path

    from mcp_node.install.target import Target

    here = Path.cwd()
    root = next((each for each in (here, *here.parents) if (each / ".git").exists()), here)
    if project and root == Path.home().resolve():
        raise UsageError("--project is for a repository. Run it in one, not in your home folder.")
    return Target({"HOME": str(Path.home()), **os.environ}, root if project else None)


@command(
    "hook",
    "Answer a host's hook event, which is on standard input",
    arg("host", choices=NAMES, metavar="HOST", help="the host that sends the event"),
    arg("--project", action="store_true", help="this copy of the hook is a repository's"),
    example="mesh hook claude-code",
)
def hook(cli: Cli, args: Namespace) -> None:
    """Hosts run this. With nothing to say, or with the node down, it prints nothing."""
    from mcp_node.cli.hook import run_hook

    cli.exit_status = run_hook(args.host, project=args.project)


def show_muted(result: Json) -> None:
    say(f"Muted: {', '.join(result['muted'])}" if result["muted"] else "Nobody is muted.")


@command(
    "mute",
    "Let a sender's mail arrive without waking anyone",
    arg("address", nargs="?", metavar="ADDRESS", help=f"{_ADDRESS}; none lists the muted"),
    example="mesh mute reviewer:bobs-laptop",
    show=show_muted,
)
def mute(cli: Cli, args: Namespace) -> Json:
    return cli.call("mute", address=args.address)


@command(
    "unmute",
    "Let a sender's mail wake agents again",
    arg("address", metavar="ADDRESS", help=_ADDRESS),
    example="mesh unmute reviewer:bobs-laptop",
    show=show_muted,
)
def unmute(cli: Cli, args: Namespace) -> Json:
    return cli.call("mute", address=args.address, muted=False)


def show_findings(result: Json) -> None:
    for finding in result["findings"]:
        mark = style("ok ", "green") if finding["ok"] else style("fix", "red")
        say(mark, style(finding["check"].ljust(12), "bold"), finding["message"])
        if finding["fix"]:
            say(" " * 16, finding["fix"])


@command(
    "doctor", "Check the node, the hosts and the peers, and say what to fix", show=show_findings
)
def doctor(cli: Cli, args: Namespace) -> Json:
    """Changes nothing, and starts no node. Exits 1 if there is something to fix."""
    from mcp_node.install.doctor import examine

    findings = list(examine(cli.home, _target(), cli.peek))
    cli.exit_status = int(any(finding.fix for finding in findings))
    listed = [finding._asdict() | {"ok": not finding.fix} for finding in findings]
    return {"ok": not cli.exit_status, "findings": listed}


@command(
    "service install",
    "Run the node from login on, under systemd or launchd",
    arg("--dry-run", action="store_true", help="print the service's file, and change nothing"),
    show=lambda result: say(result["content"] or f"Installed {result['path']}, and started it."),
)
def service_install(cli: Cli, args: Namespace) -> Json:
    """So that this device carries mail and takes jobs while no agent is open."""
    service = _service(cli)
    if not args.dry_run:
        service.install()
    return {
        "path": str(service.path),
        "content": service.content.decode() if args.dry_run else None,
    }


@command(
    "service uninstall",
    "Stop the service, and remove it",
    show=lambda result: say("Removed." if result["removed"] else "There was no service."),
)
def service_uninstall(cli: Cli, args: Namespace) -> Json:
    return {"removed": _service(cli).uninstall()}


def _service(cli: Cli) -> "Service":
    from mcp_node.install.service import service

    target = _target()
    return service(target.program, cli.home, target.environ)
