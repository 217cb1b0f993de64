"""The `jobs` tools. An agent sees and steers only the jobs that it asked for."""

import hashlib
import secrets
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field
from pydantic_core import to_json

from mcp_node.agents.caller import Caller
from mcp_node.agents.devices import member_named
from mcp_node.context.workplace import working_folder
from mcp_node.core import Core
from mcp_node.jobs.dispatcher import Dispatcher
from mcp_node.jobs.journal import Journal
from mcp_node.jobs.limits import ASK_WAIT_S, CANCEL_WAIT_S
from mcp_node.jobs.model import BUSY, UNFINISHED, Folder, Job, Order, Prompt, Route, Status, Word
from mcp_node.jobs.results import Results
from mcp_node.jobs.views import JobView, Views
from mcp_node.jobs.wire import Offer
from mcp_node.jobs.wording import CANCELLED_BY_ASKER
from mcp_node.operations import Args, Result, first_page, operation
from mcp_node.validation import Label
from mesh.device import DeviceId
from mesh.errors import MeshError

_MOST_JOBS_SHOWN = 50


class Where(Args):
    device: Label | None = None


class _Request(Where):
    agent: Label = Field(description="claude-code, codex or opencode")
    cwd: Folder | None = None
    model: Word | None = None
    effort: Word | None = None
    allow_writes: bool = False

    def route(self, fork_of: str | None = None) -> Route:
        return Route(
            host=self.agent,
            cwd=self.cwd,
            model=self.model,
            effort=self.effort,
            writes=self.allow_writes,
            fork_of=fork_of,
        )


class Ask(_Request):
    prompt: Prompt
    session_id: Word | None = Field(None, description="Ask within a copy of this conversation")
    timeout_s: float = Field(ASK_WAIT_S, ge=0)


class Dispatch(_Request):
    task: Prompt


class OneJob(Args):
    job_id: Label


class Followup(OneJob):
    text: Prompt
    mode: Literal["queue", "steer"] = "queue"


class Watch(Args):
    job_ids: list[Label] | None = Field(None, max_length=_MOST_JOBS_SHOWN)
    wait_s: float = Field(0, ge=0)
    ack: list[Annotated[int, Field(ge=0, lt=2**62)]] = Field([], description="event_ids")
    offset: int = Field(0, ge=0, description="Of a long answer")


class Standing(Result):
    job_id: str
    status: Status


class Watched(Result):
    jobs: list[JobView]
    has_more: bool


class JobTools:
    def __init__(
        self, node: Core, journal: Journal, dispatcher: Dispatcher, results: Results, views: Views
    ) -> None:
        self._device = node.device
        self._store = node.store
        self._teams = node.teams
        self._journal = journal
        self._dispatcher = dispatcher
        self._results = results
        self._views = views

    @operation(toolset="jobs", private=True)
    async def ask_agent(self, caller: Caller, args: Ask) -> JobView:
        """Ask a new agent, and wait for its answer. It is read-only unless allow_writes. If the
        wait ends first, the job goes on and its result comes as mail.
        """
        # A retry may wait for a different time.
        same = args.model_copy(update={"timeout_s": 0})
        job = await self._start(caller, args.route(args.session_id), args.prompt, same)
        wait_s = min(args.timeout_s, caller.longest_wait_s)
        with self._results.awaited(job.id) as unmailed:
            await self._journal.wait_until(lambda: not self._is_busy(job.id), wait_s)
            [view], _ = self._views.page([self._journal[job.id]], caller.room)
            del unmailed[-1:]
        if view.status in BUSY:
            caller.notes.append("It goes on. The result will come as mail, and to dispatch_status.")
            return view
        with self._store.transaction():
            self._journal.acknowledge(job.asker_id, (event.event_id for event in view.events))
        if view.status not in ("completed", "blocked"):
            message = f"The job is {view.status}. Its worker reports: {view.reason}"
            raise MeshError("job_failed", message, job_id=job.id, status=view.status)
        _note_long_answers(caller, [view])
        return view

    @operation(toolset="jobs", read_only=True, private=True)
    async def dispatch_models(self, caller: Caller, args: Where) -> Offer:
        """The hosts, models, efforts and folders that you can use on a device (default: this)."""
        offer = await self._dispatcher.offer(self._device_called(args.device), _project(caller))
        for host in offer.hosts:
            host.models, more = first_page(host.models, caller.room // (len(offer.hosts) + 1))
            if more:
                caller.notes.append(f"{host.agent} has more models than fit here. All can be used.")
        return offer

    @operation(toolset="jobs", private=True)
    async def dispatch_job(self, caller: Caller, args: Dispatch) -> Standing:
        """Give a task to a new agent in the folder cwd, and return at once. It is read-only unless
        allow_writes. The result comes as mail, even if you are away.
        """
        return _standing(await self._start(caller, args.route(), args.task, args))

    @operation(toolset="jobs", private=True)
    async def dispatch_status(self, caller: Caller, args: Watch) -> Watched:
        """Your jobs (default: the open ones). wait_s waits for the first to have news. An event
        repeats until you ack it.
        """
        if args.job_ids:
            watched = [self._own(caller, job_id).id for job_id in dict.fromkeys(args.job_ids)]
        with self._store.transaction():
            self._journal.acknowledge(caller.agent.id, args.ack)
        if not args.job_ids:
            watched = [job.id for job in self._journal.open_for(caller.agent.id)]

        def has_news(job_id: str) -> bool:
            return bool(self._journal.news(job_id, 1))

        await self._journal.wait_until(
            lambda: any(map(has_news, watched)) or not any(map(self._is_busy, watched)),
            min(args.wait_s, caller.longest_wait_s),
        )
        if len(watched) > _MOST_JOBS_SHOWN:
            watched.sort(key=has_news, reverse=True)
        jobs = [self._journal[job_id] for job_id in watched[:_MOST_JOBS_SHOWN]]
        page, _ = self._views.page(jobs, caller.room, args.offset)
        _note_long_answers(caller, page)
        return Watched(jobs=page, has_more=len(page) < len(watched))

    @operation(toolset="jobs", private=True)
    def dispatch_followup(self, caller: Caller, args: Followup) -> Standing:
        """Continue a job's conversation, even one that has ended. queue runs after the current
        turn; steer joins it.
        """
        job = self._own(caller, args.job_id)
        self._check_may_leave(job.order.team, job.runner_device)
        return _standing(self._dispatcher.follow_up(job, args.text, steers=args.mode == "steer"))

    @operation(toolset="jobs", private=True)
    async def dispatch_cancel(self, caller: Caller, args: OneJob) -> Standing:
        """End a job, its processes and its waiting follow-ups."""
        return await self.cancel(caller, self._own(caller, args.job_id), CANCELLED_BY_ASKER)

    async def cancel(self, caller: Caller, job: Job, reason: str) -> Standing:
        with self._store.transaction():
            self._dispatcher.cancel(job, reason)

        def has_ended() -> bool:
            return self._journal.status(job.id) not in UNFINISHED

        if job.runner_device == self._device.id or self._device.online(job.runner_device):
            await self._journal.wait_until(has_ended, CANCEL_WAIT_S)
        if not has_ended():
            caller.notes.append("The cancel takes effect when it reaches the job's device.")
        return _standing(self._journal[job.id])

    async def _start(self, caller: Caller, route: Route, task: str, args: _Request) -> Job:
        """The job for this call: a new one, or the one that an earlier attempt made."""
        job_id = _job_id(caller)
        fingerprint = hashlib.sha256(to_json(args)).hexdigest()
        if self._journal.get(job_id) is None:
            device = self._device_called(args.device)
            parent = self._journal[caller.client.id] if caller.client.door == "worker" else None
            self._check_asker(caller, route, device, parent)
            route = await self._dispatcher.admit(route, device, _project(caller), roams=not parent)
            order = Order(
                route=route,
                task=task,
                asker=caller.agent.name,
                team=caller.agent.team,
                depth=parent.order.depth + 1 if parent else 1,
            )
            job = Job(
                id=job_id,
                order=order,
                asker_device=self._device.id,
                runner_device=device,
                fingerprint=fingerprint,
                parent=parent.id if parent else None,
            )
            with self._store.transaction():
                return self._dispatcher.start(job)
        if (earlier := self._journal[job_id]).fingerprint != fingerprint:
            raise MeshError(
                "invalid_request",
                f"This request_id already started the job {job_id}, with other arguments. "
                "Repeat the same arguments to retry, or choose a new id for a new job.",
            )
        return earlier

    def _check_may_leave(self, team: str, to: DeviceId) -> None:
        if to != self._device.id and not self._teams.is_shared(team):
            raise MeshError(
                "not_allowed",
                f"The team {team!r} is local to this device, so its jobs cannot leave. "
                f"Your user can change that with: mesh team share {team}",
            )

    def _check_asker(self, caller: Caller, route: Route, to: DeviceId, parent: Job | None) -> None:
        self._check_may_leave(caller.agent.team, to)
        # No person approves a worker's calls, so it can hand on only the rights that it has.
        if parent and route.writes and not parent.order.route.writes:
            raise MeshError("not_allowed", "You are read-only, so your workers are too.")
        if parent and route.fork_of:
            raise MeshError("not_allowed", "A worker cannot ask within another conversation.")

    def _device_called(self, name: str | None) -> DeviceId:
        return member_named(self._device, name).id if name else self._device.id

    def _own(self, caller: Caller, job_id: str) -> Job:
        job = self._journal.get(job_id)
        if job is None or job.asker_id != caller.agent.id:
            raise MeshError(
                "unknown_job",
                f"You have no job {job_id!r}. dispatch_status with no job_ids lists open ones.",
            )
        return job

    def _is_busy(self, job_id: str) -> bool:
        return self._journal.status(job_id) in BUSY


def _job_id(caller: Caller) -> str:
    """The same for a call that is made again, by its caller or by the relay after a restart."""
    relayed = caller.relayed and (caller.relayed.key, caller.relayed.fingerprint)
    attempt = caller.request_id or relayed or secrets.token_hex(16)
    return hashlib.sha256(to_json([caller.agent.id, attempt])).hexdigest()[:12]


def _project(caller: Caller) -> Path | None:
    return caller.cwd if caller.client.door == "worker" else working_folder(caller)


def _standing(job: Job) -> Standing:
    return Standing(job_id=job.id, status=job.state.status)


def _note_long_answers(caller: Caller, views: list[JobView]) -> None:
    if any(view.next_offset is not None for view in views):
        caller.notes.append("An answer goes on: give dispatch_status its job and next_offset.")
