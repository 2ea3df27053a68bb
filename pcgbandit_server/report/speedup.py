"""A speed-up with its uncertainty, written with no more digits than that supports."""

import math
from collections.abc import Mapping, Sequence
from statistics import median
from typing import NamedTuple

from .comparison import OURS, OWN, Comparison

# The relative error of one run's ratio, which one run cannot measure. On a busy machine even CPU
# time varies, because other processes share the caches and the memory bus.
IDLE_ERROR, BUSY_ERROR = 0.1, 0.3
# What page faults and the scheduler add to the solves, and to a whole process, in seconds
SOLVE_JITTER, RUN_JITTER = 0.002, 0.05
# Times the samples' range over the root of their number, it is 2.5 to 3.5 standard errors for
# 3 to 5 repeats.
RANGE_FACTOR = 1.5


class Speedup(NamedTuple):
    """`own` and `ours` are medians in seconds, and `error` is relative."""

    own: float
    ours: float
    error: float

    @property
    def clear(self) -> bool:
        """Whether the two differ by more than the uncertainty."""
        return min(self.own, self.ours) > 0 and abs(math.log(self.own / self.ours)) > self.error

    def __str__(self) -> str:
        if not self.clear:
            return "no clear difference"
        ratio = self.own / self.ours
        error = float(f"{ratio * self.error:.0e}")
        digits = -math.floor(math.log10(min(error, ratio)))
        return "{:.{n}f}x ± {:.{n}f}".format(round(ratio, digits), error, n=max(digits, 0))


def estimate(own: Sequence[float], ours: Sequence[float], busy: bool, jitter: float) -> Speedup:
    sides = [(median(side), max(side) - min(side)) for side in (own, ours)]
    measured = RANGE_FACTOR * math.hypot(*(span / middle for middle, span in sides if middle))
    assumed = (BUSY_ERROR if busy else IDLE_ERROR) + jitter / max(*own, *ours, jitter)
    return Speedup(sides[0][0], sides[1][0], max(measured, assumed) / math.sqrt(len(own)))


def of_solves(comparison: Comparison) -> Speedup:
    totals = {side: sum(steps) for side, steps in comparison.steps.items()}
    return _of(comparison, "solves", totals, SOLVE_JITTER)


def of_run(comparison: Comparison) -> Speedup:
    return _of(comparison, "run", comparison.run_seconds, RUN_JITTER)


def _of(comparison: Comparison, key: str, totals: Mapping[str, float], jitter: float) -> Speedup:
    """`totals` stand in for the samples, which format 1 lacks."""

    def by(clock: str) -> Speedup:
        own, ours = (
            [getattr(each, clock) for each in comparison.samples.get(side, ())]
            or [totals.get(side, 0)]
            for side in (OWN, OURS)
        )
        return estimate(own, ours, comparison.busy, jitter)

    wall, cpu = by(key), by(f"{key}_cpu")
    if comparison.busy or not min(*wall[:2], *cpu[:2]):
        return cpu
    # A wait that only one side had may be the machine's doing.
    disagreement = abs(math.log(wall.own / wall.ours * cpu.ours / cpu.own))
    return wall._replace(error=wall.error + disagreement)
