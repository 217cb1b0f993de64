"""Jobs as they are shown to agents and people, within the room that one result has."""

from collections.abc import Sequence

from pydantic_core import to_json

from mcp_node.agents.registry import Registry
from mcp_node.jobs.journal import Journal
from mcp_node.jobs.model import Event, Job, Kind, Status
from mcp_node.jobs.routes import Routes
from mcp_node.operations import Result, first_page, fitting
from mcp_node.validation import Time

_EVENTS_SHOWN = 20
_OFFSET_DIGITS = 8  # `next_offset` grows with the part of the answer that is shown
_FAULTS: tuple[Status, ...] = ("blocked", "failed", "cancelled", "interrupted")


class EventView(Result):
    event_id: int
    kind: Kind
    at: Time
    text: str

    @classmethod
    def of(cls, event: Event) -> "EventView":
        return cls(event_id=event.id, kind=event.kind, at=event.at, text=event.text)


class JobView(Result):
    job_id: str
    status: Status
    agent: str
    device: str
    model: str | None
    effort: str | None
    session_id: str | None
    resume_command: str | None
    """For the owner of `device`."""
    reason: str | None = None
    """Why it is blocked, or why it did not complete."""
    answer: str | None = None
    """Of the last turn that completed."""
    next_offset: int | None = None
    """Set if the answer goes on."""
    events: list[EventView]
    """Those that are not acknowledged, oldest first."""


class JobDetails(JobView):
    asker: str
    team: str
    cwd: str | None
    allow_writes: bool
    task: str
    created_at: Time
    updated_at: Time


class Views:
    def __init__(self, agents: Registry, journal: Journal, routes: Routes) -> None:
        self._routes = routes
        self._agents = agents
        self._journal = journal

    def page(self, jobs: Sequence[Job], room: int, offset: int = 0) -> tuple[list[JobView], bool]:
        """The leading jobs with their news and answers, and whether more follow.

        Half the room is kept for texts. Each has an equal part, and answers get what is left.
        """
        whole = [self._view(job) for job in jobs]
        bare, more = first_page((_with_texts(view, 0, 0, 0) for view in whole), room // 2)
        shown = whole[: len(bare)]
        texts = sum(len(view.events) + 2 for view in shown) or 1
        each = (room - len(to_json(bare))) // texts
        left = room - len(to_json([_with_texts(view, each, 0, 0) for view in shown]))
        answers = sum(view.answer is not None for view in shown) or 1
        for_answer = left // answers - _OFFSET_DIGITS
        return [_with_texts(view, each, for_answer, offset) for view in shown], more

    def details(self, job: Job) -> JobDetails:
        created_at, updated_at = self._journal.times(job.id)
        return JobDetails(
            **dict(self._view(job)),
            asker=f"{job.order.asker}:{self._device_name(job.asker_device)}",
            team=job.order.team,
            cwd=job.order.route.cwd,
            allow_writes=job.order.route.writes,
            task=job.order.task,
            created_at=created_at,
            updated_at=updated_at,
        )

    def _view(self, job: Job) -> JobView:
        route, state = job.order.route, job.state
        answer = self._journal.last(job.id, "completed")
        reason = self._journal.last(job.id, state.status) if state.status in _FAULTS else None
        news = self._journal.news(job.id, _EVENTS_SHOWN)
        return JobView(
            job_id=job.id,
            status=state.status,
            agent=route.host,
            device=self._device_name(job.runner_device),
            model=state.model or route.model,
            effort=route.effort,
            session_id=state.session_id,
            # Made here, and never taken from the runner: a person may paste it into a shell.
            resume_command=state.session_id
            and self._routes.resume_command(route, state.session_id),
            reason=reason.text if reason else None,
            answer=answer.text if answer else None,
            # The answer is not given twice.
            events=[EventView.of(e._replace(text="") if e == answer else e) for e in news],
        )

    def _device_name(self, device: str) -> str:
        return self._agents.device_name(device) or "(removed)"


def _with_texts(view: JobView, each: int, for_answer: int, offset: int) -> JobView:
    events = [e.model_copy(update={"text": _shortened(e.text, each)}) for e in view.events]
    changes: dict[str, object] = {"events": events}
    if view.reason:
        changes["reason"] = _shortened(view.reason, each)
    if view.answer:
        changes["answer"] = part = fitting(view.answer[offset:], for_answer) if for_answer else ""
        end = offset + len(part)
        changes["next_offset"] = end if end < len(view.answer) else None
    return view.model_copy(update=changes)


def _shortened(text: str, room: int) -> str:
    start = fitting(text, room) if room else ""
    return text if start == text else f"{start}…"
