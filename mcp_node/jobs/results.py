"""A job's results as mail from its worker, which wakes the asker or waits for it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from mcp_node.agents.model import agent_id
from mcp_node.core import Core
from mcp_node.jobs import wording
from mcp_node.jobs.journal import Journal
from mcp_node.jobs.model import MAILED, Event, Job
from mcp_node.limits import MAIL_LIFETIME_S
from mcp_node.mail.letters import Letter, new_message_id


class Results:
    def __init__(self, node: Core, journal: Journal) -> None:
        self._here = node.device.id
        self._store = node.store
        self._post = node.mail
        self._journal = journal
        self._awaited: dict[str, list[Event]] = {}
        journal.recorded.connect(self._announce)

    @contextmanager
    def awaited(self, job_id: str) -> Iterator[list[Event]]:
        """Hand the job's outcomes to a call that waits for them, and not to the inbox.

        Those that are still in the list afterwards, as when the call was cut off, are mailed.
        """
        outcomes: list[Event] = []
        is_first = self._awaited.setdefault(job_id, outcomes) is outcomes
        try:
            yield outcomes
        finally:
            if is_first:
                del self._awaited[job_id]
            with self._store.transaction():
                for event in outcomes:
                    self._mail(self._journal[job_id], event)

    def _announce(self, job: Job, event: Event) -> None:
        # A worker has no inbox, and nobody needs waking for what they asked for themselves.
        is_wanted = job.parent is None and event.text != wording.CANCELLED_BY_ASKER
        if job.asker_device != self._here or event.kind not in MAILED or not is_wanted:
            return
        if job.id in self._awaited and event.kind != "message":
            outcomes = self._awaited[job.id]
            self._store.after_commit(lambda: outcomes.append(event))
        else:
            self._mail(job, event)

    def _mail(self, job: Job, event: Event) -> None:
        # Never a notice: these are a worker's words, or another device's.
        letter = Letter(
            id=new_message_id(),
            from_name=job.worker_name,
            from_team=job.order.team,
            from_role="worker",
            to_team=job.order.team,
            subject=wording.subject(job, event),
            body=event.text,
            kind=f"job_{event.kind}",
            sent_at=time.time(),
        )
        copies = self._post.copies(letter, self._here, [job.order.asker], MAIL_LIFETIME_S)
        worker_id = agent_id(job.runner_device, job.order.team, job.worker_name)
        self._post.file(letter, job.runner_device, worker_id, copies)
