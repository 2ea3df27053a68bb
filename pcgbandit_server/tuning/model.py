"""A Kalman filter on the arms' log costs. Similar arms share evidence through its covariance."""

from collections.abc import Mapping
from itertools import combinations_with_replacement
from math import hypot, sqrt


class Model:
    """Each trait is an independent Gaussian effect. An arm's `traits` say how much of it it has."""

    def __init__(self, traits: Mapping[str, Mapping[str, float]]) -> None:
        self.traits, self.index = traits, {name: index for index, name in enumerate(traits)}
        self.mean = dict.fromkeys(traits, 0.0)
        self.covariance = [[0.0] * (row + 1) for row in range(len(traits))]  # its lower triangle
        for trait in dict.fromkeys(trait for its in traits.values() for trait in its):
            self.add_effect({arm: its[trait] for arm, its in traits.items() if trait in its})
        self.prior = [row[:] for row in self.covariance]

    def add_effect(self, spreads: Mapping[str, float]) -> None:
        """Allow for one more unknown, of which each of these arms has so much."""
        places = sorted((self.index[name], spread) for name, spread in spreads.items())
        for (column, spread), (row, other) in combinations_with_replacement(places, 2):
            self.covariance[row][column] += spread * other

    def blame(self, arm: str, variance: float) -> None:
        """Allow for a jump in any one of an arm's traits."""
        for trait in self.traits[arm]:
            alike = (name for name, its in self.traits.items() if trait in its)
            self.add_effect(dict.fromkeys(alike, sqrt(variance / len(self.traits[arm]))))

    def age(self, share: float, drift: float = 0.0) -> None:
        """Move the covariance towards the prior's, and add the variance of a drift in all arms."""
        self.covariance = [
            [now + share * (first - now) + drift for now, first in zip(*rows, strict=True)]
            for rows in zip(self.covariance, self.prior, strict=True)
        ]

    def _at(self, arm: str, other: str) -> float:
        i, j = self.index.get(arm, -1), self.index.get(other, -1)
        return 0 if i < 0 or j < 0 else self.covariance[i][j] if i > j else self.covariance[j][i]

    def predict(self, arm: str, other: str = "") -> tuple[float, float]:
        """The mean and standard deviation of an arm's log cost, or of that over another arm's."""
        variance = self._at(arm, arm) - 2 * self._at(arm, other) + self._at(other, other)
        return self.mean[arm] - self.mean.get(other, 0), sqrt(max(variance, 0))

    def observe(self, error: float, noise: float, arm: str, other: str = "") -> None:
        """Take in a measurement that exceeds `predict`'s mean by `error`."""
        scale = 1 / hypot(self.predict(arm, other)[1], noise)
        gains = [scale * (self._at(a, arm) - self._at(a, other)) for a in self.index]
        for name, gain in zip(self.index, gains, strict=True):
            self.mean[name] += gain * scale * error
        self.covariance = [
            [each - own * gain for each, gain in zip(row, gains, strict=False)]
            for row, own in zip(self.covariance, gains, strict=True)
        ]
