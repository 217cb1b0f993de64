"""Running jobs for other devices: their questions and commands in, each job's events out."""

from mcp_node.core import Core
from mcp_node.grants import Folder, Grants
from mcp_node.jobs import wire
from mcp_node.jobs.access import Access
from mcp_node.jobs.journal import Journal
from mcp_node.jobs.limits import HISTORY_S
from mcp_node.jobs.model import STEPS, Event, Job, Kind, State
from mcp_node.jobs.routes import HostOffer, Routes, Unavailable
from mcp_node.jobs.runner import Runner
from mcp_node.jobs.wording import CANCELLED_BY_ASKER
from mesh.device import DeviceId, Incoming, Member
from mesh.errors import MeshError, PeerError


async def offer(routes: Routes, folders: list[Folder], *, confined: bool) -> wire.Offer:
    found = await routes.offers(confined=confined)
    return wire.Offer(
        hosts=[host for host in found if isinstance(host, HostOffer)],
        unavailable=[host for host in found if isinstance(host, Unavailable)],
        folders=[wire.OfferedFolder(path=str(each.path), write=each.write) for each in folders],
    )


class Serving:
    def __init__(
        self, node: Core, journal: Journal, routes: Routes, access: Access, runner: Runner
    ) -> None:
        self._device = node.device
        self._journal = journal
        self._routes = routes
        self._access = access
        self._runner = runner
        node.device.on_call(wire.OFFER, self._offer)
        node.device.on_call(wire.CHECK, self._check)
        node.device.on_message(wire.COMMAND, self._receive)
        node.use(Grants).ended.connect(lambda _: self.cancel_ungranted())
        node.device.members_changed.connect(self.cancel_ungranted)
        journal.recorded.connect(self._pass_on)

    def cancel_ungranted(self) -> None:
        with self._device.store.transaction():
            for job in self._journal.unfinished():
                if self._is_for_another(job) and not self._access.still_granted(job):
                    self._runner.cancel(job, f"The grant on {self._device.name} has ended.")

    async def _offer(self, sender: Member, payload: bytes) -> bytes:
        folders = self._access.granted_folders(sender.id)
        return (await offer(self._routes, folders, confined=True)).pack()

    async def _check(self, sender: Member, payload: bytes) -> bytes:
        route = await self._access.admit_remote(wire.Check.unpack(payload).route, sender.id)
        return wire.Check(route=route).pack()

    def _receive(self, incoming: Incoming) -> None:
        command = wire.Command.unpack(incoming.payload)
        job = self._journal.get(command.job_id)
        if job and not (job.asker_device == incoming.sender and self._is_for_another(job)):
            raise PeerError("not_its_job")
        try:
            with self._device.store.transaction():
                self._obey(command, job or self._start(command, incoming.sender))
        except MeshError as error:
            if error.code == "storage_unavailable":
                raise
            if job:
                refusal = f"The follow-up was refused. {error.message}"
                self._journal.record(job, "message", refusal, followups=command.followups)
            else:
                # Not stored, so that a device without a grant cannot fill the journal.
                state = State(status="failed", followups=command.followups)
                self._send(incoming.sender, command.job_id, "failed", error.message, state)

    def _start(self, command: wire.Command, sender: DeviceId) -> Job:
        if command.order is None:
            raise MeshError("unknown_job", f"{self._device.name} has no record of this job now.")
        # The route is checked in full before each turn, so a member gains nothing by lying here.
        self._access.granted_folders(sender)
        return self._runner.submit(
            Job(
                id=command.job_id,
                order=command.order,
                asker_device=sender,
                runner_device=self._device.id,
            )
        )

    def _obey(self, command: wire.Command, job: Job) -> None:
        if command.action == "cancel":
            self._runner.cancel(job, CANCELLED_BY_ASKER)
        elif command.action != "start":
            self._access.granted_folders(job.asker_device)
            number = max(command.followups, job.state.followups)
            self._runner.follow_up(job, command.text, number, steers=command.action == "steer")

    def _pass_on(self, job: Job, event: Event) -> None:
        if self._is_for_another(job) and event.kind not in STEPS:
            self._send(job.asker_device, job.id, event.kind, event.text, job.state)

    def _send(self, to: DeviceId, job_id: str, kind: Kind, text: str, state: State) -> None:
        if self._device.member(to):
            update = wire.Update(job_id=job_id, kind=kind, text=text, state=state)
            self._device.send(to, wire.UPDATE, update.pack(), ttl_s=HISTORY_S, lane=job_id)

    def _is_for_another(self, job: Job) -> bool:
        return job.is_remote and job.runner_device == self._device.id
