"""The leader's recent steps, against which a trial is measured, and what set-ups cost to keep."""

from collections import deque
from collections.abc import Iterable
from math import log, sqrt

from .learner import Candidate, Outcome

TINY = 1e-9  # seconds
OUTLIER = 1.3  # times the median: clocks err upwards only
SPIKE = 2.5  # times the mean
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


class Yardstick:
    """Tracks the leader's rate and its noise, and each kept set-up's cost and upkeep."""

    def __init__(self, life: int) -> None:
        self.life = life
        self.rates: deque[float] = deque(maxlen=16)
        self.mean = 0.0  # fading, and with the spikes that an arm itself may cause
        self.work = 1.0  # in a step
        self.noise = 0.08  # of one step's log rate
        self.first_setup: float | None = None  # seconds
        self.setups: dict[str, float] = {}  # seconds for one build
        # Fading sums: by set-up, its steps and the seconds of rebuilds for age; and over all kept
        # set-ups, the steps and the new meshes, each of which forces a build.
        self.rebuilds: dict[str, tuple[float, float]] = {}
        self.steps = self.meshes = 0.0

    def add(self, rate: float, work: float) -> None:
        """Take in a step of the leader."""
        if self.rates:
            self.noise += 0.05 * (min(0.9 * abs(log(rate / self.rates[-1])), 0.4) - self.noise)
            self.work += 0.2 * (work - self.work)
            self.mean += (min(rate, SPIKE * self.mean) - self.mean) / min(len(self.rates) + 1, 8)
        else:
            self.work, self.mean = work, rate
        self.rates.append(rate)

    def step_cost(self) -> float:
        """The leader's seconds for a step, without rebuilds."""
        return self.mean * self.work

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
            fade = self.life / (self.life + outcome.steps)
            steps, seconds = self.rebuilds.get(candidate.setup, (0.0, 0.0))
            aged = 0.0 if outcome.first_setup else outcome.setup
            self.rebuilds[candidate.setup] = fade * steps + outcome.steps, fade * seconds + aged
            self.steps = fade * self.steps + outcome.steps
            self.meshes = fade * self.meshes + outcome.first_setup

    def setup_seconds(self, candidate: Candidate, step_cost: float) -> float:
        """What one build of this arm's set-up takes, or is guessed to."""
        if candidate.setup in self.setups:
            return self.setups[candidate.setup]
        return candidate.setup_cost * (self.first_setup or SETUP_STEPS * step_cost)

    def remeshing(self, arm: Candidate, step_cost: float) -> float:
        """Seconds a step that changes of the mesh cost this arm in set-ups."""
        return self.setup_seconds(arm, step_cost) * self.meshes / (self.steps + 0.5)

    def ageing(self, arm: Candidate, guess: float) -> float:
        """Seconds a step of rebuilds for age: what was seen, weighed against a guess."""
        steps, seconds = self.rebuilds.get(arm.setup, (0.0, 0.0))
        return (seconds + PRIOR_STEPS * guess) / (steps + PRIOR_STEPS)

    def upkeep(
        self, arm: Candidate, leader: Candidate, step_cost: float, fresh: bool = False
    ) -> float:
        """Seconds a step that `arm`'s kept set-up would cost in the long run.

        `fresh` adds what a set-up will lose as it ages, for an arm that was timed on a new one.
        """
        if not arm.setup:
            return 0.0
        mine, other = self.setup_seconds(arm, step_cost), arm.setup != leader.setup
        guess = mine / self.life
        if other and leader.setup and not arm.traits.keys().isdisjoint(leader.traits):
            # Relatives age alike. A set-up is rebuilt when the time lost to its age equals its
            # cost, so its life grows as the root of that cost, and so does its upkeep.
            theirs = self.setup_seconds(leader, step_cost) + TINY
            guess = self.ageing(leader, theirs / self.life) * sqrt(mine / theirs)
        ageing = self.ageing(arm, guess)
        return self.remeshing(arm, step_cost) + ageing + (fresh and other) * min(guess, ageing)
