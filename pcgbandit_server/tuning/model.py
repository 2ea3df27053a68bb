"""A Kalman filter on the arms' log costs. Similar arms share evidence through its covariance."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import exp, sqrt

FLUCTUATION = -1  # the index of the part that all arms share, and that soon passes


class Model:
    """A step of arm `a` has the log cost `x[a] + x[FLUCTUATION] + noise`, with `x` Gaussian.

    Each trait is an independent effect, and an arm's `traits` say how much of it the arm has.
    """

    def __init__(self, traits: Sequence[Mapping[str, float]]) -> None:
        self.traits = traits
        self.holders: dict[str, list[tuple[int, float]]] = defaultdict(list)
        for arm, its in enumerate(traits):
            for trait, spread in its.items():
                self.holders[trait].append((arm, spread))
        self.mean = [0.0] * (len(traits) + 1)
        self.prior = [self.mean[:] for _ in self.mean]
        for arms in self.holders.values():
            _add_effect(self.prior, arms)
        self.covariance = [row[:] for row in self.prior]

    def forget(self, share: float) -> None:
        """Move the covariance towards the prior's."""
        kept = 1 - share
        self.covariance = [
            [kept * now + share * first for now, first in zip(*rows, strict=True)]
            for rows in zip(self.covariance, self.prior, strict=True)
        ]

    def fluctuate(self, lifetimes: float, spread: float) -> None:
        """Let the fluctuation, an Ornstein-Uhlenbeck process, run on."""
        kept = exp(-lifetimes)
        self.mean[FLUCTUATION] *= kept
        for row in self.covariance:
            row[FLUCTUATION] *= kept
        self.covariance[FLUCTUATION] = [kept * value for value in self.covariance[FLUCTUATION]]
        self.covariance[FLUCTUATION][FLUCTUATION] += (1 - kept * kept) * spread * spread

    def predict(self, arm: int, other: int, sign: int) -> tuple[float, float]:
        """The mean and standard deviation of `x[arm] + sign * x[other]`."""
        row = self.covariance[arm]
        variance = row[arm] + 2 * sign * row[other] + self.covariance[other][other]
        return self.mean[arm] + sign * self.mean[other], sqrt(max(variance, 0))

    def blame(self, arm: int, variance: float, evenly: bool) -> None:
        """Allow for a jump in any of an arm's traits: by their spreads, or in all alike."""
        traits = {trait: spread for trait, spread in self.traits[arm].items() if spread}
        weights = [1 if evenly else abs(spread) for spread in traits.values()]
        for (trait, spread), weight in zip(traits.items(), weights, strict=True):
            jump = sqrt(variance * weight / sum(weights))
            alike = [(other, jump) for other, its in self.holders[trait] if its == spread]
            _add_effect(self.covariance, alike)

    def observe(self, arm: int, other: int, sign: int, value: float, noise: float) -> None:
        """Take in a measurement of `x[arm] + sign * x[other]`."""
        mean, deviation = self.predict(arm, other, sign)
        scale = 1 / sqrt(deviation * deviation + noise * noise)
        gains = [scale * (row[arm] + sign * row[other]) for row in self.covariance]
        error = scale * (value - mean)
        self.mean = [each + gain * error for each, gain in zip(self.mean, gains, strict=True)]
        self.covariance = [
            [each - own * gain for each, gain in zip(row, gains, strict=True)]
            for row, own in zip(self.covariance, gains, strict=True)
        ]


def _add_effect(covariance: list[list[float]], arms: list[tuple[int, float]]) -> None:
    for arm, spread in arms:
        row = covariance[arm]
        for other, its_spread in arms:
            row[other] += spread * its_spread
