import sqlite3
import time
from contextlib import suppress
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_node.limits import MAX_BODY_BYTES
from mcp_node.mail import deadlines, ids, unreported
from mcp_node.mail.letters import MAY_FOLLOW, Letter, Reports, new_message_id
from mcp_node.mail.mailboxes import Mailboxes, NewCopy
from mcp_node.mail.schema import SCHEMA
from mcp_node.mail.statuses import Statuses, exactly, held_by, sent_to
from mesh.codec import pack
from mesh.store import Database


def mailboxes_with(*statuses):
    store = Database(sqlite3.connect(":memory:"))
    mailboxes = Mailboxes(store)
    for status in statuses:
        add(mailboxes, status)
    return mailboxes, Statuses(store, "d")


def add(mailboxes, status, lifetime_s=60, message_id=None, device="d"):
    names = {"from_name": "a", "from_team": "t", "from_role": "r", "to_team": "t"}
    letter = Letter(id=message_id or new_message_id(), body="text", sent_at=0, **names)
    expires_at = None if status == "read" else time.time() + lifetime_s
    copy = NewCopy("bob", "bob", "d", True, status, "pending", None, expires_at)
    origin = {"device": device, "device_name": "d", "sender_id": "a", "late": False}
    return mailboxes.add(letter, copies=[copy], **origin)


@given(st.permutations(["carried", "delivered", "expired", "read", "acknowledged", "delivered"]))
def test_news_in_any_order_ends_at_the_furthest_status(news):
    mailboxes, statuses = mailboxes_with("queued")
    for status in news:
        statuses.move(held_by("bob", [1]), status)
    assert mailboxes.find(held_by("bob", [1]))[0]["status"] == "acknowledged"


def test_no_change_of_status_reads_more_as_the_history_grows():
    def steps(history):
        mailboxes, statuses = mailboxes_with(*["delivered"] * 2 * history)
        statuses.move(held_by("bob", range(4, 2 * history, 2)), "read")
        copy, counted = mailboxes.find(held_by("bob", [1]))[0], []
        mailboxes.has("x", "d")  # loads the newest ids
        statuses._store.connection.set_progress_handler(lambda: counted.append(1), 1)
        for which in (
            held_by("bob", [2]),
            exactly(copy),
            mailboxes.in_letters({"x": copy["id"], "y": ""}),
            sent_to("e", "bob", mailboxes.ids.events_of_all([copy["id"]])),
        ):
            statuses.set_wake(which.only("delivered"), "posted", None)
            statuses.move(which, "read")
            mailboxes.find(which)
        mailboxes.unread_among("bob", [3])
        mailboxes.copies_of(copy["id"])
        mailboxes.has("x", "d")
        mailboxes.unread("bob", 1)
        mailboxes.inbox("bob", 0, 1).fetchall()
        mailboxes.inbox("bob", None, 1).fetchall()
        mailboxes.last_read("bob")
        mailboxes.overdue(0, 1)
        return len(counted)

    assert steps(500) < 1.1 * steps(40)


def expire(mailboxes, statuses, now):
    expired = []
    while copies := mailboxes.overdue(now, 2):
        expired += [copy["event_id"] for copy in copies]
        statuses.move(held_by("bob", expired), "expired")
    return sorted(expired)


@given(st.lists(st.tuples(st.sampled_from(["add", "undo", "read", "expire"]), st.integers(0, 9))))
def test_exactly_the_unread_copies_that_are_past_their_time_are_overdue(steps):
    with mock.patch.object(deadlines, "_RUN", 4):
        mailboxes, statuses = mailboxes_with()
        began, unread = time.time(), {}
        for step, hours in [*steps, ("expire", 9)]:
            if step == "add":
                unread[add(mailboxes, "delivered", 3600 * hours)] = hours
            elif step == "undo":
                with suppress(KeyError), statuses._store.transaction():
                    raise KeyError(add(mailboxes, "delivered", 3600 * hours))
            elif step == "read":
                statuses.move(held_by("bob", [hours]), "read")
                unread.pop(hours, None)
            else:
                due = [event_id for event_id, lifetime in unread.items() if lifetime <= hours]
                assert expire(mailboxes, statuses, began + 3600 * hours + 1800) == due
                unread = {key: value for key, value in unread.items() if key not in due}
        assert statuses._store.all("SELECT * FROM deadlines") == []


@given(st.lists(st.tuples(st.sampled_from(["add", "undo", "restart", "prune"]), st.integers(0, 5))))
def test_an_id_finds_exactly_the_stored_messages_that_have_it(steps):
    with mock.patch.object(ids, "_RUN", 3):
        mailboxes, statuses = mailboxes_with()
        store = statuses._store
        for step, number in steps:
            if step == "restart":
                mailboxes = Mailboxes(store)
            elif step == "prune":
                mailboxes.prune(time.time() + 1, number)
            else:
                with suppress(KeyError), store.transaction():
                    add(mailboxes, "read", message_id=str(number))
                    if step == "undo":
                        raise KeyError
            stored = store.all("SELECT event_id, id FROM messages")
            expected = [event_id for event_id, each in stored if each == str(number)]
            assert mailboxes.ids.events_of(str(number)) == expected
            assert sorted(mailboxes.ids.events_of_all("012345")) == [row[0] for row in stored]


@given(
    st.lists(st.tuples(st.sampled_from(["tell", "undo", "restart", "take"]), st.integers(1, 12)))
)
def test_each_change_of_mail_from_afar_is_taken_for_a_report_once(steps):
    with mock.patch.object(unreported, "_RUN", 3):
        mailboxes, statuses = mailboxes_with()
        store, owed = statuses._store, set()
        from_afar = {add(mailboxes, "delivered", device=device) for device in "eed" * 4}
        from_afar -= {3, 6, 9, 12}
        for step, number in [*steps, ("take", 99)]:
            if step == "restart":
                statuses = Statuses(store, "d")
            elif step == "take":
                taken = [copy["event_id"] for copy in statuses.unreported.take(number)]
                assert taken == sorted(owed)[:number]
                owed -= set(taken)
            else:
                with suppress(KeyError), store.transaction():
                    statuses.tell_senders(held_by("bob", [number]))
                    if step == "undo":
                        raise KeyError
                    owed |= {number} & from_afar
        assert len(store.all("SELECT * FROM unreported")) <= 1


def test_a_device_with_a_new_id_reports_nothing_of_its_old_one():
    mailboxes, statuses = mailboxes_with()
    mailboxes.belong_to("d")
    statuses.move(held_by("bob", [add(mailboxes, "delivered", device="e")]), "read")
    mailboxes.belong_to("new")
    statuses.move(held_by("bob", [later := add(mailboxes, "delivered", device="e")]), "read")
    assert [copy["event_id"] for copy in statuses.unreported.take(9)] == [later]


@pytest.mark.parametrize("version", [1, 2])
def test_mail_that_was_stored_under_an_earlier_schema_is_whole(version):
    store, now, events = Database(sqlite3.connect(":memory:")), time.time(), range(1, 601)
    store.migrate("mail", SCHEMA[:1])
    unread = [n for n in events if n % 3 == 0]
    store.executemany(
        "INSERT INTO messages VALUES "
        "(?1, 'm' || ?1, 'e', 'e', 'a', 'a', 't', 'r', 't', NULL, NULL, NULL, 0,0,1,0,0,60,0, '')",
        [(n,) for n in events],
    )
    store.executemany(
        "INSERT INTO copies (event_id, agent_id, name, device, here, status, wake_status,"
        " expires_at, read_at) VALUES (?, 'bob', 'bob', 'd', 1, ?, 'pending', ?, ?)",
        [(n, "delivered", now + 60, None) if n in unread else (n, "read", None, 1) for n in events],
    )
    store.executemany("INSERT INTO unreported VALUES (?, 'bob')", [(1,), (64,), (599,)])
    store.execute("UPDATE copies SET delivery = 'x' WHERE event_id = 3")
    store.migrate("mail", SCHEMA[:version])

    mailboxes, statuses = Mailboxes(store), Statuses(store, "d")

    assert [mailboxes.ids.events_of(f"m{n}") for n in events] == [[n] for n in events]
    assert [row[0] for row in mailboxes.inbox("bob", None, 999)] == unread
    assert [row[0] for row in mailboxes.inbox("bob", 0, 999)] == list(events)
    assert [copy["id"] for copy in statuses.unreported.take(9)] == ["m1", "m64", "m599"]
    assert [copy["id"] for copy in mailboxes.find(mailboxes.in_letters({"x": ""}))] == ["m3"]
    assert expire(mailboxes, statuses, now) == []
    assert expire(mailboxes, statuses, now + 61) == unread


def test_no_status_can_come_round_again():
    for status, earlier in MAY_FOLLOW.items():
        assert all(status not in MAY_FOLLOW[other] for other in earlier)


def test_pruning_keeps_unread_and_recent_mail_and_never_reuses_an_event_id():
    mailboxes, statuses = mailboxes_with("read", "read", "delivered", "read")
    assert mailboxes.prune(time.time() - 60, 100) == 0
    assert mailboxes.prune(time.time() + 60, 100) == 2
    statuses.move(held_by("bob", [3]), "read")
    assert mailboxes.prune(time.time() + 60, 100) == 1
    assert add(mailboxes, "delivered") == 5


@pytest.mark.parametrize("model", [Letter, Reports])
@given(payload=st.binary(max_size=64))
def test_noise_from_a_peer_is_a_value_error(model, payload):
    with pytest.raises(ValueError):  # noqa: PT011
        model.unpack(payload)


@pytest.mark.parametrize(
    "wrong",
    [
        *({"kind": kind} for kind in ("notice", "NoTiCe", "a\n", "")),
        *({field: "a:b"} for field in ("from_name", "from_team", "to_team")),
        *({field: float("nan")} for field in ("sent_at", "lifetime_s")),
        {"to_names": ["bob", "b b"]},
        {"id": "0" * 36 + "\n"},
        {"reply_to": "x"},
        {"subject": "x" * 301},
        {"from_role": "x" * 129},
        {"body": "é" * (MAX_BODY_BYTES // 2 + 1)},
    ],
    ids=lambda wrong: ascii(wrong)[:30],
)
def test_a_peers_letter_is_held_to_what_a_tool_takes(wrong):
    names = {"from_name": "e\u0301", "from_team": "t", "from_role": "r", "to_team": "t"}
    fields = {"id": new_message_id(), "body": "", "sent_at": 0, "kind": "Ask", "new": 1, **names}
    letter = Letter.unpack(pack(fields))
    assert (letter.from_name, letter.kind) == ("é", "ask")
    with pytest.raises(ValueError):  # noqa: PT011
        Letter.unpack(pack(fields | wrong))
