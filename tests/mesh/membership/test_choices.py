"""What stays when the root ends an admin, and the rooms that bound invites and knocks."""

import pytest

from mesh.errors import MeshError, PeerError
from mesh.membership import limits
from mesh.membership.invites import Invites
from mesh.membership.knocks import Knock, Knocks
from mesh.membership.settlement import Settlement
from tests.support.rosters import (
    MESH,
    admit,
    appoint,
    key,
    line_to,
    names,
    revoke,
    roster_of,
    secret,
)

# Admin `a` is stolen. Before that it had rightly revoked `lost`; the thief revoked `b` and `d`.
STOLEN = roster_of(
    appoint("a"), appoint("z"), admit("a", "b"), admit("a", "c"), admit("z", "d"),
    admit("a", "lost"), revoke("a", "lost"), revoke("a", "b"), revoke("a", "d"), revoke("a", "z"),
)  # fmt: skip


def end_a(roster, keep=None, undo=None):
    settlement = Settlement.choose(roster, key("a"), key("z"), keep, undo)
    return settlement.applied(roster, secret("root"), revoke("root", "a"))


@pytest.mark.parametrize(
    ("keep", "undo", "members"),
    [
        (["b", "c", "d", "z"], None, "z* b c d"),
        ("all", ["b", "d"], "z* b c d"),
        ("all", "none", "z* c"),
        ("none", "all", "z* b d lost"),
        ("all", [key("d").fingerprint], "z* c d"),
    ],
)
def test_only_what_was_chosen_stays(keep, undo, members):
    assert names(end_a(STOLEN, keep, undo)) == set(members.split())


@pytest.mark.parametrize(
    ("keep", "choice", "about"), [(None, "keep", "b c d lost"), ("all", "undo", "d")]
)
def test_nothing_is_guessed_where_either_answer_could_harm(keep, choice, about):
    with pytest.raises(MeshError) as raised:
        end_a(STOLEN, keep)
    details = raised.value.details
    assert (details["choice"], [each["name"] for each in details["devices"]]) == (
        choice,
        about.split(),
    )


def test_keeping_all_brings_back_no_revoked_device_and_a_forgotten_one_can_be_kept_later():
    roster = end_a(STOLEN, ["c", "d"])
    assert names(end_a(roster, "all")) == {"z*", "c", "d"}
    assert names(end_a(roster, "none", "none")) == {"z*", "c", "d"}
    assert names(end_a(roster, ["b"])) == {"z*", "b", "c", "d"}


@pytest.mark.parametrize("name", ["b", "z"])
def test_a_thiefs_namesake_is_never_kept_by_name(name):
    with pytest.raises(MeshError, match=key("impostor").fingerprint):
        end_a(STOLEN.merged([admit("a", "impostor", name).raw]), [name], "none")


def test_a_kept_device_that_replaced_its_key_keeps_its_id():
    roster = end_a(STOLEN.merged([admit("a", "c2", "c", replacing=["c"]).raw]), "all", "none")
    assert [(m.id, m.key) for m in roster.named("c")] == [(key("c").text, key("c2").text)]


def test_knocks_are_bounded_and_lapse_and_never_crowd_out_a_replacement():
    knocks = Knocks()
    for n in range(limits.MAX_KNOCKS):
        assert knocks.hear(Knock.sign(secret(f"x{n}"), MESH, "x"), STOLEN, now=0)
    late = Knock.sign(secret("late"), MESH, "late")
    with pytest.raises(PeerError, match="too_many_knocks"):
        knocks.hear(late, STOLEN, now=1)
    assert knocks.hear(Knock.sign(secret("c2"), MESH, "c", line_to("c2", "c")), STOLEN, now=0)
    assert knocks.hear(late, STOLEN, now=limits.KNOCK_LIFETIME_S)
    assert not knocks.hear(late, STOLEN, now=limits.KNOCK_LIFETIME_S + 1)
    assert knocks.waiting(STOLEN, now=limits.KNOCK_LIFETIME_S + 1) == [late]


@pytest.mark.parametrize(("old", "name"), [("lost", "lost"), ("a", "a"), ("c", "z"), ("x", "c")])
def test_only_a_plain_member_can_ask_for_a_replacement_and_only_under_its_own_name(old, name):
    assert not Knock.sign(secret("new"), MESH, name, line_to("new", old)).can_be_approved(STOLEN)


def test_an_invite_lasts_across_restarts_for_its_uses_and_its_time(tmp_path):
    code, _ = Invites(tmp_path, key("a")).issue(uses=2, expires_at=100, now=0)
    assert code.secret.hex() not in (tmp_path / "invites.json").read_text()
    with pytest.raises(PeerError, match="invite_expired"):
        Invites(tmp_path, key("a")).check(code.secret, now=100)
    with pytest.raises(PeerError, match="invite_unknown"):
        Invites(tmp_path, key("a's next key")).check(code.secret, now=1)
    for name in ("b", "c"):
        book = Invites(tmp_path, key("a"))
        book.spend(book.check(code.secret, now=1), name)
    with pytest.raises(PeerError, match="invite_spent"):
        Invites(tmp_path, key("a")).check(code.secret, now=1)
