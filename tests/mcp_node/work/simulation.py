"""The real board, broker and keeper, on the mesh simulator's devices and virtual time."""

import asyncio
import contextvars
from contextlib import contextmanager
from random import Random
from types import SimpleNamespace
from unittest import mock

from mcp_node.work.arbiter import Refused
from mcp_node.work.board import Board
from mcp_node.work.broker import Broker
from mcp_node.work.events import Hold, Party, new_id
from mcp_node.work.journal import Journal
from mcp_node.work.keeper import Keeper
from mcp_node.work.peers import Peers
from mesh.device import Device
from tests.simulator.world import World

TEAM = "shop"


class VirtualLoop(asyncio.AbstractEventLoop):
    """Just enough of a loop to run tasks on one boot's timers."""

    def __init__(self, clock, faults):
        self._clock, self._faults = clock, faults

    def time(self):
        return self._clock.uptime()

    def call_later(self, delay, callback, *args, context=None):
        def run():
            with self.running():
                (context or contextvars.copy_context()).run(callback, *args)

        return self._clock.call_later(max(delay, 0), run)

    def call_at(self, when, callback, *args, context=None):
        return self.call_later(when - self.time(), callback, *args, context=context)

    def call_soon(self, callback, *args, context=None):
        return self.call_later(0, callback, *args, context=context)

    def create_future(self):
        return asyncio.Future(loop=self)

    def create_task(self, coroutine, **options):
        task = asyncio.Task(coroutine, loop=self)
        self._faults.append(task)
        return task

    def get_debug(self):
        return False

    def call_exception_handler(self, context):
        """Tasks are left pending by a crash. Those that failed are found by `simulated`."""

    @contextmanager
    def running(self):
        asyncio._set_running_loop(self)
        try:
            yield
        finally:
            asyncio._set_running_loop(None)


class Facade(Device):
    """The real facade, over a simulated device's engine."""

    def __init__(self, simulated, loop):
        self._engine, self._local = simulated.engine, simulated.engine.local
        self._answers, self._loop = set(), loop
        self.id, self.key = simulated.id, simulated.key.public.text
        self.store = simulated.store
        self.store.synced = self._synced

    @property
    def membership(self):
        return SimpleNamespace(roster=self._local.roster, me=self._local.roster.member(self.id))

    def on_call(self, topic, handler):
        super().on_call(topic, handler)
        begin = self._engine.calls.handlers[topic]
        self._engine.calls.handlers[topic] = lambda *call: self._loop.call_soon(begin, *call)

    async def _synced(self):
        done = asyncio.Event()
        self.store.when_synced(done.set)
        await done.wait()


class Laptop:
    """One boot of a device's board. `device.past` outlasts it."""

    def __init__(self, device, tasks):
        self.loop = loop = VirtualLoop(device.clock, tasks)
        self.facade = facade = Facade(device, loop)
        self.clock = clock = device.clock.time
        self.past = vars(device).setdefault("past", SimpleNamespace(heard=[], active_at=0))
        self.board = board = Board(device.store, lambda team: True)
        self.journal = journal = Journal(facade, board, clock)
        shared = {"clock": clock, "spawn": loop.create_task}
        self.broker = Broker(
            facade, board, journal, Peers(facade, clock), devices_in=self.teammates, **shared
        )
        self.keeper = Keeper(
            board, journal, self.broker, active_at=lambda agent: self.past.active_at, **shared
        )
        board.heard.connect(self.past.heard.append)
        loop.create_task(self.keeper.run())
        device.work = self

    def join_team(self):
        self.facade.publish("in-team", b"yes")

    def teammates(self, team=TEAM):
        return {record.author for record in self.facade.published("in-team") if record.value}

    def party(self, name="agent"):
        return Party(self.facade.id, name)

    def write(self, *bodies):
        self.journal.write(TEAM, self.party(), *bodies)

    def ask(self, *resources, name="agent", **terms):
        """Returns a task, whose result is the granted `Hold` or a `Refused`."""
        wanted = Hold(
            id=new_id("l"),
            holder=self.party(name),
            resources=resources,
            asked_at=self.clock(),
            **terms,
        )

        def act(verdict):
            refused = isinstance(verdict, Refused)
            return verdict if refused else self.broker.grant(TEAM, wanted, verdict)

        return self.loop.create_task(self.broker.ask(TEAM, wanted, act))

    def be_active(self):
        self.past.active_at = self.clock()
        self.keeper.noticed(self.party().id_in(TEAM))

    def known(self):
        return [entry.body for entry in self.broker.live(TEAM)]

    def held(self):
        return [hold for hold in self.known() if hold.holder.device == self.facade.id]


@contextmanager
def simulated(seed, size, in_team=None):
    """A linked mesh, whose first `in_team` devices know each other as teammates."""
    tasks, ids = [], Random(seed)
    with (
        mock.patch("secrets.token_hex", lambda size: ids.randbytes(size).hex()),
        World(seed, size, on_boot=lambda device: Laptop(device, tasks)) as world,
    ):
        team = world.devices[:in_team]
        for device in team:
            device.work.join_team()
        world.run_until(lambda: all(len(d.work.teammates()) == len(team) for d in world.devices))
        world.run(2)
        yield world
        for task in tasks:
            if task.done():
                task.result()
            else:
                task.get_coro().close()
