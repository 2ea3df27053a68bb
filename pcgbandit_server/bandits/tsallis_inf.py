"""Tsallis-INF (Zimmert and Seldin, 2021): mirror descent with the 1/2-Tsallis entropy."""

from collections.abc import Sequence
from math import sqrt

from .base import Bandit

ESTIMATORS = {"IW": 2.0, "RV": 4.0}  # the learning rate is this over the root of the round


def tsallis_weights(losses: Sequence[float], rate: float) -> list[float]:
    """`p_i = 4 / (rate (L_i - x))^2`, with `x < min L` such that they sum to 1.

    In terms of the gaps to the smallest loss, `p_i = (gap_i + z)^-2` with `z` in [1, sqrt(arms)],
    however large the losses are. Newton's method runs on `sum(p)^(-1/2)`, which is concave and
    almost linear in `z`, so it rises from `z = 1` to the root in a few steps.
    """
    least, half = min(losses), rate / 2
    gaps = [half * (loss - least) for loss in losses]
    z = 1.0
    while True:
        total = slope = 0.0
        for gap in gaps:
            root = 1 / (gap + z)
            total += root * root
            slope += root * root * root
        if not total > 1 + 1e-9:
            return [1 / (total * (gap + z) * (gap + z)) for gap in gaps]
        z += total * (sqrt(total) - 1) / slope


class TsallisINF(Bandit):
    """With importance-weighted (`IW`) or reduced-variance (`RV`) estimates of the losses."""

    learned = ("losses",)

    def __init__(self, arms: int, seed: int | str | None = None, estimator: str = "RV") -> None:
        super().__init__(arms, seed)
        if estimator not in ESTIMATORS:
            raise ValueError(f"unknown estimator {estimator!r}: use IW or RV")
        self.estimator = estimator
        self.losses = [0.0] * arms
        self._cached: tuple[list[float], float, list[float]] = ([], -1.0, [])

    def rate(self) -> float:
        """The learning rate of the coming round."""
        return ESTIMATORS[self.estimator] / sqrt(self.rounds + 1)

    def distribution(self, context: float = 0.0) -> list[float]:
        if self._cached[:2] != (self.losses, self.rounds):
            self._cached = (self.losses[:], self.rounds, tsallis_weights(self.losses, self.rate()))
        return self._cached[2][:]

    def _learn(self, arm: int, loss: float, probability: float, context: float) -> None:
        weights = self.distribution()
        weights[arm] = probability  # feedback may be late
        self._charge(arm, loss, probability, weights)

    def _charge(self, arm: int, loss: float, chance: float, weights: list[float]) -> None:
        """`chance` is that of seeing this arm's loss, and `weights` those of playing each arm."""
        baseline = 0.0
        if self.estimator == "RV":
            threshold = self.rate() ** 2
            for other, weight in enumerate(weights):
                if weight >= threshold:
                    self.losses[other] += 0.5
            baseline = 0.5 if weights[arm] >= threshold else 0.0
        self.losses[arm] += (loss - baseline) / chance
