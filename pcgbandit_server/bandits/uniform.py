"""The baseline that learns nothing."""

from .base import Bandit


class Uniform(Bandit):
    """Draws every arm equally often."""

    def distribution(self, context: float = 0.0) -> list[float]:
        return [1 / self.arms] * self.arms

    def _learn(self, arm: int, loss: float, probability: float, context: float) -> None:
        pass
