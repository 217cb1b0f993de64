"""A member can end another's lease, but not without its holder knowing."""

from unittest import mock

import pytest

from mcp_node.work.board import SHARED_SLOT
from mcp_node.work.events import Closed, Event, Hold, Record, Task, new_id
from mcp_node.work.reactions import Reactions
from mesh.errors import MeshError
from tests.mcp_node.work.simulation import TEAM, simulated


def restate(liar, lease):
    liar.write(lease.model_copy(update={"holder": liar.party(), "revision": 9}))


def restate_as_task(liar, lease):
    liar.write(Task(id=lease.id, revision=9, title="Mine", creator=liar.party(), created_at=0))


def release(liar, lease):
    liar.write(Closed(id=lease.id, how="released"))


def release_as_holder(liar, lease):
    closing = Closed(id=lease.id, how="released")
    event = Event(id=new_id("e"), team=TEAM, by=lease.holder, at=0, body=closing, restated=True)
    liar.facade.publish(f"{SHARED_SLOT}1", Record(events=(event,)).model_dump_json().encode())


TRICKS = [restate, restate_as_task, release, release_as_holder]


def mail_of(work):
    desk = mock.Mock(board=work.board, journal=work.journal, broker=work.broker)
    desk.address = work.journal.address
    mail = mock.Mock()
    Reactions(desk, mail, mock.Mock())
    return mail


@pytest.mark.parametrize("trick", TRICKS)
def test_the_holder_is_told_once_and_the_lease_ends_everywhere(trick):
    with simulated(1, 3) as world:
        holder, liar, _ = (device.work for device in world.devices)
        mail = mail_of(holder)
        asking = holder.ask("db:orders", ttl_s=600)
        world.run(1)
        trick(liar, asking.result())
        world.run(1)
        [notice] = [call.args[1] for call in mail.notify.call_args_list]
        assert f"Your lease {asking.result().id} on db:orders was broken by" in notice
        assert [device.work.known() for device in world.devices] == [[], [], []]


@pytest.mark.parametrize("trick", TRICKS)
def test_an_id_that_was_used_while_it_was_asked_for_is_not_granted(trick):
    with simulated(2, 2) as world:
        asker, liar = (device.work for device in world.devices)
        terms = {"resources": ("db:orders",), "asked_at": asker.clock(), "ttl_s": 600}
        wanted = Hold(id=new_id("l"), holder=asker.party(), expires_at=asker.clock() + 600, **terms)
        trick(liar, wanted)
        world.run(1)
        with pytest.raises(MeshError, match="nothing was granted"):
            asker.broker.grant(TEAM, wanted, mock.Mock(unreachable=()))
