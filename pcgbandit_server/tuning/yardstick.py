"""The leader's recent steps, against which a trial is measured."""

from collections import deque
from collections.abc import Iterable
from math import log

from .learner import Candidate, Outcome

TINY = 1e-9  # seconds
OUTLIER = 1.3  # times the median: clocks err upwards only
SPIKE = 2.5  # times the mean


def typical(rates: Iterable[float]) -> float:
    """The mean, with outliers cut down."""
    ordered = sorted(rates)
    ceiling = OUTLIER * ordered[(len(ordered) - 1) // 2]
    return sum([rate if rate < ceiling else ceiling for rate in ordered]) / len(ordered)


def rate_of(outcome: Outcome, candidate: Candidate) -> float:
    """Seconds for a unit of work. A set-up that is not kept is part of every solve."""
    return (outcome.solve + (0.0 if candidate.setup else outcome.setup) + TINY) / outcome.work


class Yardstick:
    """Tracks the leader's rate and its noise."""

    def __init__(self) -> None:
        self.rates: deque[float] = deque(maxlen=16)
        self.mean = 0.0  # fading, and with the spikes that an arm itself may cause
        self.work = 1.0  # in a step
        self.noise = 0.08  # of one step's log rate

    def add(self, rate: float, work: float) -> None:
        """Take in a step of the leader."""
        if self.rates:
            self.noise += 0.05 * (min(0.9 * abs(log(rate / self.rates[-1])), 0.4) - self.noise)
            self.work += 0.2 * (work - self.work)
            self.mean += (min(rate, SPIKE * self.mean) - self.mean) / min(len(self.rates) + 1, 6)
        else:
            self.work, self.mean = work, rate
        self.rates.append(rate)

    def step_cost(self) -> float:
        """The leader's seconds for a step, without rebuilds."""
        return self.mean * self.work
