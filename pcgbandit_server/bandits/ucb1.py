"""UCB1 (Auer, Cesa-Bianchi and Fischer, 2002), turned round for losses."""

from math import inf, log, sqrt

from .sample_means import SampleMeans, on_smallest


class UCB1(SampleMeans):
    """Plays the arm with the smallest lower confidence bound."""

    def distribution(self, context: float = 0.0) -> list[float]:
        width = 2 * log(self.rounds + 1)
        pairs = zip(self.means, self.plays, strict=True)
        return on_smallest([mean - sqrt(width / n) if n > 0 else -inf for mean, n in pairs])
