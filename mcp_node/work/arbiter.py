"""Who gets a lease or a claim: a pure state machine, after Ricart and Agrawala (1981).

A device asks every device of the team, itself included. Each answers only for its own agents:

| It has a colliding... | It answers | The asker |
|---|---|---|
| hold | with that hold | is refused |
| request of better rank | with that rival | stands back, then asks again |
| request of worse rank | yes, and that request stands back | goes on |

Of two colliding requests whose devices hear each other, one therefore stands back or is refused.
The best request stands back for nobody, so one always wins. Unlike in the paper, an answer is never
deferred: a device that waits for a sleeping laptop must not look asleep itself.
"""

from collections.abc import Iterable, Iterator, Set
from contextlib import contextmanager
from dataclasses import dataclass, field

from pydantic import Field

from mcp_node.validation import Seconds, TeamName
from mcp_node.work.events import BoardModel, Hold, Id
from mesh.device import DeviceId


class Ask(BoardModel):
    team: TeamName
    wanted: Hold
    replaces: frozenset[Id] = Field(frozenset(), max_length=1000)
    """Holds that the asker will end if it wins, as in a takeover."""
    clock: Seconds

    def blockers(self, holds: Iterable[Hold]) -> list[Hold]:
        return [h for h in holds if h.id not in self.replaces and h.collides(self.wanted)]


class Answer(BoardModel):
    holders: tuple[Hold, ...] = ()
    rival: Hold | None = None
    finished: bool = False
    """The task that was asked for is over."""
    clock: Seconds


@dataclass(frozen=True)
class Granted:
    unreachable: tuple[DeviceId, ...]


@dataclass(frozen=True)
class Refused:
    holders: tuple[Hold, ...]
    """Empty if the task is over."""


@dataclass(frozen=True)
class StandBack:
    rival: Hold


Verdict = Granted | Refused | StandBack


@dataclass(eq=False)
class Round:
    """One asking of everybody."""

    ask: Ask
    voters: Set[DeviceId]
    answers: dict[DeviceId, Answer] = field(default_factory=dict)
    rival: Hold | None = None

    def hear(self, device: DeviceId, answer: Answer) -> None:
        self.answers[device] = answer
        self.rival = self.rival or answer.rival

    def verdict(self, known: Iterable[Hold]) -> Verdict:
        """What follows if no more answers come. It must be acted on before the round closes.

        A device that answered has said all there is to say about its holds. For one that did
        not, what we last heard, `known`, stands in.
        """
        if any(answer.finished for answer in self.answers.values()):
            return Refused(())
        if self.rival:
            return StandBack(self.rival)
        holders = [hold for answer in self.answers.values() for hold in answer.holders]
        holders += self.ask.blockers(h for h in known if h.holder.device not in self.answers)
        if holders:
            return Refused(tuple(sorted(holders, key=lambda hold: hold.rank)))
        return Granted(tuple(sorted(self.voters - self.answers.keys())))


class Arbiter:
    """One device's requests in flight."""

    def __init__(self) -> None:
        self._rounds: list[Round] = []

    @contextmanager
    def round(self, ask: Ask, voters: Set[DeviceId]) -> Iterator[Round]:
        opened = Round(ask, voters)
        self._rounds.append(opened)
        try:
            yield opened
        finally:
            self._rounds.remove(opened)

    def answer(self, ask: Ask, held: Iterable[Hold], now: float) -> Answer:
        """Answer for this device, whose agents in the team hold `held`."""
        if holders := ask.blockers(held):
            return Answer(holders=tuple(holders), clock=now)
        rivals = [
            mine
            for mine in self._rounds
            if mine.ask.team == ask.team and mine.ask.blockers([ask.wanted]) and not mine.rival
        ]
        for mine in rivals:
            if mine.ask.wanted.rank < ask.wanted.rank:
                return Answer(rival=mine.ask.wanted, clock=now)
        for mine in rivals:
            mine.rival = ask.wanted
        return Answer(clock=now)
