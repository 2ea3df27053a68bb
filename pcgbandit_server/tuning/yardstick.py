"""The leader's recent steps, against which a trial is measured, and what set-ups cost to keep."""

from collections import defaultdict, deque
from collections.abc import Iterable
from math import log, sqrt

from .learner import Candidate, Outcome

TINY = 1e-9  # seconds
OUTLIER = 1.3  # times the median: clocks err upwards only
PRIOR_STEPS = 6  # the weight of a guessed upkeep
SETUP_STEPS = 4.0  # the first arm's set-up, where it was not seen


def typical(rates: Iterable[float]) -> float:
    """The mean, with outliers cut down."""
    ordered = sorted(rates)
    ceiling = OUTLIER * ordered[(len(ordered) - 1) // 2]
    return sum([rate if rate < ceiling else ceiling for rate in ordered]) / len(ordered)


def rate_of(outcome: Outcome, candidate: Candidate) -> float:
    """Seconds for a unit of work. A set-up that is not kept is part of every solve."""
    rebuilt = 0.0 if candidate.setup or outcome.first_setup else outcome.setup
    return (outcome.solve + rebuilt + TINY) / outcome.work


class Rebuilds:
    """Fading sums for one set-up."""

    def __init__(self) -> None:
        self.steps = self.seconds = 0.0
        self.forced = 0.0  # those of the seconds that a new mesh caused, and not age


class Yardstick:
    """Tracks the leader's rate and its noise, and each kept set-up's cost and upkeep."""

    def __init__(self, life: int) -> None:
        self.life = life
        self.rates: deque[float] = deque(maxlen=8)
        self.work = 1.0  # in a step
        self.noise = 0.08  # of one step's log rate
        self.first_setup: float | None = None  # seconds
        self.setups: dict[str, float] = {}  # seconds for one build
        self.rebuilds: defaultdict[str, Rebuilds] = defaultdict(Rebuilds)

    def add(self, rate: float, work: float) -> None:
        """Take in a step of the leader."""
        if self.rates:
            self.noise += 0.05 * (min(0.9 * abs(log(rate / self.rates[-1])), 0.4) - self.noise)
            self.work += 0.2 * (work - self.work)
        else:
            self.work = work
        self.rates.append(rate)

    def step_cost(self) -> float:
        """The leader's seconds for a step, without rebuilds."""
        return typical(self.rates) * self.work

    def add_setup(self, outcome: Outcome, candidate: Candidate, on_arrival: bool) -> None:
        """A build on an arm's arrival is the price of switching. Later ones are its upkeep."""
        if outcome.first_setup and self.first_setup is None:
            self.first_setup = outcome.setup
        if not candidate.setup:
            return
        if outcome.setup and outcome.work:
            known = self.setups.get(candidate.setup, outcome.setup)
            self.setups[candidate.setup] = (known + min(outcome.setup, 2 * known)) / 2
        if not on_arrival:
            sums, fade = self.rebuilds[candidate.setup], self.life / (self.life + outcome.steps)
            sums.steps = fade * sums.steps + outcome.steps
            sums.seconds = fade * sums.seconds + outcome.setup
            sums.forced = fade * sums.forced + outcome.setup * outcome.first_setup

    def setup_seconds(self, candidate: Candidate, step_cost: float) -> float:
        """What one build of this arm's set-up takes, or is guessed to."""
        if candidate.setup in self.setups:
            return self.setups[candidate.setup]
        return candidate.setup_cost * (self.first_setup or SETUP_STEPS * step_cost)

    def _seen(self, candidate: Candidate, guess: float) -> float:
        sums = self.rebuilds[candidate.setup]
        return (sums.seconds + PRIOR_STEPS * guess) / (sums.steps + PRIOR_STEPS)

    def upkeep(
        self, arm: Candidate, leader: Candidate, step_cost: float, fresh: bool = False
    ) -> float:
        """Seconds a step that `arm`'s set-up would cost in the long run.

        `fresh` adds what a set-up will lose as it ages, for an arm that was timed on a new one.
        """
        if not arm.setup:
            return 0.0
        mine, theirs = self.setup_seconds(arm, step_cost), self.setup_seconds(leader, step_cost)
        if arm.setup == leader.setup or not leader.setup:
            return self._seen(arm, mine / self.life)
        sums, ratio = self.rebuilds[leader.setup], mine / (theirs + TINY)
        forced = sums.forced / (sums.steps + TINY)
        ageing = mine / self.life
        if not arm.traits.keys().isdisjoint(leader.traits):
            # Relatives age alike. A set-up is rebuilt when the time lost to its age equals its
            # cost, so its life grows as the root of that cost, and so does its upkeep.
            ageing = max(self._seen(leader, theirs / self.life) - forced, 0) * sqrt(ratio)
        upkeep = self._seen(arm, forced * ratio + ageing)
        return upkeep + fresh * min(ageing, upkeep)
