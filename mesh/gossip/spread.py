"""How records travel: pushed when new, and repaired by anti-entropy.

An author pushes a record to all its neighbours. They offer its id to those of theirs that the
sender has no link to, as with the lazy links of Plumtree (Leitao et al., 2007). So in a fully
linked mesh a record crosses each of its author's links once, and nothing else is said.

Anti-entropy compares the digests of buckets of ids and descends only where they differ. Either
side may begin it, and it keeps no state between frames.
"""

import heapq
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from mesh import limits
from mesh.gossip.frames import Have, Listing, Push, Summary, Want
from mesh.gossip.local import Local, batches
from mesh.gossip.neighbours import Neighbour, Neighbours
from mesh.gossip.records import ID_BYTES, Kind, Record, Verified
from mesh.gossip.replica import Replica
from mesh.gossip.routes import Routes
from mesh.gossip.table import HEX_DIGITS


@dataclass
class _Account:
    """What one neighbour is still to be told, and how it has behaved."""

    offers: dict[bytes, None] = field(default_factory=dict)
    owed: set[bytes] = field(default_factory=set)
    oldest_first: list[tuple[int, bytes]] = field(default_factory=list)
    comparison: bool = False
    ids_read: int = 0
    gave_at: float = 0  # when it last sent a record that it was asked for


@dataclass(slots=True)
class _Fetch:
    asked: Neighbour
    asked_at: float
    patience_s: float  # grows, because a large record on a slow link looks like a withheld one
    others: list[Neighbour]


class Spread:
    def __init__(
        self, local: Local, replica: Replica, neighbours: Neighbours, routes: Routes
    ) -> None:
        self._local = local
        self._replica = replica
        self._table = replica.table
        self._routes = routes
        self._accounts: dict[Neighbour, _Account] = {}
        self._fetches: dict[bytes, _Fetch] = {}
        self._offerer = local.alarm(self._offer)
        self._payer = local.alarm(self._pay)
        self._comparer = local.alarm(self._compare_due)
        self._chaser = local.alarm(self._chase)
        replica.stored.connect(self._pass_on)
        neighbours.added.connect(self._meet)
        neighbours.removed.connect(self._accounts.pop)
        routes.cut_off.connect(self.compare_soon)

    def _meet(self, neighbour: Neighbour) -> None:
        self._accounts[neighbour] = _Account()
        if self._local.id < neighbour.id:
            self.compare(neighbour)

    # Giving

    def _pass_on(self, signed: Verified, identifier: bytes, source: Neighbour | None) -> None:
        for neighbour, account in self._accounts.items():
            if source is None and not (account.owed or neighbour.congested):
                neighbour.send(Push(signed.record.wire), len(signed.record.wire))
            elif source is None:
                self._owe(account, identifier, signed.body.counter)
            elif neighbour is not source and self._may_lack(neighbour, signed, source):
                account.offers[identifier] = None
                self._offerer.within(limits.OFFER_S)

    def _offer(self) -> None:
        for neighbour, account in self._accounts.items():
            if account.offers:
                _tell(neighbour, Have, list(account.offers))
                account.offers = {}

    def _may_lack(self, neighbour: Neighbour, signed: Verified, source: Neighbour) -> bool:
        if neighbour.id == signed.author:
            # It is how a device hears of a clone: by a record of its links that it did not write.
            return signed.body.kind == Kind.LINKS
        return not self._routes.announces(source.id, neighbour.id)

    def on_want(self, neighbour: Neighbour, frame: Want) -> None:
        for identifier in frame.ids:
            if (counter := self._table.counter_of(identifier)) is not None:
                self._owe(self._accounts[neighbour], identifier, counter)

    def _owe(self, account: _Account, identifier: bytes, counter: int) -> None:
        if identifier not in account.owed:
            account.owed.add(identifier)
            heapq.heappush(account.oldest_first, (counter, identifier))
            self._payer.within(0)

    def _pay(self) -> None:
        for neighbour, account in self._accounts.items():
            allowance = limits.BATCH_BYTES
            while account.owed and allowance > 0 and not neighbour.congested:
                _, identifier = heapq.heappop(account.oldest_first)
                account.owed.remove(identifier)
                if wire := self._table.wire_of(identifier):
                    neighbour.send(Push(wire), len(wire))
                    allowance -= len(wire)
            if account.owed:
                self._payer.within(limits.CONGESTION_POLL_S if neighbour.congested else 0)

    # Taking

    def on_push(self, neighbour: Neighbour, frame: Push) -> None:
        record = Record.parse(frame.record)
        identifier = record.id
        try:
            if not self._table.has(identifier):
                self._replica.accept(self._local.verify(record), identifier, neighbour)
        finally:
            self._local.storage.after_commit(lambda: self._end_fetch(identifier))

    def _end_fetch(self, identifier: bytes) -> None:
        if fetch := self._fetches.pop(identifier, None):
            if fetch.asked.open:
                self._accounts[fetch.asked].gave_at = self._local.clock.uptime()
            for neighbour in fetch.others:
                if neighbour.open:
                    self._accounts[neighbour].offers.pop(identifier, None)

    def on_have(self, neighbour: Neighbour, frame: Have) -> None:
        self._fetch(neighbour, frame.ids)

    def _fetch(self, neighbour: Neighbour, offered: Iterable[bytes]) -> None:
        now, wanted = self._local.clock.uptime(), []
        for identifier in offered:
            self._accounts[neighbour].offers.pop(identifier, None)
            if fetch := self._fetches.get(identifier):
                if neighbour not in fetch.others:
                    fetch.others.append(neighbour)
            elif not self._table.has(identifier):
                wanted.append(identifier)
                if len(self._fetches) < limits.MAX_FETCHES:
                    self._fetches[identifier] = _Fetch(neighbour, now, limits.FETCH_S, [])
        if wanted:
            _tell(neighbour, Want, wanted)
            self._chaser.within(limits.FETCH_S)

    def _chase(self) -> None:
        """Asks someone else for what has not come, so that no neighbour can withhold a record."""
        now = self._local.clock.uptime()
        wanted: dict[Neighbour, list[bytes]] = {}
        for identifier, fetch in list(self._fetches.items()):
            if self._may_still_come(fetch, now):
                continue
            if others := [neighbour for neighbour in fetch.others if neighbour.open]:
                wanted.setdefault(others[0], []).append(identifier)
                self._fetches[identifier] = _Fetch(others[0], now, 2 * fetch.patience_s, others[1:])
            else:
                del self._fetches[identifier]
        for neighbour, ids in wanted.items():
            _tell(neighbour, Want, ids)
        if self._fetches:
            self._chaser.within(limits.FETCH_S / 3)

    def _may_still_come(self, fetch: _Fetch, now: float) -> bool:
        if not fetch.asked.open or now - fetch.asked_at >= limits.MAX_FETCH_S:
            return False
        return now - max(fetch.asked_at, self._accounts[fetch.asked].gave_at) < fetch.patience_s

    # Anti-entropy

    def compare(self, neighbour: Neighbour) -> None:
        self._summarise(neighbour, [HEX_DIGITS[kind] for kind in self._replica.checks])

    def compare_soon(self, neighbour: Neighbour) -> None:
        self._accounts[neighbour].comparison = True
        self._comparer.within(limits.RESYNC_S)

    def _compare_due(self) -> None:
        for neighbour, account in self._accounts.items():
            if account.comparison:
                account.comparison = False
                self.compare(neighbour)

    def renew_allowances(self) -> None:
        for account in self._accounts.values():
            account.ids_read = 0

    def _summarise(self, neighbour: Neighbour, prefixes: list[str]) -> None:
        for prefix in prefixes:
            neighbour.send(Summary(prefix, self._table.digest(prefix)))

    def on_summary(self, neighbour: Neighbour, frame: Summary) -> None:
        prefix = frame.prefix
        known_kind = int(prefix[0], 16) in self._replica.checks
        if not known_kind or frame.digest == self._table.digest(prefix):
            return
        ids = self._table.listing(prefix)
        if ids is None:
            self._summarise(neighbour, [prefix + digit for digit in HEX_DIGITS])
        else:
            neighbour.send(Listing(prefix, ids), ID_BYTES * len(ids))

    def on_listing(self, neighbour: Neighbour, frame: Listing) -> None:
        self._fetch(neighbour, frame.ids)
        account = self._accounts[neighbour]
        if account.ids_read < limits.MAX_OFFERS_PER_SYNC:
            ours, theirs = self._table.ids(frame.prefix), set(frame.ids)
            account.ids_read += len(ours)
            _tell(neighbour, Have, [identifier for identifier in ours if identifier not in theirs])


def _tell(neighbour: Neighbour, frame: type[Have] | type[Want], ids: Sequence[bytes]) -> None:
    for batch in batches(ids):
        neighbour.send(frame(batch), ID_BYTES * len(batch))
