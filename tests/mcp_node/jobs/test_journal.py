"""The journal, and the pages that are made from it."""

import sqlite3
import time
from types import SimpleNamespace

import pytest
from hypothesis import example, given
from hypothesis import settings as examples
from hypothesis import strategies as st
from pydantic_core import to_json

from mcp_node.jobs.journal import Journal
from mcp_node.jobs.limits import HISTORY_S
from mcp_node.jobs.model import Job, Order, Route, clipped
from mcp_node.jobs.routes import Routes
from mcp_node.jobs.views import Views
from mcp_node.limits import PAGE_CHARACTERS
from mesh.store import Database

# Characters that take from one to six bytes in JSON.
texts = st.builds(str.__mul__, st.text('a"\x00漢😀', max_size=3), st.integers(1, 15_000))


def new_journal():
    store = Database(sqlite3.connect(":memory:"))
    return store, Journal(store, "here")


def running_job(journal, number):
    order = Order(route=Route(host="codex"), task="Go.", asker="me", team="shop")
    job = Job(id=f"{number:012x}", order=order, asker_device="here", runner_device="here")
    return journal.move(journal.add(job), "running")


@examples(max_examples=30)
@example([(["\x00" * 9000] * 19, "😀\x00" * 13_984, True)])
@given(
    st.lists(st.tuples(st.lists(texts, max_size=25), texts, st.booleans()), min_size=1, max_size=12)
)
def test_a_page_of_jobs_fits_a_result_and_shows_the_start_of_each_answer(histories):
    _, journal = new_journal()
    jobs = []
    for number, (milestones, last_word, completes) in enumerate(histories):
        job = running_job(journal, number)
        for milestone in milestones:
            journal.record(job, "milestone", milestone)
        jobs.append(journal.move(job, "completed" if completes else "failed", last_word))

    views = Views(SimpleNamespace(device_name=str), journal, Routes({}))
    page, more = views.page(jobs, PAGE_CHARACTERS)

    assert len(to_json(page)) <= PAGE_CHARACTERS
    assert more == (len(page) < len(jobs))
    for view, (_, last_word, completes) in zip(page, histories, strict=False):
        assert view.answer == (last_word[: view.next_offset] if completes else None)
        assert view.next_offset != 0


@given(st.text(st.characters(), max_size=60).map(lambda text: text * 5))
def test_clipped_text_is_valid_bounded_and_says_when_it_is_cut(text):
    result = clipped(text, 100)
    assert len(result.encode()) <= 100
    assert ("[Cut: " in result) == (len(text.encode(errors="replace")) > 100)


def test_a_job_has_one_outcome_for_each_turn():
    _, journal = new_journal()
    job = journal.move(running_job(journal, 1), "cancelled")
    with pytest.raises(AssertionError, match="cancelled cannot become completed"):
        journal.move(job, "completed")


def test_only_jobs_that_ended_long_ago_are_pruned(monkeypatch):
    store, journal = new_journal()
    old, unfinished, recent = (running_job(journal, number) for number in range(3))
    journal.move(old, "completed")
    later = time.time() + HISTORY_S + 1
    monkeypatch.setattr(time, "time", lambda: later)
    journal.move(recent, "completed")

    journal.prune()

    assert [job.id for job in journal.latest(10)] == [unfinished.id, recent.id]
    assert store.one("SELECT 1 FROM job_events WHERE job_id = ?", (old.id,)) is None
