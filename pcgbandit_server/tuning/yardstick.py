"""The leader's recent steps, against which a trial is measured."""

from collections import deque
from collections.abc import Iterable
from math import log, sqrt

from .learner import Candidate, Outcome

TINY = 1e-9  # seconds
OUTLIER = 1.3  # times the median: clocks err upwards only
PRIOR_STEPS = 6  # the weight of a guessed upkeep
SETUP_STEPS = 3.0  # the first arm's set-up, where it was not seen


def typical(rates: Iterable[float]) -> float:
    """The mean, with outliers cut down."""
    ordered = sorted(rates)
    ceiling = OUTLIER * ordered[(len(ordered) - 1) // 2]
    return sum(min(rate, ceiling) for rate in ordered) / len(ordered)


def rate_of(outcome: Outcome, candidate: Candidate) -> float:
    """Seconds for a unit of work. A set-up that is not kept is part of every solve."""
    rebuilt = 0.0 if candidate.setup or outcome.first_setup else outcome.setup
    return (outcome.solve + rebuilt + TINY) / outcome.work


class Yardstick:
    """Tracks the leader's rate and its noise, and what each kept set-up costs to keep."""

    def __init__(self, life: int) -> None:
        self.life = life
        self.rates: deque[float] = deque(maxlen=8)
        self.work = 1.0  # in a step
        self.noise = 0.08  # of one step's log rate
        self.first_setup: float | None = None  # seconds
        self.setups: dict[str, float] = {}  # seconds for one build
        self.rebuilds: dict[str, list[float]] = {}  # fading sums: seconds, solve seconds, steps

    def add(self, rate: float, outcome: Outcome) -> None:
        """Take in a step of the leader."""
        if self.rates:
            self.noise += 0.05 * (min(0.9 * abs(log(rate / self.rates[-1])), 0.4) - self.noise)
            self.work += 0.2 * (outcome.work - self.work)
        else:
            self.work = outcome.work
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
            self.setups[candidate.setup] = min(known, outcome.setup)
        if not (on_arrival or outcome.first_setup):
            sums = self.rebuilds.setdefault(candidate.setup, [0.0, 0.0, 0.0])
            fade = self.life / (self.life + outcome.steps)
            sums[0] = fade * sums[0] + outcome.setup
            sums[1] = fade * sums[1] + outcome.solve
            sums[2] = fade * sums[2] + outcome.steps

    def setup_seconds(self, candidate: Candidate, step_cost: float) -> float:
        """What one build of this arm's set-up takes, or is guessed to."""
        if candidate.setup in self.setups:
            return self.setups[candidate.setup]
        return candidate.setup_cost * (self.first_setup or SETUP_STEPS * step_cost)

    def upkeep(self, candidate: Candidate, guess: float) -> float:
        """Rebuilds as a share of the arm's solve time: what was seen, weighed against a guess."""
        if not candidate.setup:
            return 0.0
        seconds, solve, steps = self.rebuilds.get(candidate.setup, (0.0, 0.0, 0.0))
        return (steps * seconds / (solve + TINY) + PRIOR_STEPS * guess) / (steps + PRIOR_STEPS)

    def leader_upkeep(self, leader: Candidate) -> float:
        """Until rebuilds are seen, a set-up is spread over its assumed life."""
        step_cost = self.step_cost()
        return self.upkeep(leader, self.setup_seconds(leader, step_cost) / (self.life * step_cost))

    def handicap(self, arm: Candidate, leader: Candidate, fresh: bool) -> float:
        """The factor that turns a ratio of solve times into one of costs in the long run."""
        if arm.setup == leader.setup:
            return 1.0
        step_cost, leaders = self.step_cost(), self.leader_upkeep(leader)
        mine = self.setup_seconds(arm, step_cost) if arm.setup else 0.0
        if leader.setup:
            # A set-up is rebuilt when the time lost equals its cost. If it ages evenly, its
            # life grows as the root of that cost, and so does its upkeep.
            guess = leaders * sqrt(mine / (self.setup_seconds(leader, step_cost) + TINY))
        else:
            guess = mine / (self.life * step_cost)
        # A fresh set-up flatters the arm, by as much as its rebuilds will cost.
        return (1 + self.upkeep(arm, guess) + fresh * guess) / (1 + leaders)
