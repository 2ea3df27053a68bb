"""ChebCB (Khodak, Chow, Balcan and Talwalkar, 2024): regression, then inverse-gap weighting."""

from math import acos, cos, inf, sqrt
from operator import mul

from .base import Bandit

SWEEPS = 8  # of coordinate descent for each observation; it starts from the last fit


class ChebCB(Bandit):
    """Fits each arm's loss by Chebyshev polynomials of the context.

    Coefficient `j` is at most `lipschitz / j` in size, as it is for a Lipschitz function. An arm
    that was never played predicts no loss, so it is tried early.
    """

    learned = ("grams", "moments", "fits", "error")

    def __init__(
        self,
        arms: int,
        seed: int | str | None = None,
        terms: int = 6,
        lipschitz: float = 0.5,
        greed: float = 1.0,
    ) -> None:
        super().__init__(arms, seed)
        self.greed = greed
        self.bounds = [inf] + [lipschitz / j for j in range(1, terms)]
        self.grams = [[[0.0] * terms for _ in range(terms)] for _ in range(arms)]
        self.moments = [[0.0] * terms for _ in range(arms)]
        self.fits = [[0.0] * terms for _ in range(arms)]
        self.error = 1.0  # mean squared error of recent predictions

    def _features(self, context: float) -> list[float]:
        angle = acos(min(max(2 * context - 1, -1.0), 1.0))
        return [cos(j * angle) for j in range(len(self.bounds))]

    def predictions(self, context: float) -> list[float]:
        """Each arm's fitted loss."""
        features = self._features(context)
        return [sum(map(mul, fit, features)) for fit in self.fits]

    def distribution(self, context: float = 0.0) -> list[float]:
        predictions = self.predictions(context)
        least = min(predictions)
        rate = self.greed * sqrt(self.arms * (self.rounds + 1) / max(self.error, 1e-12))
        weights = [1 / (self.arms + rate * (y - least)) for y in predictions]
        best = predictions.index(least)
        weights[best] = min(1.0, weights[best] + 1 - sum(weights))
        return weights

    def _learn(self, arm: int, loss: float, probability: float, context: float) -> None:
        features = self._features(context)
        gram, moment, fit = self.grams[arm], self.moments[arm], self.fits[arm]
        miss = loss - sum(map(mul, fit, features))
        self.error += (miss * miss - self.error) * 4 / (self.rounds + 4)
        for j, feature in enumerate(features):
            gram[j] = [g + feature * f for g, f in zip(gram[j], features, strict=True)]
            moment[j] += feature * loss
        for _ in range(SWEEPS):
            for j, bound in enumerate(self.bounds):
                if gram[j][j] > 1e-12:
                    free = fit[j] + (moment[j] - sum(map(mul, gram[j], fit))) / gram[j][j]
                    fit[j] = min(max(free, -bound), bound)
