"""Epsilon-greedy, with the falling epsilon of Auer, Cesa-Bianchi and Fischer (2002)."""

from .sample_means import SampleMeans, on_smallest


class EpsilonGreedy(SampleMeans):
    """Plays the best arm so far, or with probability `exploration * arms / round` any arm."""

    def __init__(self, arms: int, seed: int | str | None = None, exploration: float = 1.0) -> None:
        super().__init__(arms, seed)
        self.exploration = exploration

    def distribution(self, context: float = 0.0) -> list[float]:
        epsilon = min(1.0, self.exploration * self.arms / (self.rounds + 1))
        return [epsilon / self.arms + (1 - epsilon) * p for p in on_smallest(self.means)]
