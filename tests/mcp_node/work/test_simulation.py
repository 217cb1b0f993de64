from collections import Counter

import pytest

from mcp_node.work import limits
from mcp_node.work.arbiter import Answer, Arbiter, Refused
from mcp_node.work.board import SHARED_SLOT
from mcp_node.work.events import Closed, Conflict, Event, Hold, Party, Record, Task, new_id
from mcp_node.work.keeper import Keeper
from mesh.names import MAX_NAME_LENGTH
from tests.mcp_node.work import scenario
from tests.mcp_node.work.simulation import TEAM, simulated

SEEDS = range(8)


def outcome(world, asking):
    """What came of a request, and how long it took."""
    began = world.now
    world.run_until(asking.done, step_s=0.001)
    return asking.result(), world.now - began


def create_task(work):
    task = Task(id=new_id("t"), title="A task", creator=work.party(), created_at=work.clock())
    work.write(task)
    return task.id


def open_tasks(device):
    return {entry.body.id for entry in device.work.board.open(Task, TEAM)}


def test_the_promises_hold_under_partitions_crashes_and_skew():
    tally = sum(map(scenario.run, SEEDS), Counter())
    assert min(tally[kind] for kind in ("firm", "provisional", "refused", "lost")) > 0


def only_holders_object(self, ask, held, now):
    return Answer(holders=tuple(ask.blockers(held)), clock=now)


@pytest.mark.parametrize(
    ("owner", "name", "broken", "complaint"),
    [
        (Arbiter, "answer", only_holders_object, "both are firm"),
        (Keeper, "_concede", lambda *arguments: None, "an overlap remains"),
    ],
)
def test_the_checks_notice_a_broken_protocol(monkeypatch, owner, name, broken, complaint):
    monkeypatch.setattr(owner, name, broken)
    with pytest.raises(AssertionError, match=complaint):
        list(map(scenario.run, SEEDS))


def test_a_lease_takes_one_round_trip_and_waits_for_no_sleeper_twice():
    with simulated(1, 5) as world:
        me, sleeper = world.devices[0].work, world.devices[4]
        world.network.delay_s = (0.05, 0.05)
        outcome(world, me.ask("db:first", ttl_s=60))
        lease, took = outcome(world, me.ask("db:a", ttl_s=60))
        assert (lease.strength, took) == ("firm", pytest.approx(0.1, abs=0.005))

        world.partition([sleeper])
        lease, took = outcome(world, me.ask("db:b", ttl_s=60))
        assert lease.unreachable == (sleeper.id,)
        assert took == pytest.approx(limits.ANSWER_TIMEOUT_S, abs=0.1)
        assert outcome(world, me.ask("db:c", ttl_s=60))[1] < 0.3
        world.run(10)
        assert outcome(world, me.ask("db:d", ttl_s=60))[1] == pytest.approx(0.1, abs=0.005)


def test_a_race_has_one_winner_even_while_it_waits_for_a_sleeper():
    with simulated(2, 5) as world:
        *awake, sleeper = world.devices
        world.partition([sleeper])
        race = [device.work.ask("db:orders", ttl_s=60) for device in awake]
        world.run(15)
        [winner] = [asking.result() for asking in race if isinstance(asking.result(), Hold)]
        assert [asking.result() for asking in race].count(Refused((winner,))) == 3


def test_a_device_that_has_only_been_asked_asks_back():
    with simulated(3, 2, in_team=1) as world:
        known, stranger = world.devices
        stranger.work.write = stranger.work.journal.write = lambda *unheard: None
        assert outcome(world, stranger.work.ask("db:orders", ttl_s=60))[0].strength == "firm"
        assert known.work.teammates() == {known.id}
        world.partition([stranger])
        assert outcome(world, known.work.ask("db:orders", ttl_s=60))[0].unreachable == (
            stranger.id,
        )


def test_firm_beats_provisional_and_then_priority_decides():
    with simulated(4, 3) as world:
        a, b, c = (device.work for device in world.devices)
        asking = a.ask("db:orders", ttl_s=600)
        granted = a.broker.grant
        a.broker.grant = lambda *grant: (world.partition(world.devices[:1]), granted(*grant))[1]
        firm, _ = outcome(world, asking)
        a.broker.grant = granted
        world.block(lambda one, other: True)
        asks = [
            b.ask("db:orders", ttl_s=600, priority=9),
            b.ask("db:users", ttl_s=600, priority=1),
            c.ask("db:users", ttl_s=600, priority=2),
        ]
        world.run(10)
        assert [asking.result().strength for asking in asks] == ["provisional"] * 3
        world.heal()
        world.run(10)
        held = [[hold.id for hold in work.held()] for work in (a, b, c)]
        assert held == [[firm.id], [], [asks[2].result().id]]
        assert len(a.board.open(Conflict, TEAM)) == 2


@pytest.mark.parametrize("skew_s", [-72_000, -300, 0, 300, 72_000])
def test_a_lease_ends_at_its_holder_first_whatever_the_clocks(skew_s):
    with simulated(5, 2) as world:
        holder, other = world.devices
        holder.skew_s = skew_s
        outcome(world, holder.work.ask("db:orders", ttl_s=100))
        world.run(1)
        world.partition([holder])
        world.run(98)
        assert holder.work.held() == other.work.known() != []
        world.run_until(lambda: not other.work.known(), within_s=2, step_s=0.0005)
        assert holder.work.held() == []


def test_old_news_of_a_lease_does_not_start_its_time_again():
    with simulated(6, 3) as world:
        holder, _, late = world.devices
        outcome(world, holder.work.ask("db:warm-up", ttl_s=1))
        late.crash()
        outcome(world, holder.work.ask("db:orders", ttl_s=100))
        world.run(1)
        holder.crash()
        world.run(200)
        late.boot()
        world.run_until(lambda: any("db:orders" in str(event) for event in late.past.heard))
        assert late.work.known() == []


def test_a_lease_lasts_its_time_from_its_agents_last_activity():
    with simulated(7, 2) as world:
        work = world.devices[0].work
        outcome(world, work.ask("db:orders", ttl_s=100))
        for pause_s in (10, 99, 60, 99):
            world.run(pause_s)
            work.be_active()
        world.run(99)
        assert work.held() == world.devices[1].work.known() != []
        world.run(2)
        assert work.held() == world.devices[1].work.known() == []


def test_the_board_is_whole_after_months_and_its_records_stay_bounded(monkeypatch):
    monkeypatch.setattr(limits, "CARRIED_EVENTS", 20)
    with simulated(8, 4) as world:
        maker, worker, away, gone = world.devices
        lasting, finished = create_task(gone.work), create_task(gone.work)
        missed = create_task(maker.work)
        world.run(1)
        assert open_tasks(away) == {lasting, finished, missed}
        gone.crash()
        away.crash()

        for task in (finished, missed):
            worker.work.write(Closed(id=task, how="completed"))
        for _ in range(100):
            task = create_task(maker.work)
            world.run(0.1)
            worker.work.write(Closed(id=task, how="completed"))
        for device in world.devices:
            device.skew_s = 100 * 86_400
        world.run(7200)
        for device in (maker, worker):
            device.work.journal.prune()
        assert len(list(maker.work.facade.published(SHARED_SLOT))) < 40

        away.boot()
        newcomer = world.admit(maker, "new")
        world.run(60)
        for device in (maker, worker, away, newcomer):
            assert open_tasks(device) == {lasting}


def test_a_member_cannot_speak_for_another_or_spoil_the_board():
    with simulated(9, 2) as world:
        honest, liar = (device.work for device in world.devices)
        forged = Hold(id=new_id("l"), holder=honest.party(), resources=("task:x",), asked_at=0)
        slow = forged.model_copy(
            update={"holder": liar.party(), "resources": ("path:" + "*a" * 99,)}
        )
        for n, (by, body) in enumerate([(honest, forged), (liar, forged), (liar, slow)]):
            event = Event.model_construct(id=new_id("e"), team=TEAM, by=by.party(), at=0, body=body)
            record = Record.model_construct(events=(event,))
            liar.facade.publish(f"{SHARED_SLOT}{n}", record.model_dump_json().encode())
        liar.facade.publish(f"{SHARED_SLOT}junk", b'{"version": 2}')
        task = create_task(liar)
        world.run(1)
        assert (honest.known(), open_tasks(world.devices[0])) == ([], {task})


def test_the_log_says_on_whose_word_an_event_stands():
    with simulated(10, 2) as world:
        honest, liar = (device.work for device in world.devices)
        task = create_task(honest)
        world.run(1)
        [created] = honest.board.history(TEAM, 10)
        copy = created.event.model_copy(update={"restated": True})
        closing = Closed(id=task, how="cancelled")
        forged = copy.model_copy(update={"id": new_id("e"), "body": closing})
        record = Record(events=(copy, forged))
        liar.facade.publish(f"{SHARED_SLOT}1", record.model_dump_json().encode())
        world.run(1)
        signers = {heard.event.body.kind: heard.signer for heard in honest.board.history(TEAM, 10)}
        assert signers == {"task": honest.facade.id, "closed": liar.facade.id}


def test_a_name_that_grows_when_it_is_normalised_cannot_spoil_the_board():
    with simulated(11, 2) as world:
        honest, liar = (device.work for device in world.devices)
        by = Party(liar.facade.id, "\u0958" * MAX_NAME_LENGTH)
        body = Closed(id=new_id("t"), how="completed")
        event = Event.model_construct(id=new_id("e"), team=TEAM, by=by, at=0, body=body)
        record = Record.model_construct(events=(event,))
        liar.facade.publish(f"{SHARED_SLOT}1", record.model_dump_json().encode())
        world.run(1)
        assert honest.board.finished_tasks(TEAM, 10) == []
