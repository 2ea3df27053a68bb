"""What every arm costs in every solve of one run."""

import random
from collections.abc import Callable
from dataclasses import dataclass, field

from pcgbandit_server.tuning.statistics import Statistics

PerSolve = list[list[float]]  # by step, then by solve


@dataclass
class Trace:
    """`asked` has each solve's stream, initial residual and target."""

    asked: list[list[tuple[int, float, float]]]
    solve: dict[str, PerSolve]  # seconds, by arm
    rebuild: dict[str, PerSolve]  # seconds of set-up, apart from the first
    build: dict[str, float]  # seconds of a first set-up
    statistics: dict[int, dict] = field(default_factory=lambda: {0: Statistics()._asdict()})
    own: str = "GAMG"
    remeshed: frozenset[int] = frozenset()  # the later steps that have a new mesh
    copies: bool = False  # the multigrids' set-ups for a new mesh are copies of another field's
    rescue: dict[str, PerSolve] = field(default_factory=dict)  # seconds, where the arm failed
    iterations: dict[str, list[list[int]]] = field(default_factory=dict)

    def total(self, arm: str) -> float:
        """Seconds of the run with this arm pinned."""
        return self.build[arm] + sum(self.costs(arm))

    def costs(self, arm: str) -> list[float]:
        """The same by step, without the first set-up."""
        parts = [self.solve[arm], self.rebuild[arm], self.rescue.get(arm)]
        return [sum(map(sum, step)) for step in zip(*filter(None, parts), strict=True)]

    def best(self) -> str:
        """The best single arm in hindsight."""
        return min(self.solve, key=self.total)


def synthetic(
    arms: list[str],
    cost: Callable[[str, int], float],
    steps: int,
    seconds: float = 0.005,
    noise: float = 0.05,
    seed: int = 0,
) -> Trace:
    """A loose and a tight solve in each step, which take `cost(arm, step) * seconds` on average."""
    generator = random.Random(seed)

    def noisy(mean: float) -> float:
        outlier = 3 if noise and generator.random() < 0.01 else 1
        return mean * generator.lognormvariate(0, noise) * outlier

    return Trace(
        asked=[[(0, 1e-2, 1e-4), (1, 1e-3, 1e-7)]] * steps,
        solve={
            arm: [[noisy(cost(arm, t) * seconds * x) for x in (0.75, 1.25)] for t in range(steps)]
            for arm in arms
        },
        rebuild=dict.fromkeys(arms, [[0.0, 0.0]] * steps),
        build=dict.fromkeys(arms, 5 * seconds),
    )
