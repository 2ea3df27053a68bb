"""Tsallis-INF in which similar arms share feedback, along the edges of a graph."""

from .tsallis_inf import TsallisINF


class SpectralINF(TsallisINF):
    """A played arm's loss also stands for its neighbours', as a side observation of weight `w`.

    Arm `j` is charged `B + w_j (loss - B) / (p_j + w sum(p of j's neighbours))`, where `w_j` is 1
    for the played arm, `w` for its neighbours and else 0. Neighbours differ a little, so `w` fades
    with the rounds, and each arm is judged by its own losses in the end.
    """

    def __init__(self, arms: int, seed: int | str | None = None, estimator: str = "RV") -> None:
        super().__init__(arms, seed, estimator)
        # For each arm, and mutual. Unless the caller knows better, the arms lie on a line.
        self.neighbours = [[j for j in (i - 1, i + 1) if 0 <= j < arms] for i in range(arms)]

    def _learn(self, arm: int, loss: float, probability: float, context: float) -> None:
        weights, share = self.distribution(), 0.5 / (1 + self.rounds / self.arms) ** 2
        weights[arm] = probability  # feedback may be late
        seen = [
            weights[each] + share * sum(weights[other] for other in self.neighbours[each])
            for each in (arm, *self.neighbours[arm])
        ]
        for other, chance in zip(self.neighbours[arm], seen[1:], strict=True):
            baseline = 0.5 * (self.estimator == "RV" and weights[other] >= self.rate() ** 2)
            self.losses[other] += share * (loss - baseline) / chance
        self._charge(arm, loss, seen[0], weights)
