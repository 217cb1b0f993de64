"""`mesh allow`, `mesh deny` and `mesh grants`. None is a tool: only a person changes grants."""

import time
from pathlib import Path

from pydantic import Field

from mcp_node.agents.caller import Caller
from mcp_node.agents.devices import member_named
from mcp_node.core import Core
from mcp_node.grants.ledger import Grant, Grants, Right
from mcp_node.operations import Args, Result, operation
from mcp_node.validation import Label, TeamName, Time, near_matches
from mesh.device import Member
from mesh.errors import MeshError
from mesh.names import fold


class Deny(Args):
    device: Label
    right: Right | None = None
    team: TeamName | None = None
    folder: str | None = Field(None, min_length=1, pattern=r"^[^\x00]*$")


class Allow(Deny):
    right: Right
    write: bool = False


class Granted(Result):
    device: str
    right: Right
    team: str | None
    folder: str | None
    write: bool
    granted_at: Time


class GrantList(Result):
    grants: list[Granted]


class Denied(Result):
    device: str
    ended: list[Granted]


class GrantOperations:
    def __init__(self, node: Core, grants: Grants) -> None:
        self._node = node
        self._grants = grants

    @operation()
    def allow_device(self, caller: Caller, args: Allow) -> Granted:
        """Let a device read a team's shared conversations, or run agents in a folder."""
        member = self._other(args.device)
        grant = Grant(
            device=member.id,
            key=member.key,
            right=args.right,
            scope=self._team(caller, args) if args.right == "read" else self._folder(caller, args),
            write=args.write,
            granted_at=time.time(),
        )
        self._grants.add(grant)
        return self._shown(grant)

    @operation()
    def deny_device(self, caller: Caller, args: Deny) -> Denied:
        """End a device's grants at once: all of them, or those named."""
        member = self._other(args.device)
        held = [grant for grant in self._grants.all() if grant.device == member.id]
        ending = [grant for grant in held if _named(grant, caller, args)]
        if held and not ending:
            raise MeshError(
                "not_found",
                f"{member.name} has grants, but not that one, so nothing changed. "
                "`mesh grants` lists them.",
            )
        self._grants.remove(ending)
        return Denied(device=member.name, ended=list(map(self._shown, ending)))

    @operation(read_only=True)
    def list_grants(self, caller: Caller, args: Args) -> GrantList:
        """What other devices may do on this one."""
        return GrantList(grants=list(map(self._shown, self._grants.all())))

    def _other(self, name: str) -> Member:
        member = member_named(self._node.device, name)
        if member.id == self._node.device.id:
            raise MeshError(
                "invalid_request", f"{name} is this device. Grants are for other devices."
            )
        return member

    def _team(self, caller: Caller, args: Allow) -> str:
        if args.team is None or args.folder or args.write:
            raise MeshError(
                "invalid_request", "A read grant takes --team TEAM, and neither --in nor --write."
            )
        known = self._node.teams.names()
        if fold(args.team) not in map(fold, known):
            advice = "".join(f" Did you mean {name}?" for name in near_matches(args.team, known))
            caller.notes.append(f"No agent here has used the team {args.team!r} yet.{advice}")
        elif not self._node.teams.is_shared(args.team):
            caller.notes.append(f"The team is local until you run: mesh team share {args.team}")
        return args.team

    def _folder(self, caller: Caller, args: Allow) -> str:
        if args.folder is None or args.team:
            raise MeshError("invalid_request", "A run grant takes --in DIR, and no --team.")
        folder, home = _resolved(caller, args.folder), self._node.home
        if not folder.is_dir():
            raise MeshError("invalid_request", f"{folder} is not a folder. Create it first.")
        if home.is_relative_to(folder) or folder.is_relative_to(home):
            raise MeshError(
                "not_allowed",
                f"{folder} would open this device's keys, in {home}. Grant a project's folder.",
            )
        return str(folder)

    def _shown(self, grant: Grant) -> Granted:
        return Granted(
            device=self._node.agents.device_name(grant.device) or "?",
            right=grant.right,
            team=grant.scope if grant.right == "read" else None,
            folder=grant.scope if grant.right == "run" else None,
            write=grant.write,
            granted_at=grant.granted_at,
        )


def _named(grant: Grant, caller: Caller, args: Deny) -> bool:
    if args.right not in (None, grant.right):
        return False
    if args.team is None and args.folder is None:
        return True
    if grant.right == "read":
        return args.team is not None and fold(args.team) == fold(grant.scope)
    return args.folder is not None and str(_resolved(caller, args.folder)) == grant.scope


def _resolved(caller: Caller, folder: str) -> Path:
    return ((caller.cwd or Path.home()) / Path(folder).expanduser()).resolve()


def attach(node: Core) -> None:
    node.operations.add(GrantOperations(node, node.provide(Grants(node.home, node.device))))
