"""One turn of one job, from the last check of its rights to its outcome."""

import asyncio
import logging
import shutil
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pydantic_core import to_json

from mcp_node.agents.caller import Client
from mcp_node.agents.model import Agent
from mcp_node.core import Core
from mcp_node.hosts.headless import Driver, HostFailed, Turn
from mcp_node.jobs import wording
from mcp_node.jobs.access import Access
from mcp_node.jobs.door import Door
from mcp_node.jobs.journal import Journal
from mcp_node.jobs.limits import MAX_NOTE_BYTES, JobSettings
from mcp_node.jobs.model import Job, Kind, Status, clipped
from mcp_node.jobs.routes import Routes
from mcp_node.system import login_name
from mesh.errors import MeshError
from mesh.signals import Signal

logger = logging.getLogger(__name__)

# What the registry takes. A model's name on a cloud platform can be longer.
_AGENT_LABEL = 128


class Outcome(NamedTuple):
    status: Status
    text: str


@dataclass(frozen=True)
class Workers:
    """What all workers share. Each is an agent of its asker's team while its turn lasts."""

    node: Core
    settings: JobSettings
    journal: Journal
    routes: Routes
    access: Access
    door: Door
    dismissed: Signal[[Job]] = field(default_factory=Signal)
    """A job's turn is over. Emitted in the transaction."""

    def hire(self, job: Job, text: str) -> "Worker":
        # It is given no conversation, or mail would wake its host outside the job's limits.
        agent = self.node.agents.create(
            job.order.team,
            job.worker_name,
            role="worker",
            agent_type=job.order.route.host,
            model=(job.state.model or job.order.route.model or "")[:_AGENT_LABEL] or None,
            owner=login_name(),
            attached=True,
        )
        client = Client("worker", id=job.id, cwd=Path(str(job.order.route.cwd)))
        return Worker(self, job, text, self.node.conversations.attach(agent, client), client)

    def dismiss(self, job: Job) -> None:
        if agent := self.node.agents.named_here(job.order.team, job.worker_name):
            self.node.conversations.detach(agent)
            self.node.agents.remove(agent)
        self.dismissed.emit(job)

    def scratch(self, job_id: str = "") -> Path:
        return self.node.home / "jobs" / job_id

    def tidy(self) -> None:
        """Remove the folders of turns that a crash cut short. Their guards ended long ago."""
        in_use = {job.id for job in self.journal.in_turn()}
        for folder in self.scratch().glob("*"):
            if folder.name not in in_use:
                shutil.rmtree(folder, ignore_errors=True)


class Worker:
    def __init__(self, shared: Workers, job: Job, text: str, agent: Agent, client: Client) -> None:
        self.job = job
        self._shared = shared
        self._journal = shared.journal
        self._text = text
        self._agent, self._client = agent, client
        self._asker = f"{job.order.asker}:{shared.node.agents.device_name(job.asker_device)}"
        self._scratch = shared.scratch(job.id)
        self._deadline: asyncio.Timeout | None = None
        self._stopped: Outcome | None = None
        self._may_steer = asyncio.Event()
        self._has_started = False

    async def run(self) -> Outcome:
        """Returns, whatever happens, only when none of the worker's processes is left."""
        minutes = self._shared.settings.max_minutes
        try:
            async with asyncio.timeout(0 if self._stopped else minutes * 60) as self._deadline:
                outcome = await self._attempt()
        except TimeoutError:
            reason = f"The turn was ended at this device's limit of {minutes:g} minutes."
            outcome = Outcome("failed", f"{reason} A follow-up continues the conversation.")
        except Exception:
            logger.exception("job %s failed", self.job.id)
            outcome = Outcome("failed", "A fault in teammesh. `mesh logs` on its device has more.")
        finally:
            self._deadline = None
            shutil.rmtree(self._scratch, ignore_errors=True)
        return self._stopped or outcome

    def stop(self, outcome: Outcome) -> None:
        self._stopped = self._stopped or outcome
        if self._deadline and not self._deadline.expired():
            self._deadline.reschedule(0)

    def look_for_steering(self) -> None:
        self._may_steer.set()

    def started(self, session_id: str, model: str | None) -> None:
        if self._has_started:
            return
        self._has_started = True
        self._journal.record(
            self._journal[self.job.id],
            "started",
            session_id=session_id,
            model=model,
        )
        self.look_for_steering()

    def said(self, text: str) -> None:
        self._note("said", text)

    def used_tool(self, name: str, arguments: object) -> None:
        with suppress(ValueError):  # half a surrogate pair, which JSON allows and UTF-8 does not
            name += f" {to_json(arguments).decode()}"
        self._note("tool", name)

    async def _attempt(self) -> Outcome:
        for_asker = partial(self._shared.access.for_asker, self.job)
        try:
            return Outcome("completed", await for_asker(await self._drive()))
        except HostFailed as error:
            return Outcome("failed", await for_asker(error.message, from_host=True))
        except MeshError as error:
            return Outcome("failed", error.message)

    async def _drive(self) -> str:
        await self._shared.node.store.synced()
        await self._shared.access.readmit(self.job)
        self._scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
        driver = self._shared.routes.driver(self.job.order.route.host, lock=self._scratch)
        door = self._shared.door.open(self.job, self._agent, self._client, self._scratch)
        async with door as tool_server:
            steering = self._shared.node.spawn(self._steer(driver))
            try:
                return await driver.run(self._turn(tool_server), self)
            finally:
                steering.cancel()

    def _turn(self, tool_server: list[str]) -> Turn:
        job, route, state = self.job, self.job.order.route, self.job.state
        if state.session_id:
            prompt = wording.following(job, self._asker, self._text)
        else:
            prompt = wording.opening(job, self._asker, job.order.task)
            if self._text != job.order.task:
                # The first turn ended before its host had begun a conversation.
                prompt += "\n\n" + wording.following(job, self._asker, self._text)
        return Turn(
            prompt=prompt,
            cwd=Path(str(route.cwd)),
            title=f"Job {job.id} for {self._asker}",
            tool_server=tool_server,
            scratch=self._scratch,
            node_home=self._shared.node.home,
            model=state.model or route.model,
            effort=route.effort,
            writes=route.writes,
            confined=job.is_remote,
            session_id=state.session_id or route.fork_of,
            fork=state.session_id is None and route.fork_of is not None,
        )

    async def _steer(self, driver: Driver) -> None:
        """Text that the host does not take stays in the queue, and gets a turn of its own."""
        while await self._may_steer.wait():
            self._may_steer.clear()
            for turn in self._journal.turns(self.job.id):
                text = wording.following(self.job, self._asker, turn.text)
                if turn.steers and await driver.steer(text):
                    with self._shared.node.store.transaction():
                        self._journal.drop_turns([turn])
                        job = self._journal.record(self._journal[self.job.id], "steered")
                        if job.state.status == "blocked":
                            self._journal.move(job, "running")

    def _note(self, kind: Kind, text: str) -> None:
        # A full disk must not cost an hour's work. The result is kept until there is room.
        with suppress(MeshError):
            self._journal.record(self._journal[self.job.id], kind, clipped(text, MAX_NOTE_BYTES))
