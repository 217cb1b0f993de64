import json
import stat

import pytest

from mesh.errors import MeshError
from mesh.membership.admission import Admission
from mesh.membership.keyring import Keyring
from mesh.roster import Handover, Kind, Statement
from tests.support.rosters import MESH, admit, appoint, key, leave, revoke, roster_of, secret


@pytest.fixture
def keyring(tmp_path):
    keyring = Keyring(tmp_path)
    mine = Statement.sign(secret("a"), MESH, Kind.ADMIT, keyring.key, "me")
    keyring.commit(roster_of(appoint("a"), admit("a", "b"), mine))
    return keyring


def test_key_and_roster_outlast_a_restart_in_private_files(keyring, tmp_path):
    again = Keyring(tmp_path)
    assert (again.key, again.roster.members) == (keyring.key, keyring.roster.members)
    assert {stat.S_IMODE(file.stat().st_mode) for file in tmp_path.iterdir()} == {0o600}


@pytest.mark.parametrize("name", ["identity.json", "roster.json"])
def test_a_newer_format_is_refused_untouched(keyring, tmp_path, name):
    (tmp_path / name).write_text('{"version": 2}')
    with pytest.raises(MeshError, match="newer teammesh"):
        Keyring(tmp_path)
    assert (tmp_path / name).read_text() == '{"version": 2}'


def test_a_damaged_identity_is_never_replaced_or_quoted(keyring, tmp_path):
    path = tmp_path / "identity.json"
    path.write_text(damaged := path.read_text()[:-9])
    with pytest.raises(MeshError, match="mesh restore") as raised:
        Keyring(tmp_path)
    assert path.read_text() == damaged
    assert keyring.identity.seed.hex()[:16] not in raised.value.message


def test_a_roster_with_one_bad_statement_is_set_aside_whole(keyring, tmp_path):
    stored = json.loads((tmp_path / "roster.json").read_text())
    stored["statements"][1] = stored["statements"][1][2:]
    (tmp_path / "roster.json").write_text(json.dumps(stored))
    again = Keyring(tmp_path)
    assert (again.key, again.roster) == (keyring.key, None)
    assert len(list(tmp_path.glob("roster.damaged-*"))) == 1


def test_a_revocation_from_a_peer_takes_effect_even_if_it_cannot_be_saved(keyring, tmp_path):
    revoked = keyring.roster.merged([revoke("a", "b").raw])
    (tmp_path / "roster.json").unlink()
    (tmp_path / "roster.json").mkdir()
    with pytest.raises(MeshError, match="Cannot write"):
        keyring.commit(revoked)
    assert key("b") in keyring.roster.members

    keyring.learn(revoked)
    assert key("b") not in keyring.roster.members
    assert keyring.unsaved

    (tmp_path / "roster.json").rmdir()
    keyring.retry_saving()
    assert not keyring.unsaved
    assert Keyring(tmp_path).roster.exit(key("b")).reason == "revoked"


def test_a_late_approval_of_an_earlier_request_still_replaces_the_key(keyring, tmp_path):
    earlier, _ = keyring.new_next_key(), keyring.new_next_key()
    line = (Handover.sign(keyring.signing_key, MESH, earlier.public),)
    approval = Statement.sign(secret("a"), MESH, Kind.ADMIT, earlier.public, "me", line)

    restarted = Keyring(tmp_path)
    restarted.learn(restarted.roster.merged([approval.raw]))
    assert restarted.retired

    replaced = Keyring(tmp_path)
    assert (replaced.key, replaced.id) == (earlier.public, keyring.id)
    assert keyring.identity.seed.hex() not in (tmp_path / "identity.json").read_text()
    assert replaced.roster.merged([revoke("root", "a").raw]).is_final(keyring.key)


@pytest.mark.parametrize(("then", "first_key"), [([leave("b")], "b"), ([], "b2")])
def test_an_orphan_gets_its_id_back_only_if_its_old_key_is_gone(tmp_path, then, first_key):
    keyring = Keyring(tmp_path)
    mine = Statement.sign(secret("root"), MESH, Kind.APPOINT, keyring.key, "me")
    voided = (appoint("a"), admit("a", "b2", "b", replacing=["b"]), revoke("root", "a"))
    keyring.commit(roster_of(mine, admit("root", "b"), *voided, *then))
    assert Admission(tmp_path, keyring).add(key("b2"), "back").id == key(first_key).text
