"""Contenders over several cases: performance profiles and break-even steps."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

import numpy as np

from pcgbandit_server.errors import UserError

from .comparison import COMPARISON_FILE, OURS, read_comparison

Series = Sequence[float] | np.ndarray
Timings = Mapping[str, Mapping[str, Series]]


def break_even_step(own: Series, ours: Series) -> int | None:
    """The step, counted from 1, from which our cumulative time stays below the other's.

    Only steps that both have are compared. None if we are not ahead after the last of them.
    """
    steps = min(len(own), len(ours))
    behind = np.flatnonzero(np.cumsum(ours[:steps]) >= np.cumsum(own[:steps]))
    step = int(behind[-1]) + 2 if len(behind) else 1
    return step if step <= steps else None


@dataclass(frozen=True, eq=False)
class Race:
    """One case. A contender that was cut off has steps, but no total in `seconds`."""

    case: str
    steps: dict[str, np.ndarray]
    seconds: dict[str, float]
    rival: str | None
    """The fastest contender other than ours."""
    speedup: float | None
    break_even: int | None


@dataclass(frozen=True, eq=False)
class Suite:
    ours: str
    contenders: list[str]
    races: list[Race]

    @property
    def speedup(self) -> float | None:
        """The geometric mean against each case's rival, if every case has a speed-up."""
        speedups = [race.speedup for race in self.races if race.speedup]
        return geometric_mean(speedups) if len(speedups) == len(self.races) else None

    def ratios(self, contender: str) -> list[float]:
        """Time over the best time in each case, sorted: the steps of a performance profile.

        As in Dolan and Moré's profiles, a case that the contender did not finish is infinite.
        """
        return sorted(
            race.seconds.get(contender, math.inf) / min(race.seconds.values())
            for race in self.races
        )


def rank_contenders(
    timings: Timings, ours: str = OURS, cut_off: Collection[tuple[str, str]] | None = None
) -> Suite:
    """`timings` is {case: {contender: solve seconds in each step}}.

    `cut_off` lists the (case, contender) pairs that did not finish. By default they are those with
    under 90 % of the case's most steps: adaptive time steps make whole runs differ a little.
    """
    if not timings:
        raise UserError("The suite has no cases. Give at least one.")
    contenders = dict.fromkeys([ours, *(name for case in timings.values() for name in case)])
    if cut_off is None:
        cut_off = {
            (case, name)
            for case, steps in timings.items()
            for name in steps
            if len(steps[name]) < 0.9 * max(map(len, steps.values()))
        }
    races = [_race(case, timings[case], ours, cut_off) for case in timings]
    return Suite(ours, list(contenders), races)


def _race(
    case: str, timings: Mapping[str, Series], ours: str, cut_off: Collection[tuple[str, str]]
) -> Race:
    if ours not in timings:
        raise UserError(f"Case {case} has no contender {ours}, only: {', '.join(timings)}.")
    steps = {name: np.asarray(series, float) for name, series in timings.items()}
    seconds = {name: float(steps[name].sum()) for name in steps if (case, name) not in cut_off}
    valid = all((np.isfinite(series) & (series >= 0)).all() for series in steps.values())
    if not (valid and seconds and all(seconds.values())):
        raise UserError(f"Case {case} has a contender without valid solve times. Time it again.")
    rival = min(seconds.keys() - {ours}, key=lambda name: (seconds[name], name), default=None)
    if rival is None or ours not in seconds:
        return Race(case, steps, seconds, rival, None, None)
    step = break_even_step(steps[rival], steps[ours])
    return Race(case, steps, seconds, rival, seconds[rival] / seconds[ours], step)


def read_timings(folders: Iterable[Path]) -> Timings:
    """From folders that `pcgbandit compare` wrote, or that hold such folders."""
    timings: dict[str, dict[str, list[float]]] = {}
    seen = set()
    for folder in folders:
        cases = [
            case
            for pattern in ["*/", "*/*/", "*/*/*/", "*/*/*/*/"]
            for case in sorted(folder.glob(pattern))
        ]
        found = [(case, read) for case in [folder, *cases] if (read := read_comparison(case))]
        if not found:
            raise UserError(
                f"{folder} holds no {COMPARISON_FILE}. Give output folders of `pcgbandit compare`."
            )
        for case, comparison in found:
            if case.resolve() not in seen:
                seen.add(case.resolve())
                repeated = comparison.case in timings
                timings[str(case) if repeated else comparison.case] = comparison.steps
    return timings
