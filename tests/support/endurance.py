"""Plays Tsallis-INF for many rounds, with extreme losses."""

import math
import random

from pcgbandit_server.bandits.tsallis_inf import TsallisINF


def endure(estimator: str, rounds: int) -> list[float]:
    """The final distribution. Arm 0 is the best, and the last arm's losses are extreme."""
    bandit, coin = TsallisINF(3, 0, estimator), random.Random(1)
    for _ in range(rounds):
        arm, probability = bandit.choose()
        extreme = (0.0, 1e300, math.inf)[int(3 * coin.random())]
        bandit.update(arm, (0.5 * coin.random(), coin.random(), extreme)[arm], probability)
    weights = bandit.distribution()
    if not (all(map(math.isfinite, bandit.losses + weights)) and math.isclose(sum(weights), 1)):
        raise ArithmeticError(f"losses {bandit.losses}, distribution {weights}")
    return weights
