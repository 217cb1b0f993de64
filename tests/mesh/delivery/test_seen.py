import sqlite3
from contextlib import suppress
from types import SimpleNamespace
from unittest import mock

from hypothesis import given
from hypothesis import strategies as st

from mesh import limits
from mesh.delivery import seen as seen_module
from mesh.delivery.seen import Outcome, Seen
from mesh.store import Database


def seen_in(storage):
    return Seen(mock.Mock(storage=storage), SimpleNamespace(now=lambda: 0))


places = st.tuples(st.sampled_from("ab"), st.sampled_from(["", "x"]), st.sampled_from("1234"))


@given(st.lists(st.tuples(st.sampled_from(["add", "undo", "restart"]), places)))
def test_it_knows_exactly_what_was_committed(steps):
    storage = Database(sqlite3.connect(":memory:"))
    seen, kept = seen_in(storage), set()
    with mock.patch.object(limits, "CACHED_LANES", 3):
        for step, place in steps:
            ids = [each[2] for each in kept if each[:2] == place[:2]]
            assert seen.newest(*place[:2]) == max(ids, default="")
            assert (seen.outcome(*place) is not None) == (place in kept)
            if step == "restart":
                seen = seen_in(storage)
            elif place not in kept:
                with suppress(KeyError), storage.transaction():
                    seen.add(*place, None, 0)
                    if step == "undo":
                        raise KeyError
                    kept.add(place)


def test_what_was_seen_under_the_first_schema_is_still_known():
    storage = Database(sqlite3.connect(":memory:"))
    storage.migrate("seen", seen_module._SCHEMA[:1])
    rows = [("1", "refused"), ("2", None), ("4", None), ("5", "no")]
    storage.executemany("INSERT INTO seen VALUES (?, 'a', ?, 9)", rows)
    storage.executemany("INSERT INTO lanes VALUES ('a', ?, ?, 9)", [("", "4"), ("x", "5")])
    storage.execute("UPDATE seen SET keep = 99 WHERE id = '1'")

    seen = seen_in(storage)

    assert [row[0] for row in storage.all("SELECT keep FROM seen WHERE lane != x''")] == [99, 99]
    assert (seen.newest("a", ""), seen.newest("a", "x"), seen.newest("b", "")) == ("4", "5", "")
    outcomes = [seen.outcome("a", "x", identifier) for identifier in "12356"]
    assert outcomes == [Outcome("refused"), Outcome(None), None, Outcome("no"), None]
