"""Gaussian Thompson sampling."""

from math import sqrt

from .sample_means import SampleMeans, on_smallest

SAMPLES = 16
PRIOR_VARIANCE = 0.25  # the largest that a loss in [0, 1] can have


class ThompsonSampling(SampleMeans):
    """Plays each arm once, and then with the posterior probability that it is the best.

    That probability has no closed form, so `distribution` counts the winners of a few posterior
    samples. A draw from those is itself a Thompson sample.
    """

    def distribution(self, context: float = 0.0) -> list[float]:
        if min(self.plays) <= 0:
            return on_smallest(self.plays)
        posteriors = [
            (mean, sqrt(PRIOR_VARIANCE + abs(squares)) / n)
            for mean, squares, n in zip(self.means, self.squares, self.plays, strict=True)
        ]
        wins = [0.0] * self.arms
        for _ in range(SAMPLES):
            sample = [self.random.gauss(mean, spread) for mean, spread in posteriors]
            wins[sample.index(min(sample))] += 1 / SAMPLES
        return wins
