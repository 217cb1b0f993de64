"""Every job that this device runs or has asked for: its order, its events and its waiting turns."""

import asyncio
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic_core import to_json

from mcp_node.jobs.limits import HISTORY_S
from mcp_node.jobs.model import MOVES, NEWS, UNFINISHED, Event, Job, Kind, State, Status
from mesh.device import DeviceId
from mesh.signals import Signal
from mesh.store import Row, Store

_SCHEMA = [
    """
    CREATE TABLE jobs (
        id TEXT PRIMARY KEY,
        asker_id TEXT NOT NULL,
        asker_device TEXT NOT NULL,
        status TEXT NOT NULL,
        state TEXT NOT NULL,
        in_turn INTEGER NOT NULL DEFAULT 0,  -- a worker may have been started for it here
        delivery TEXT,                       -- the last command that was sent to its runner
        changed_at REAL NOT NULL,
        job TEXT NOT NULL                    -- all that never changes
    );
    CREATE INDEX jobs_by_status ON jobs (status);
    CREATE INDEX jobs_by_asker ON jobs (asker_id);
    CREATE TABLE job_events (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        job_id TEXT NOT NULL,
        kind TEXT NOT NULL,
        at REAL NOT NULL,
        is_news INTEGER NOT NULL,            -- until it is acknowledged
        text TEXT NOT NULL
    );
    CREATE INDEX job_events_by_job ON job_events (job_id);
    CREATE INDEX job_news ON job_events (job_id) WHERE is_news;
    CREATE TABLE job_turns (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        job_id TEXT NOT NULL,
        steers INTEGER NOT NULL,
        text TEXT NOT NULL
    );
    """
]

_AMONG = "IN (SELECT value FROM json_each(?))"


class WaitingTurn(NamedTuple):
    id: int
    text: str
    steers: bool


class Journal:
    """Its writes join the caller's transaction."""

    def __init__(self, store: Store, here: DeviceId) -> None:
        self._store = store
        self._here = here
        self._changed = asyncio.Event()
        self.recorded: Signal[[Job, Event]] = Signal()
        """With the job as the event left it. Emitted in the transaction."""
        store.migrate("jobs", _SCHEMA)

    def add(self, job: Job) -> Job:
        self._store.execute(
            "INSERT INTO jobs (id, asker_id, asker_device, status, state, changed_at, job) "
            "VALUES (?, ?, ?, '', '', 0, ?)",
            (job.id, job.asker_id, job.asker_device, job.model_dump_json(exclude={"state"})),
        )
        return self.record(job, "queued")

    def record(self, job: Job, kind: Kind, text: str = "", **changes: Any) -> Job:
        """Add an event, with the changes to the job's state that go with it."""
        job = job.model_copy(update={"state": State(**dict(job.state) | changes)})
        now = time.time()
        with self._store.transaction():
            self._store.execute(
                "UPDATE jobs SET status = ?, state = ?, changed_at = ? WHERE id = ?",
                (job.state.status, job.state.model_dump_json(), now, job.id),
            )
            added = self._store.execute(
                "INSERT INTO job_events (job_id, kind, at, is_news, text) VALUES (?, ?, ?, ?, ?)",
                (job.id, kind, now, kind in NEWS and job.asker_device == self._here, text),
            )
            self.recorded.emit(job, Event(added.lastrowid or 0, kind, text, now))
            self._store.after_commit(self._wake_waiters)
        return job

    def move(self, job: Job, status: Status, text: str = "") -> Job:
        assert status in MOVES[job.state.status], f"{job.state.status} cannot become {status}"
        return self.record(job, status, text, status=status)

    async def wait_until(self, condition: Callable[[], object], timeout_s: float) -> None:
        """Return when `condition`, which only an event can make true, holds, or time is up."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                while not condition():
                    await self._changed.wait()

    def get(self, job_id: str) -> Job | None:
        return next(iter(self._jobs("id = ?", job_id)), None)

    def __getitem__(self, job_id: str) -> Job:
        [job] = self._jobs("id = ?", job_id)
        return job

    def status(self, job_id: str) -> Status:
        [row] = self._store.all("SELECT status FROM jobs WHERE id = ?", (job_id,))
        status: Status = row[0]
        return status

    def unfinished(self) -> list[Job]:
        return self._jobs(f"status {_AMONG} ORDER BY rowid", _json(UNFINISHED))

    def latest(self, limit: int) -> list[Job]:
        """Those that are unfinished, then the rest, newest first."""
        order = f"status {_AMONG} DESC, rowid DESC"
        return self._jobs(f"TRUE ORDER BY {order} LIMIT ?", _json(UNFINISHED), limit)

    def open_for(self, asker_id: str) -> list[Job]:
        """An agent's jobs that have news, then the others that are unfinished."""
        has_news = "EXISTS (SELECT 1 FROM job_events WHERE job_id = jobs.id AND is_news)"
        return self._jobs(
            f"asker_id = ? AND (status {_AMONG} OR {has_news}) ORDER BY {has_news} DESC, rowid",
            asker_id,
            _json(UNFINISHED),
        )

    def events(self, job_id: str, after: int, limit: int) -> list[Event]:
        return self._events("job_id = ? AND id > ? ORDER BY id LIMIT ?", job_id, after, limit)

    def news(self, job_id: str, limit: int) -> list[Event]:
        return self._events("job_id = ? AND is_news ORDER BY id LIMIT ?", job_id, limit)

    def last(self, job_id: str, kind: Kind) -> Event | None:
        found = self._events("job_id = ? AND kind = ? ORDER BY id DESC LIMIT 1", job_id, kind)
        return next(iter(found), None)

    def acknowledge(self, asker_id: str, event_ids: Iterable[int]) -> None:
        self._store.execute(
            f"UPDATE job_events SET is_news = 0 WHERE id {_AMONG} "
            "AND (SELECT asker_id FROM jobs WHERE id = job_id) = ?",
            (_json(event_ids), asker_id),
        )

    def times(self, job_id: str) -> tuple[float, float]:
        """Of its first event and its last."""
        [row] = self._store.all(
            "SELECT (SELECT at FROM job_events WHERE job_id = ?1 ORDER BY id LIMIT 1), changed_at "
            "FROM jobs WHERE id = ?1",
            (job_id,),
        )
        return row[0], row[1]

    # On the device that runs the job.

    def add_turn(self, job_id: str, text: str, *, steers: bool = False) -> None:
        self._store.execute("INSERT INTO job_turns VALUES (NULL, ?, ?, ?)", (job_id, steers, text))

    def turns(self, job_id: str) -> list[WaitingTurn]:
        query = "SELECT id, text, steers FROM job_turns WHERE job_id = ? ORDER BY id"
        return [WaitingTurn(*row) for row in self._store.all(query, (job_id,))]

    def drop_turns(self, turns: Iterable[WaitingTurn]) -> None:
        identifiers = _json(turn.id for turn in turns)
        self._store.execute(f"DELETE FROM job_turns WHERE id {_AMONG}", (identifiers,))

    def count_turns_of(self, device: DeviceId) -> int:
        [row] = self._store.all(
            "SELECT count(*) FROM job_turns JOIN jobs ON jobs.id = job_id WHERE asker_device = ?",
            (device,),
        )
        return int(row[0])

    def waiting(self) -> list[Job]:
        """Those with a turn to run and none running, in the order in which those turns came."""
        first_turn = "(SELECT min(id) FROM job_turns WHERE job_id = jobs.id)"
        return self._jobs(
            f"id IN (SELECT job_id FROM job_turns) AND NOT in_turn ORDER BY {first_turn}"
        )

    def set_in_turn(self, job_id: str, in_turn: bool) -> None:
        self._store.execute("UPDATE jobs SET in_turn = ? WHERE id = ?", (in_turn, job_id))

    def in_turn(self) -> list[Job]:
        return self._jobs("in_turn")

    # On the asker's device.

    def set_delivery(self, job_id: str, delivery: str) -> None:
        self._store.execute("UPDATE jobs SET delivery = ? WHERE id = ?", (delivery, job_id))

    def of_delivery(self, delivery: str) -> list[Job]:
        return self._jobs(f"status {_AMONG} AND delivery = ?", _json(UNFINISHED), delivery)

    def prune(self) -> None:
        old = f"SELECT id FROM jobs WHERE changed_at < ? AND NOT status {_AMONG}"
        values = (time.time() - HISTORY_S, _json(UNFINISHED))
        with self._store.transaction():
            self._store.execute(f"DELETE FROM job_events WHERE job_id IN ({old})", values)
            self._store.execute(f"DELETE FROM jobs WHERE id IN ({old})", values)

    def _jobs(self, where: str, *values: Any) -> list[Job]:
        rows = self._store.all(f"SELECT job, state FROM jobs WHERE {where}", values)
        return [_job(row) for row in rows]

    def _events(self, where: str, *values: Any) -> list[Event]:
        query = f"SELECT id, kind, text, at FROM job_events WHERE {where}"
        return [Event(*row) for row in self._store.all(query, values)]

    def _wake_waiters(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()


def _job(row: Row) -> Job:
    state = State.model_validate_json(row["state"])
    return Job.model_validate_json(row["job"]).model_copy(update={"state": state})


def _json(values: Iterable[object]) -> str:
    return to_json(list(values)).decode()
