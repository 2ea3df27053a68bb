"""One trial, and its comparison with the leader's steps around it."""

from math import hypot, log, sqrt
from typing import NamedTuple

from .estimates import Estimate
from .learner import Block, Candidate, Outcome
from .set_ups import SetUps
from .yardstick import OUTLIER, Yardstick, rate_of, typical

LEAST_NOISE, FAILURE_NOISE = 0.02, 0.2
LARGEST_GAP = 5.0


class Verdict(NamedTuple):
    """What a trial showed."""

    gap: float  # the log of the arm's cost over the leader's, on a mesh that stays
    noise: float  # of the gap
    expected: float  # seconds that the leader would have taken
    lost: float  # seconds beyond those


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
        return rate, hypot(LEAST_NOISE, step_noise * spread)

    def verdict(
        self, leader: Candidate, yardstick: Yardstick, set_ups: SetUps, reach: float
    ) -> Verdict:
        """Each side's cost is its iterating, and the rebuilds that its set-up's age will need."""
        arm, outcomes = self.arm.candidate, self.outcomes
        rate, noise = self.reference(yardstick.noise, reach)
        solving, ageing = rate * yardstick.work, set_ups.ageing(leader, leader)
        expected = rate * sum(outcome.work for outcome in outcomes)
        spent, built = sum(o.seconds for o in outcomes), sum(o.setup for o in outcomes)
        if arm.setup and arm.setup == leader.setup:
            expected += built
        else:
            expected += len(outcomes) * (ageing + set_ups.remeshing() * set_ups.build(leader))
        cost = typical(self.rates()) * yardstick.work + set_ups.ageing(arm, leader, built > 0)
        gap = min(max(log(cost / (solving + ageing)), -LARGEST_GAP), LARGEST_GAP)
        if outcomes[-1].failed:
            gap, noise = max(gap, log(2)), noise + FAILURE_NOISE
        return Verdict(gap, noise, expected, max(spent - expected, 0))
