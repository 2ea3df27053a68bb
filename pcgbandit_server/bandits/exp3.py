"""Exp3 (Auer et al., 2002), in its anytime form on losses."""

from math import exp, log, sqrt

from .base import Bandit


class Exp3(Bandit):
    """Exponential weights on importance-weighted losses."""

    learned = ("losses",)

    def __init__(self, arms: int, seed: int | str | None = None) -> None:
        super().__init__(arms, seed)
        self.losses = [0.0] * arms

    def distribution(self, context: float = 0.0) -> list[float]:
        rate = sqrt(log(self.arms) / (self.arms * (self.rounds + 1)))
        least = min(self.losses)
        weights = [exp(rate * (least - loss)) for loss in self.losses]
        total = sum(weights)
        return [weight / total for weight in weights]

    def _learn(self, arm: int, loss: float, probability: float, context: float) -> None:
        self.losses[arm] += loss / probability
