"""The engine: takes the turns that wait in the journal, and runs each in a worker exactly once.

A turn leaves the queue in the transaction that marks its job `running`, and that is on disk before
any process starts. So a crash can cut a turn short, but can never run one twice.
"""

import asyncio
import logging
from collections import Counter

from mcp_node.core import Core
from mcp_node.jobs.journal import Journal
from mcp_node.jobs.limits import MAX_WAITING, JobSettings
from mcp_node.jobs.model import BUSY, UNFINISHED, Job
from mcp_node.jobs.worker import Outcome, Worker, Workers
from mesh.device import DeviceId
from mesh.errors import MeshError

logger = logging.getLogger(__name__)

_INTERRUPTED = Outcome(
    "interrupted",
    "The node stopped while the worker ran, so the work may be partly done. "
    "A follow-up continues the conversation.",
)
_DISK_RETRY_S = 5


class Runner:
    """The methods that are not `async` join the caller's transaction."""

    def __init__(
        self, node: Core, settings: JobSettings, journal: Journal, workers: Workers
    ) -> None:
        self._node = node
        self._store = node.store
        self._settings = settings
        self._journal = journal
        self._workers = workers
        self._running: dict[str, Worker] = {}
        self._due = asyncio.Event()

    def submit(self, job: Job) -> Job:
        self._check_room(job.asker_device)
        self._journal.add_turn(job.id, job.order.task)
        self._store.after_commit(self._due.set)
        return self._journal.add(job)

    def follow_up(self, job: Job, text: str, number: int, *, steers: bool) -> Job:
        self._check_room(job.asker_device)
        self._journal.add_turn(job.id, text, steers=steers)
        if worker := self._running.get(job.id):
            self._store.after_commit(worker.look_for_steering)
        else:
            self._store.after_commit(self._due.set)
            if job.state.status not in BUSY:
                job = self._journal.move(job, "queued")
        return self._journal.record(job, "followup", text, followups=number)

    def cancel(self, job: Job, reason: str) -> None:
        """A job with a worker is called cancelled only once that worker's processes are gone."""
        self._journal.drop_turns(self._journal.turns(job.id))
        if worker := self._running.get(job.id):
            self._store.after_commit(lambda: worker.stop(Outcome("cancelled", reason)))
        elif job.state.status in UNFINISHED:
            self._journal.move(job, "cancelled", reason)

    def recover(self) -> None:
        """Settle the turns that the last node was running. Their guards have seen it die."""
        with self._store.transaction():
            for job in self._journal.in_turn():
                self._finish(job.id, _INTERRUPTED)
            for job in self._journal.waiting():
                if job.runner_device != self._node.device.id:
                    self.cancel(job, "The device has left the mesh in which it was ordered.")

    async def run_for_ever(self) -> None:
        while True:
            self._due.clear()
            try:
                self._start_waiting()
            except MeshError as error:
                logger.warning("jobs must wait: %s", error.message)
                await asyncio.sleep(_DISK_RETRY_S)
            else:
                await self._due.wait()

    def _start_waiting(self) -> None:
        # Each depth has its own places, or workers that wait for workers could take them all.
        taken = Counter(worker.job.order.depth for worker in self._running.values())
        for job in self._journal.waiting():
            if taken[job.order.depth] >= self._settings.max_running:
                continue
            taken[job.order.depth] += 1
            with self._store.transaction():
                turn = self._journal.turns(job.id)[0]
                self._journal.drop_turns([turn])
                self._journal.set_in_turn(job.id, True)
                running = self._journal.move(job, "running")
                worker = self._workers.hire(running, turn.text)
            self._running[job.id] = worker
            self._node.spawn(self._see_through(worker))

    async def _see_through(self, worker: Worker) -> None:
        try:
            outcome = await worker.run()
        except asyncio.CancelledError:
            with self._store.transaction():
                self._finish(worker.job.id, _INTERRUPTED)
            raise
        while True:
            try:
                with self._store.transaction():
                    self._finish(worker.job.id, outcome)
                break
            except MeshError as error:
                logger.warning("the result of a job must wait: %s", error.message)
                await asyncio.sleep(_DISK_RETRY_S)
        del self._running[worker.job.id]
        self._due.set()

    def _finish(self, job_id: str, outcome: Outcome) -> None:
        job = self._journal[job_id]
        self._journal.set_in_turn(job_id, False)
        if outcome.status == "completed" and job.state.status == "blocked":
            # The turn is over, but the worker's own word is that the task is not.
            job = self._journal.record(job, "message", outcome.text)
        else:
            job = self._journal.move(job, outcome.status, outcome.text)
        if self._journal.turns(job_id):
            self._journal.move(job, "queued")
        self._workers.dismiss(job)

    def _check_room(self, device: DeviceId) -> None:
        if self._journal.count_turns_of(device) >= MAX_WAITING:
            raise MeshError(
                "busy",
                f"{MAX_WAITING} of your device's turns already wait on {self._node.device.name}. "
                "Wait for some, or cancel them.",
            )
