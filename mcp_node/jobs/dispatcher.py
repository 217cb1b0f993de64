"""The asker's side of a job, which is the same wherever the job runs."""

from itertools import chain
from pathlib import Path
from typing import TypeVar

from mcp_node.core import Core
from mcp_node.jobs import wire
from mcp_node.jobs.access import Access
from mcp_node.jobs.journal import Journal
from mcp_node.jobs.limits import CHECK_WAIT_S, COMMAND_LIFETIME_S
from mcp_node.jobs.model import BUSY, UNFINISHED, Job, Route, Status
from mcp_node.jobs.routes import Routes
from mcp_node.jobs.runner import Runner
from mcp_node.jobs.serving import offer
from mcp_node.wire import Wire
from mesh.device import DeviceId, Incoming
from mesh.errors import MeshError, PeerError

Reply = TypeVar("Reply", bound=Wire)


class Dispatcher:
    """The methods that are not `async` join the caller's transaction."""

    def __init__(
        self, node: Core, journal: Journal, routes: Routes, access: Access, runner: Runner
    ) -> None:
        self._device = node.device
        self._journal = journal
        self._routes = routes
        self._access = access
        self._runner = runner
        node.device.on_message(wire.UPDATE, self._receive)
        node.device.on_progress(wire.COMMAND, self._progress)
        node.device.members_changed.connect(self._give_up_on_former_members)
        node.device.forgot.connect(self._give_up_on_forgetful)

    async def offer(self, device: DeviceId, project: Path | None) -> wire.Offer:
        if device == self._device.id:
            return await offer(self._routes, self._access.own_folders(project), confined=False)
        return await self._ask(device, wire.OFFER, b"", wire.Offer)

    async def admit(
        self, route: Route, device: DeviceId, project: Path | None, *, roams: bool
    ) -> Route:
        if device == self._device.id:
            return await self._access.admit_local(route, project, roams=roams)
        reply = await self._ask(device, wire.CHECK, wire.Check(route=route).pack(), wire.Check)
        # Only the folder is the other device's to resolve. The rest stays as it was asked for.
        host = self._routes.proper_name(route.host)
        return route.model_copy(update={"host": host, "cwd": reply.route.cwd})

    def start(self, job: Job) -> Job:
        if not job.is_remote:
            return self._runner.submit(job)
        job = self._journal.add(job)
        self._send(job, wire.Command(job_id=job.id, action="start"))
        return job

    def follow_up(self, job: Job, text: str, *, steers: bool) -> Job:
        if steers:
            self._routes.check_steering(job.order.route.host)
        number = job.state.followups + 1
        if not job.is_remote:
            return self._runner.follow_up(job, text, number, steers=steers)
        status = job.state.status if job.state.status in BUSY else "queued"
        job = self._journal.record(job, "followup", text, followups=number, status=status)
        self._send(
            job, wire.Command(job_id=job.id, action="steer" if steers else "queue", text=text)
        )
        return job

    def cancel(self, job: Job, reason: str) -> None:
        if job.runner_device == self._device.id:
            self._runner.cancel(job, reason)
        elif job.state.status in UNFINISHED:
            self._send(job, wire.Command(job_id=job.id, action="cancel"))

    def cancel_children(self, parent: Job) -> None:
        """A worker whose turn is over can no longer hear from the jobs that it started."""
        for job in self._journal.unfinished():
            if job.parent == parent.id:
                self.cancel(job, "The worker that asked for it has ended.")

    async def _ask(self, device: DeviceId, topic: str, payload: bytes, kind: type[Reply]) -> Reply:
        reply = await self._device.call(device, topic, payload, timeout_s=CHECK_WAIT_S)
        try:
            return kind.unpack(reply)
        except ValueError:
            raise MeshError(
                "peer_error", "That device's reply cannot be read. One of you may need to upgrade."
            ) from None

    def _send(self, job: Job, command: wire.Command) -> None:
        if self._device.member(job.runner_device) is None:
            raise MeshError("unreachable", "The device that ran this job is no longer in the mesh.")
        heard_of = self._journal.last(job.id, "running") is not None
        extra = {"order": None if heard_of else job.order, "followups": job.state.followups}
        payload = command.model_copy(update=extra).pack()
        delivery = self._device.send(
            job.runner_device, wire.COMMAND, payload, ttl_s=COMMAND_LIFETIME_S, lane=job.id
        )
        self._journal.set_delivery(job.id, delivery)

    def _receive(self, incoming: Incoming) -> None:
        update = wire.Update.unpack(incoming.payload)
        job = self._journal.get(update.job_id)
        if job is None or job.runner_device != incoming.sender:
            raise PeerError("not_its_job")
        if update.kind in ("queued", "followup") and job.state.status == update.state.status:
            return  # the echo of what was recorded here when it was sent
        state = {} if incoming.late else update.state.model_dump(exclude={"followups"})
        if update.state.followups < job.state.followups and update.state.status not in BUSY:
            state["status"] = "queued"  # a follow-up is still on its way there
        self._journal.record(job, update.kind, update.text, **state)

    def _progress(self, deliveries: dict[str, str], state: str, reason: str | None) -> None:
        if state in ("expired", "failed"):
            for job in chain.from_iterable(map(self._journal.of_delivery, deliveries)):
                self._give_up(
                    job, "failed", "Its device did not confirm your last request in time."
                )

    def _give_up_on_former_members(self) -> None:
        is_out = self._device.membership.me is None
        for job in self._journal.unfinished():
            there = job.runner_device
            if there != self._device.id and (is_out or self._device.member(there) is None):
                self._give_up(job, "interrupted", "Its device and this one no longer share a mesh.")

    def _give_up_on_forgetful(self, device: DeviceId) -> None:
        for job in self._journal.unfinished():
            if job.runner_device == device and job.state.status != "queued":
                self._give_up(job, "interrupted", "Its device has lost its records.")

    def _give_up(self, job: Job, status: Status, reason: str) -> None:
        """Our own conclusion, which any later word from the runner corrects."""
        self._journal.record(job, status, reason, status=status)
