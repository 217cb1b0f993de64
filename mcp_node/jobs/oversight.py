"""The operations for a device's owner, who sees and may cancel every job that touches it."""

from pydantic import Field

from mcp_node.agents.caller import Caller
from mcp_node.jobs.journal import Journal
from mcp_node.jobs.model import Job
from mcp_node.jobs.tools import JobTools, OneJob, Standing
from mcp_node.jobs.views import EventView, JobDetails, Views
from mcp_node.operations import Args, Result, operation
from mesh.errors import MeshError

_EVENTS_AT_ONCE = 500


class ListJobs(Args):
    limit: int = Field(20, ge=1, le=1000)


class Jobs(Result):
    jobs: list[JobDetails]


class ReadJob(OneJob):
    after: int = Field(0, ge=0, lt=2**62)
    wait_s: float = Field(0, ge=0)


class JobJournal(Result):
    job: JobDetails
    events: list[EventView]
    has_more: bool


class Oversight:
    def __init__(self, journal: Journal, views: Views, tools: JobTools) -> None:
        self._journal = journal
        self._views = views
        self._tools = tools

    @operation(read_only=True)
    def list_jobs(self, caller: Caller, args: ListJobs) -> Jobs:
        """The jobs that run here or were asked for here: unfinished ones, then the newest."""
        return Jobs(jobs=[self._views.details(job) for job in self._journal.latest(args.limit)])

    @operation(read_only=True)
    async def read_job(self, caller: Caller, args: ReadJob) -> JobJournal:
        """A job, and its events after the one given. It waits `wait_s` if there are none."""
        self._find(args.job_id)
        await self._journal.wait_until(
            lambda: self._journal.events(args.job_id, args.after, 1),
            min(args.wait_s, caller.longest_wait_s),
        )
        events = self._journal.events(args.job_id, args.after, _EVENTS_AT_ONCE + 1)
        return JobJournal(
            job=self._views.details(self._find(args.job_id)),
            events=[EventView.of(event) for event in events[:_EVENTS_AT_ONCE]],
            has_more=len(events) > _EVENTS_AT_ONCE,
        )

    @operation()
    async def cancel_job(self, caller: Caller, args: OneJob) -> Standing:
        """End any job that runs here or was asked for here."""
        return await self._tools.cancel(caller, self._find(args.job_id), "A person cancelled it.")

    def _find(self, job_id: str) -> Job:
        if job := self._journal.get(job_id):
            return job
        raise MeshError("unknown_job", f"There is no job {job_id!r}. `mesh jobs` lists them.")
