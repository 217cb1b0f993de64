"""`mesh doctor`: each check that is made, and the fix for each that fails. It changes nothing."""

import os
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from mcp_node import hosts
from mcp_node.home import Home
from mcp_node.install.installer import Installer, found_hosts, wiring
from mcp_node.install.target import Target
from mesh.errors import MeshError

# Nothing breaks within a day, but times in listings mislead long before that.
_NOTABLE_SKEW_S = 60


class Finding(NamedTuple):
    check: str
    message: str
    fix: str | None = None
    """None if all is well."""


def examine(home: Home, target: Target, ask: Callable[[str], dict[str, Any]]) -> Iterator[Finding]:
    """`ask` runs an operation on the node, if that is running."""
    try:
        status, survey = ask("node_status"), ask("survey_peers")
    except MeshError as error:
        fix = "Run `mesh up`. To keep it running, `mesh service install`."
        yield Finding("node", error.message.partition(". ")[0] + ".", fix)
    else:
        yield from _node(status)
        yield from _network(status, survey)
    yield from _permissions(home)
    if not (found := found_hosts(target)):
        yield Finding("hosts", "No agent host was found.", "Install one, then run `mesh install`.")
    for host in found:
        yield from _host(host, home, target)


def _node(status: dict[str, Any]) -> Iterator[Finding]:
    yield Finding("node", f"{status['device']} is running, version {status['version']}.")
    for problem in status["problems"]:
        what, _, cure = problem["message"].partition(". ")
        check = "mdns" if problem["code"] == "mdns_unavailable" else problem["code"]
        if problem["code"] == "wake_failed":
            cure = "Put right what is said of its host below, then restart that host."
        yield Finding(check, what.rstrip(".") + ".", cure or "See `mesh logs`.")


def _network(status: dict[str, Any], survey: dict[str, Any]) -> Iterator[Finding]:
    if not status["mesh"]:
        yield Finding("mesh", "In no mesh, so only this device's agents can work together.")
        return
    if not any(problem["code"] == "mdns_unavailable" for problem in status["problems"]):
        yield Finding("mdns", "On." if survey["mdns"] else "Turned off, so peers need addresses.")
    for peer in survey["peers"]:
        name, skew_s = peer["name"], peer["skew_s"] or 0
        if peer["round_trip_s"] is None:
            fix = f"If it is on, `mesh peer ping {shlex.quote(name)}` says why each address fails."
            yield Finding("peer", f"{name} cannot be reached. Mail to it waits.", fix)
            continue
        yield Finding("peer", f"{name} answers in {peer['round_trip_s'] * 1000:.1f} ms.")
        if abs(skew_s) > _NOTABLE_SKEW_S:
            gap = f"{abs(skew_s) / 60:,.0f} minutes {'ahead of' if skew_s > 0 else 'behind'}"
            fix = "Turn on automatic time on both devices."
            yield Finding("clock", f"The clock of {name} is {gap} this one.", fix)


def _permissions(home: Home) -> Iterator[Finding]:
    root = Path(home.path)
    if not root.exists():
        return
    exposed = []
    # The home's own mode shields all in it. The files of secrets are checked in case it is copied.
    inside = root.iterdir() if root.stat().st_uid == os.getuid() else ()
    files = [path for path in inside if path.is_file() and path.name != "config.toml"]
    for path in (root, *files):
        found = path.stat()
        if found.st_uid != os.getuid():
            exposed.append((path, "belongs to another user", f"sudo chown -R {os.getuid()}"))
        elif found.st_mode & 0o077:
            exposed.append((path, "is open to other users", "chmod go="))
    for path, fault, command in exposed:
        yield Finding(
            "permissions", f"{path} {fault}.", f"Run `{command} {shlex.quote(str(path))}`."
        )
    if not exposed:
        yield Finding("permissions", f"{root} is private.")


def _host(host: str, home: Home, target: Target) -> Iterator[Finding]:
    installer, install = Installer(target, home), f"Run `mesh install {host}`."
    try:
        lacking = [str(change.file.path) for change in installer.plan(host)]
        clashes = installer.older_servers(host)
    except MeshError as error:
        yield Finding(host, error.message.partition(" Put that")[0], f"Put that right. {install}")
        return
    for clash in clashes:
        what, _, fix = clash.rpartition(". ")
        yield Finding(host, f"{what}.", fix)
    if lacking:
        more = f" and {len(lacking) - 1} more" if lacking[1:] else ""
        yield Finding(host, f"Not wired, or wired by another version: {lacking[0]}{more}.", install)
        return
    yield Finding(host, "Wired.")
    check = getattr(wiring(host), "check", None)
    if check and target.can_run(hosts.package(host).PROGRAM):
        yield from (Finding(host, *finding) for finding in check(target))
