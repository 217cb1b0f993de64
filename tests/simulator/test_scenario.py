"""A share of the seeds, and proof that each check can fail."""

import pytest

from mesh.crypto import Box
from mesh.delivery.calls import _Window
from mesh.delivery.carrier import Carrier
from mesh.delivery.inbox import Inbox
from mesh.delivery.outbox import Outbox
from mesh.delivery.profiles import Profiles
from mesh.delivery.seen import Seen
from mesh.gossip.local import Local
from mesh.gossip.records import Record, Verified
from mesh.gossip.spread import Spread
from mesh.gossip.table import Table
from mesh.roster import Kind, Member, Roster, Statement
from mesh.roster import roster as roster_module
from tests.simulator import scenario
from tests.simulator.ledger import Broken
from tests.simulator.ports import SimStore


@pytest.mark.parametrize(("seed", "size"), [*((n, 3 + n % 4) for n in range(16)), (16, 26)])
def test_every_promise_holds(seed, size):
    assert scenario.run(seed, size)["delivered"]


def test_a_run_replays_from_its_seed():
    assert scenario.run(1, 4) == scenario.run(1, 4) != scenario.run(2, 4)


def _verify_former_members_too(local, record, verify=Local.verify):
    if record.body.key in local.roster.former_members():
        return Verified(record.body.key.hex(), record.body, record)
    return verify(local, record)


def _members_with_names_for_ids(admissions, members=roster_module._members):
    return {k: Member(m.name, m.key, m.name, m.admin) for k, m in members(admissions).items()}


def _merge_anything(roster, raws):
    news = [Statement.verify(raw, roster.mesh) for raw in raws]
    return Roster(roster.mesh, [*roster.statements.values(), *news]) if news else roster


def _share_no_revocation(roster):
    return {s.id: s for s in roster.statements.values() if s.kind is not Kind.REVOKE}


def _deliver_at_once(inbox, opened, late=False):
    inbox._deliver(opened, False)


def _nothing(*_):
    return None


# For each promise, a fault in the product that must break it.
FAULTS = {
    "not lost": [(SimStore, "when_synced", lambda store, callback: callback())],
    "once": [(Seen, "outcome", _nothing), (Seen, "add", _nothing)],
    "in order": [(Inbox, "_hold", _deliver_at_once), (Inbox, "_deliver_from", _deliver_at_once)],
    "private": [(Box, "seal", lambda box, text: text), (Box, "open", lambda box, text: text)],
    "authentic": [(Record, "verify", _nothing)],
    "revoked": [(Local, "verify", _verify_former_members_too)],
    "inherits nothing": [(roster_module, "_members", _members_with_names_for_ids)],
    "same members": [
        (Roster, "merged", _merge_anything),
        (Roster, "shared", property(_share_no_revocation)),
    ],
    "same slots": [(Spread, "compare", _nothing)],
    "called once": [(_Window, "is_new", lambda *_: True)],
    "quota": [(Table, "has_room", lambda *_: True)],
    "returned": [(Outbox, "fail_all", _nothing)],
    "no false alarm": [(Profiles, "next_serial", lambda profiles: 1)],
    "let go": [(Carrier, "_let_go", _nothing)],
}


def _broken_promises(seeds):
    for seed in seeds:
        try:
            scenario.run(seed, 4)
        except Broken as broken:
            yield from broken.promises


@pytest.mark.parametrize("promise", FAULTS)
def test_a_deliberate_fault_is_caught(promise, monkeypatch):
    for fault in FAULTS[promise]:
        monkeypatch.setattr(*fault)
    assert promise in _broken_promises(range(30))
