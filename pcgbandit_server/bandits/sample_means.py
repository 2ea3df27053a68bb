"""What the algorithms that go by each arm's mean loss have in common."""

from collections.abc import Sequence

from .base import Bandit


class SampleMeans(Bandit):
    """Keeps each arm's plays, its mean loss and its squared deviations (Welford)."""

    learned = ("plays", "means", "squares")

    def __init__(self, arms: int, seed: int | str | None = None) -> None:
        super().__init__(arms, seed)
        self.plays = [0] * arms
        self.means = [0.0] * arms
        self.squares = [0.0] * arms

    def _learn(self, arm: int, loss: float, probability: float, context: float) -> None:
        self.plays[arm] += 1
        deviation = loss - self.means[arm]
        self.means[arm] += deviation / self.plays[arm]
        self.squares[arm] += deviation * (loss - self.means[arm])


def on_smallest(scores: Sequence[float]) -> list[float]:
    """The uniform distribution on the arms whose score is smallest."""
    least = min(scores)
    share = 1 / scores.count(least)
    return [share if score == least else 0.0 for score in scores]
