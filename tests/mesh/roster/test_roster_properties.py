"""Random histories, in which anyone signs anything."""

from hypothesis import given
from hypothesis import strategies as st

from tests.support.rosters import admit, appoint, key, leave, revoke, roster_of

DEVICES = "abcdef"

devices = st.sampled_from(DEVICES)
signers = st.sampled_from(["root", *DEVICES[:4]])
labels = st.sampled_from([None, "same", "SAME"])
lines = st.lists(devices, min_size=2, max_size=3, unique=True)

plain = st.one_of(
    st.builds(appoint, st.sampled_from("abc"), labels),
    st.builds(admit, signers, devices, labels),
    st.builds(admit, st.sampled_from("ab"), devices),
    st.builds(revoke, signers, devices),
    st.builds(leave, devices),
)
replacing = st.one_of(
    st.builds(lambda by, line: admit(by, line[-1], replacing=line[:-1]), signers, lines),
    st.builds(lambda line: appoint(line[-1], replacing=line[:-1]), lines),
)
histories = st.lists(st.one_of(plain, plain, replacing), min_size=3, max_size=16)


def heard(statements):
    """The roster of a device that was sent these one at a time."""
    roster = roster_of()
    for statement in statements:
        roster = roster.merged([statement.raw])
    return roster


def shared(roster):
    return [statement.raw for statement in roster.shared.values()]


@given(st.lists(plain, min_size=3, max_size=16))
def test_membership_is_the_documented_formula(history):
    def subjects(kind, issuers):
        return {s.subject for s in history if s.kind.name == kind and s.issuer in issuers}

    root = {key("root")}
    left = subjects("LEAVE", set(map(key, DEVICES)))
    admins = subjects("APPOINT", root) - subjects("REVOKE", root) - left
    members = admins | (subjects("ADMIT", root | admins) - subjects("REVOKE", root | admins) - left)

    found = roster_of(*history).members
    assert {each: member.admin for each, member in found.items()} == {
        each: each in admins for each in members
    }


@given(histories, st.randoms())
def test_the_order_of_statements_does_not_matter(history, random):
    shuffled = random.sample(history, len(history))
    assert roster_of(*shuffled).members == roster_of(*history).members


@given(histories, st.randoms())
def test_two_devices_agree_after_one_exchange_whatever_each_had_heard(history, random):
    one, other = (heard(random.sample(history, random.randint(0, len(history)))) for _ in "12")
    other = other.merged(shared(one))
    one = one.merged(shared(other))
    assert (one.digest, one.members) == (other.digest, other.members)


@given(histories)
def test_the_statements_that_are_not_passed_on_never_matter(history):
    whole = roster_of(*history)
    assert roster_of().merged(shared(whole)).members == whole.members


@given(histories)
def test_ids_and_shown_names_each_mean_one_member(history):
    roster = roster_of(*history)
    for member in roster.members.values():
        assert roster.member(member.id) == member
        assert roster.named(member.name) == [member]


@given(histories, devices, histories)
def test_nothing_brings_back_a_key_that_the_root_revoked(before, who, after):
    roster = roster_of(*before, revoke("root", who))
    later = roster.merged(statement.raw for statement in after)
    assert key(who) not in later.members
    signed_by_it = [statement.raw for statement in after if statement.issuer == key(who)]
    assert roster.merged(signed_by_it).members == roster.members


@given(histories)
def test_every_former_member_can_be_told_why(history):
    roster = roster_of(*history)
    for former in roster.former_members():
        if any(s.admits and s.subject == former for s in roster.shared.values()):
            assert roster.proof_of_exit(former)
