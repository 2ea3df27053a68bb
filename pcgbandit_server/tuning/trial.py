"""One trial: its prospects, and its comparison with the leader's steps around it."""

from math import exp, hypot, log, log1p, sqrt
from typing import NamedTuple

from .estimates import Estimate
from .learner import Block, Outcome
from .yardstick import OUTLIER, rate_of, typical

LEAST_NOISE = 0.02
TREND_NOISE = 0.3  # the share of the leader's change across a trial that counts as doubt


class Offer(NamedTuple):
    """A trial that could be played next."""

    arm: Estimate
    worth: float  # its expected gain over its price
    price: float  # seconds
    probability: float = 1.0


class Trial:
    """A block in play, and the leader's rates before and after it."""

    def __init__(self, block: Block, arm: Estimate) -> None:
        self.block, self.arm = block, arm
        self.outcomes: list[Outcome] = []
        self.before: list[float] = []
        self.after: list[float] = []

    def rates(self) -> list[float]:
        """Those of the steps that show the arm's worth, which are the last ones."""
        failed = self.outcomes[-1].failed
        telling = [outcome for outcome in self.outcomes if not (outcome.warming or failed)]
        return [rate_of(outcome, self.arm.candidate) for outcome in telling or self.outcomes[-1:]]

    def reference(self, step_noise: float, reach: float) -> tuple[float, float]:
        """The leader's rate during those steps, and the noise of a log ratio to it.

        Steps beyond `reach` weigh less, since early in a run the rate can double within a trial.
        """
        count = len(self.rates())
        to_end = (count + 1) / 2
        to_start = len(self.outcomes) + 1 - to_end
        distances = [to_start + k for k in reversed(range(len(self.before)))]
        distances += [to_end + k for k in range(len(self.after))]
        weights = [1 / (distance**2 + reach**2) for distance in distances]
        before = typical(self.before[-int(3 + 2 * reach) :])
        after = typical(self.after) if self.after else before
        rates = [min(rate, OUTLIER * before) for rate in self.before]
        rates += [min(rate, OUTLIER * min(after, OUTLIER * before)) for rate in self.after]
        total = sum(weights)
        rate = sum(w * r for w, r in zip(weights, rates, strict=True)) / total
        spread = sqrt(1 / count + sum(w * w for w in weights) / total**2)
        trend = TREND_NOISE * log(after / before) / (1 + reach / 4)
        return rate, hypot(LEAST_NOISE, step_noise * spread, trend)


def expected_excess(mean: float, doubt: float) -> float:
    """The mean of `max(x, 0)` for a logistic `x`, whose tails allow for bad guesses."""
    scale = 0.55 * doubt
    if abs(mean) >= 30 * scale:
        return max(mean, 0.0)
    return scale * log1p(exp(mean / scale))
