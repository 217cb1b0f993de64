"""Which hosts, models and efforts can run on this device."""

import asyncio
import shlex
import time
from collections.abc import Mapping
from pathlib import Path

from pydantic import BaseModel

from mcp_node import hosts
from mcp_node.hosts.headless import Catalog, Driver, HostFailed
from mcp_node.jobs.limits import CATALOG_LIFETIME_S, CATALOG_WAIT_S
from mcp_node.jobs.model import Route
from mcp_node.jobs.processes import HostLauncher
from mcp_node.validation import near_matches
from mesh.errors import MeshError

_LISTED_AGAIN_AFTER_S = 5


class ModelOffer(BaseModel):
    model: str
    efforts: list[str]


class HostOffer(BaseModel):
    agent: str
    can_steer: bool
    default_model: str | None
    models: list[ModelOffer]


class Unavailable(BaseModel):
    agent: str
    reason: str


class Routes:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ
        self._drivers: dict[str, type[Driver]] = {
            host: module.DRIVER for host, module in hosts.facets("headless").items()
        }
        self._catalogs: dict[str, tuple[float, Catalog]] = {}
        self._asking = {host: asyncio.Lock() for host in self._drivers}

    def driver(self, host: str, lock: Path | None = None) -> Driver:
        return self._drivers[host](HostLauncher(host, self._environ, lock))

    def check_steering(self, host: str) -> None:
        if host in self._drivers and not self._drivers[host].can_steer:
            raise MeshError(
                "invalid_request",
                f"{host} cannot be steered in mid-turn. Use the mode `queue`, or cancel first.",
            )

    def resume_command(self, route: Route, session_id: str) -> str | None:
        if route.host not in self._drivers:  # it runs on a device with a newer teammesh
            return None
        arguments = self._drivers[route.host].resume_arguments(session_id)
        command = shlex.join([hosts.package(route.host).PROGRAM, *arguments])
        return f"cd {shlex.quote(str(route.cwd))} && {command}"

    def proper_name(self, typed: str) -> str:
        """A host also goes by the name of its program."""
        names = {hosts.package(host).PROGRAM: host for host in self._drivers}
        return names.get(typed.lower(), typed.lower())

    def host_called(self, typed: str, *, confined: bool) -> str:
        """The host's proper name, if it can run such a job here."""
        host = self.proper_name(typed)
        usable = [name for name, kind in self._drivers.items() if kind.can_confine or not confined]
        if host not in usable:
            known = host in self._drivers
            fault = (
                "cannot be kept inside a granted folder" if known else "is no host that runs jobs"
            )
            raise _no_route(f"{typed!r} {fault}. Set `agent` to {' or '.join(usable)}.")
        try:
            self.driver(host)
        except HostFailed as error:
            raise _no_route(error.message) from None
        return host

    async def check(self, route: Route) -> None:
        """Refuse a model or an effort that the host lacks. With neither, the host is not asked."""
        if route.model is None and route.effort is None:
            return
        try:
            if _fault(route, await self._catalog(route.host, CATALOG_LIFETIME_S)) is None:
                return
            # The user may have just added the model.
            catalog = await self._catalog(route.host, _LISTED_AGAIN_AFTER_S)
        except HostFailed as error:
            raise _no_route(error.message) from None
        if fault := _fault(route, catalog):
            raise _no_route(f"{fault} dispatch_models lists what can run.")

    async def offers(self, *, confined: bool) -> list[HostOffer | Unavailable]:
        return await asyncio.gather(*(self._offer(host, confined) for host in self._drivers))

    async def _offer(self, host: str, confined: bool) -> HostOffer | Unavailable:
        try:
            self.host_called(host, confined=confined)
            catalog = await self._catalog(host, CATALOG_LIFETIME_S)
        except MeshError as error:
            return Unavailable(agent=host, reason=error.message)
        return HostOffer(
            agent=host,
            can_steer=self._drivers[host].can_steer,
            default_model=catalog.default_model,
            models=[ModelOffer(model=name, efforts=each) for name, each in catalog.models.items()],
        )

    async def _catalog(self, host: str, oldest_s: float) -> Catalog:
        async with self._asking[host]:
            known = self._catalogs.get(host)
            if known and time.monotonic() - known[0] < oldest_s:
                return known[1]
            try:
                async with asyncio.timeout(CATALOG_WAIT_S):
                    catalog = await self.driver(host).catalog(Path(self._environ["HOME"]))
            except TimeoutError:
                raise HostFailed(f"{host} did not list its models in {CATALOG_WAIT_S} s.") from None
            except (KeyError, TypeError, ValueError) as error:
                raise HostFailed(f"{host} lists its models in a form that is unknown.") from error
            self._catalogs[host] = time.monotonic(), catalog
            return catalog


def _fault(route: Route, catalog: Catalog) -> str | None:
    model = route.model or catalog.default_model
    if model is None:
        return f"An effort belongs to a model of {route.host}: name the `model` too."
    plain = model.partition("[")[0]  # `sonnet[1m]` is `sonnet` with a longer context
    if model in catalog.models or plain in catalog.models:
        efforts = catalog.models.get(model) or catalog.models.get(plain, [])
    elif model == catalog.default_model or (
        catalog.other_models is not None and model.startswith(catalog.other_models)
    ):
        efforts = list(dict.fromkeys(e for each in catalog.models.values() for e in each))
    else:
        near = near_matches(model, catalog.models)
        advice = f" Did you mean {' or '.join(near)}?" if near else ""
        return f"{route.host} has no model {model!r}.{advice}"
    if route.effort and route.effort not in efforts:
        return f"{model} has no effort {route.effort!r}. It has: {', '.join(efforts) or 'none'}."
    return None


def _no_route(message: str) -> MeshError:
    return MeshError("route_unavailable", message)
