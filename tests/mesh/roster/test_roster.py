import pytest

from mesh.roster import roster as roster_module
from tests.support.rosters import admit, appoint, key, leave, names, revoke, roster_of

TEAM = (appoint("a"), appoint("z"), admit("a", "b"), admit("a", "c"))


@pytest.mark.parametrize(
    ("then", "members"),
    [
        ([], "a* z* b c"),
        ([admit("b", "d"), revoke("b", "c")], "a* z* b c"),
        ([revoke("z", "b")], "a* z* c"),
        ([revoke("z", "b"), admit("root", "b")], "a* z* c"),
        ([revoke("z", "b"), appoint("b")], "a* z* b* c"),
        ([revoke("z", "a")], "a* z* b c"),
        ([revoke("root", "a")], "z*"),
        ([revoke("root", "a"), admit("root", "b")], "z* b"),
        ([revoke("z", "b"), revoke("root", "z")], "a* b c"),
        ([leave("b"), admit("z", "b"), appoint("b")], "a* z* c"),
        ([leave("a")], "z*"),
    ],
    ids=[
        "admins admit",
        "members neither admit nor revoke",
        "any admin revokes a member",
        "no admission beats a revocation",
        "an appointment does",
        "no admin revokes an admin",
        "ending an admin voids its admissions",
        "unless the root signs them again",
        "and voids its revocations",
        "leaving is final",
        "an admin that leaves is ended too",
    ],
)
def test_who_is_a_member(then, members):
    assert names(roster_of(*TEAM, *then)) == set(members.split())


def test_a_replaced_key_keeps_its_id_whatever_becomes_of_the_admins_that_approved():
    second = admit("a", "b2", "b", replacing=["b"])
    third = admit("z", "b3", "b", replacing=["b", "b2"])
    roster = roster_of(*TEAM, second, third, revoke("root", "a"))
    (member,) = roster.named("b")
    assert (member.id, member.key) == (key("b").text, key("b3").text)
    assert roster.key_of(member.id) == key("b3")
    assert roster.exit(key("b2")).reason == "replaced"


def test_a_new_key_under_an_old_name_is_another_device():
    roster = roster_of(*TEAM, revoke("a", "b"), admit("a", "new", "b"))
    assert [member.id for member in roster.named("B")] == [key("new").text]
    assert roster.member(key("b").text) is None


def test_a_thief_cannot_outrun_a_revocation_by_replacing_the_key():
    roster = roster_of(*TEAM, admit("z", "thief", "b", replacing=["b"]), revoke("a", "b"))
    assert names(roster) == {"a*", "z*", "c"}
    assert roster.exit(key("thief")).reason == "revoked"


def test_only_the_root_replaces_an_admin():
    roster = roster_of(*TEAM, admit("z", "a2", "other", replacing=["a"]))
    assert roster.member(key("a").text).key == key("a").text
    assert roster.members[key("a2")].id == key("a2").text


def test_a_name_given_out_twice_has_two_distinct_forms():
    roster = roster_of(*TEAM, admit("z", "twin", "B"))
    forms = {f"b~{key('b').text[:8]}", f"B~{key('twin').text[:8]}"}
    assert {member.name for member in roster.named("b")} == forms
    assert all([member.name for member in roster.named(form)] == [form] for form in forms)


def test_what_can_never_count_is_not_stored():
    roster = roster_of(*TEAM, revoke("root", "z"))
    junk = [admit("stranger", "x"), leave("stranger"), revoke("b", "c"), admit("z", "x")]
    assert roster.merged([b"", b"\xff" * 99, *(statement.raw for statement in junk)]) is roster


def test_a_flooding_admin_does_not_use_up_the_room_of_others(monkeypatch):
    monkeypatch.setattr(roster_module, "MAX_STATEMENTS_PER_ADMIN", 5)
    flooded = roster_of(*TEAM).merged(admit("z", f"x{n}").raw for n in range(20))
    assert len(flooded.members) == 4 + 5
    cured = flooded.merged([revoke("a", "c").raw, revoke("root", "z").raw])
    assert names(cured) == {"a*", "b"}


def test_a_revoked_device_is_shown_its_revocation_and_nothing_about_others():
    roster = roster_of(*TEAM, revoke("a", "c"), revoke("z", "b"))
    assert roster.proof_of_exit(key("b")) == [appoint("z"), revoke("z", "b")]
    assert roster.proof_of_exit(key("stranger")) == []


def test_credentials_convince_a_device_that_still_heeds_a_thief():
    misled = roster_of(*TEAM, revoke("z", "b"))
    informed = misled.merged([revoke("root", "z").raw])
    shown = [statement.raw for statement in informed.credentials(key("b"))]
    assert key("b") not in misled.members
    assert key("b") in misled.merged(shown).members
