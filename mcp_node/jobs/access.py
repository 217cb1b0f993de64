"""Whether a job may run here. It is asked when the job is ordered, and again before every turn."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from mcp_node import hosts
from mcp_node.agents.project import git
from mcp_node.context.service import Context
from mcp_node.core import Core
from mcp_node.grants import Folder, Grants
from mcp_node.jobs.limits import MAX_PATH, MAX_TEXT_BYTES, JobSettings
from mcp_node.jobs.model import Job, Route, clipped
from mcp_node.jobs.routes import Routes
from mesh.device import DeviceId, Member
from mesh.errors import MeshError


class Access:
    def __init__(
        self, node: Core, settings: JobSettings, routes: Routes, environ: Mapping[str, str]
    ) -> None:
        self._device = node.device
        self._grants = node.use(Grants)
        self._context = node.use(Context)
        self._settings = settings
        self._routes = routes
        self._config = node.settings.path
        # The keys, and every host's credentials and conversations.
        self._private = [node.home, *(hosts.package(h).folder(environ) for h in hosts.NAMES)]
        data = environ.get("XDG_DATA_HOME") or Path(environ["HOME"], ".local/share")
        self._private.append(Path(data, "opencode"))

    def own_folders(self, project: Path | None) -> list[Folder]:
        """Where an agent of this device may run jobs."""
        paths = [*([project] if project else []), *self._settings.folders]
        return [Folder(_real(path), self._settings.allow_writes) for path in paths]

    def granted_folders(self, device: DeviceId) -> list[Folder]:
        """Where another device may. Refuses if that is nowhere."""
        member = self._member(device)
        if folders := self._grants.folders(member):
            return folders
        raise MeshError(
            "not_allowed",
            f"{member.name} may not run jobs on {self._device.name}. Its owner can allow that "
            f"with: mesh allow {member.name} run --in FOLDER",
        )

    async def admit_local(self, route: Route, project: Path | None, *, roams: bool) -> Route:
        """Admit the route of an agent that works in `project`. One that `roams` has the whole
        of that folder's repository as its project.
        """
        route = await self._located(route, None)
        if route.cwd is None and project is None:
            raise MeshError("invalid_request", "`cwd` is required: your project is not known.")
        cwd = _resolved(route.cwd or ".", project)
        folders = self.own_folders(project)
        if roams and project and not _covering(folders, cwd):
            worktree = await git(project, "rev-parse", "--show-toplevel")
            folders = self.own_folders(Path(worktree) if worktree else project)
        if not _covering(folders, cwd):
            raise MeshError(
                "not_allowed",
                f"{cwd} is outside your project. Your user can list it in `folders` under [jobs] "
                f"in {self._config}, and restart the node.",
            )
        self._check_own_writes(route)
        return await self._runnable(route, cwd)

    async def admit_remote(self, route: Route, device: DeviceId) -> Route:
        self.granted_folders(device)
        route = await self._located(route, self._member(device))
        folders = self.granted_folders(device)
        only = folders[0].path if len(folders) == 1 else None
        if route.cwd is None and only is None:
            raise MeshError("invalid_request", f"Set `cwd` to one of: {_listed(folders)}.")
        cwd = _resolved(route.cwd or ".", only)
        self._check_grant(route, cwd, device)
        return await self._runnable(route, cwd)

    async def readmit(self, job: Job) -> None:
        """Refuse a turn if the job's rights have ended, or its folder has become another."""
        route = job.order.route
        if job.is_remote:
            admitted = await self.admit_remote(route, job.asker_device)
        else:
            self._check_own_writes(route)
            admitted = await self._runnable(route, _resolved(str(route.cwd), None))
        if admitted != route:
            raise MeshError("not_allowed", f"{route.cwd} now leads elsewhere. Start a new job.")

    async def for_asker(self, job: Job, text: str, *, from_host: bool = False) -> str:
        """A worker's words, or its host's error, as they may leave for the asker."""
        text = clipped(text, MAX_TEXT_BYTES)
        source = job.order.route.fork_of
        if not job.is_remote or not (source or from_host):
            return text
        # A fork knows all that reading its source would mask, and a host's error may quote a key.
        text = clipped(await self._context.mask(text), MAX_TEXT_BYTES)
        if source and not from_host:
            await self._context.locate(source, self._member(job.asker_device))  # still shared?
        return text

    def still_granted(self, job: Job) -> bool:
        try:
            self._check_grant(job.order.route, Path(str(job.order.route.cwd)), job.asker_device)
        except MeshError:
            return False
        return True

    async def _located(self, route: Route, asker: Member | None) -> Route:
        """With the host's proper name, and the folder of the conversation that it forks."""
        host = self._routes.host_called(route.host, confined=asker is not None)
        if route.fork_of is None:
            return route.model_copy(update={"host": host})
        found = await self._context.locate(route.fork_of, asker)
        if found.host != host:
            raise MeshError(
                "invalid_request", f"That conversation is {found.host}'s. Set `agent` to match."
            )
        cwd = route.cwd or (str(found.cwd) if found.cwd else None)
        return route.model_copy(update={"host": host, "fork_of": found.session_id, "cwd": cwd})

    async def _runnable(self, route: Route, cwd: Path) -> Route:
        # Only now, so that a refusal does not tell another device which folders exist.
        if not os.path.isdir(cwd):
            raise MeshError("invalid_request", f"{cwd} is not a folder on {self._device.name}.")
        if len(str(cwd)) > MAX_PATH:
            raise MeshError("too_large", f"The folder's path is over {MAX_PATH} characters.")
        await self._routes.check(route)
        return route.model_copy(update={"cwd": str(cwd)})

    def _check_own_writes(self, route: Route) -> None:
        if route.writes and not self._settings.allow_writes:
            raise MeshError(
                "not_allowed",
                f"Workers may not write: `allow_writes` is off under [jobs] in {self._config}.",
            )

    def _check_grant(self, route: Route, cwd: Path, device: DeviceId) -> None:
        folders = self.granted_folders(device)
        asker, here = self._member(device).name, self._device.name
        covering = _covering(folders, cwd)
        if not covering:
            raise MeshError(
                "not_allowed",
                f"That folder is outside what {here} has granted: {_listed(folders)}. Its owner "
                f"can add one with: mesh allow {asker} run --in FOLDER",
            )
        if route.writes and not any(folder.write for folder in covering):
            raise MeshError(
                "not_allowed",
                f"The grant is read-only. The owner of {here} can widen it with: "
                f"mesh allow {asker} run --in FOLDER --write",
            )
        if any(_overlap(cwd, _real(private)) for private in self._private):
            raise MeshError(
                "not_allowed",
                f"From that folder a worker could read the keys or conversations of {here}. "
                "Set `cwd` to a project's folder.",
            )

    def _member(self, device: DeviceId) -> Member:
        if member := self._device.member(device):
            return member
        raise MeshError("not_allowed", "The device that asked is no longer in the mesh.")


def _resolved(typed: str, base: Path | None) -> Path:
    path = Path(os.path.expanduser(typed))
    if base is None and not path.is_absolute():
        raise MeshError("invalid_request", "`cwd` must be an absolute path.")
    return _real(base / path if base else path)


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _covering(folders: Sequence[Folder], cwd: Path) -> list[Folder]:
    return [folder for folder in folders if cwd.is_relative_to(folder.path)]


def _overlap(one: Path, other: Path) -> bool:
    # Without regard to case, which is how macOS compares names.
    one, other = Path(str(one).casefold()), Path(str(other).casefold())
    return one.is_relative_to(other) or other.is_relative_to(one)


def _listed(folders: Sequence[Folder]) -> str:
    return ", ".join(str(folder.path) for folder in folders)
