"""Judges a run of PCGBandit by the spread between two stock runs. docs/safety.md has the rules."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.tutorial_sweep.runs import Run
from pcgbandit_server.foam.comparing.fields import read_field
from pcgbandit_server.foam.running.case import Case, time_folders

# The spread is one sample of how two right answers differ, so a third needs some room.
SPREAD_FACTOR = 3
# A solve ends anywhere within one iteration's gain below its tolerance, which can be a decade. That
# much is allowed only for differences too small to see in a plot.
SMALL_SPREAD_FACTOR, SMALL_DIFFERENCE = 10, 1e-3
# OpenFOAM writes six digits by default.
WRITTEN_PRECISION = 1e-6
MORE_STEPS = 1.05
MORE_TIME, MORE_SECONDS = 1.05, 0.1
QUANTILES = np.linspace(0, 1, 1001)


class FieldVerdict(NamedTuple):
    """Both figures are 2-norms over the cells, relative to the larger stock field."""

    field: str
    difference: float  # from the nearer stock run
    spread: float  # between the stock runs

    @property
    def allowed(self) -> float:
        small = min(SMALL_SPREAD_FACTOR * self.spread, SMALL_DIFFERENCE)
        return max(SPREAD_FACTOR * self.spread, small, WRITTEN_PRECISION)

    @property
    def excess(self) -> float:
        return self.difference / self.allowed

    def __str__(self) -> str:
        return (
            f"{self.field} differs by {self.difference:.1e}: the spread is {self.spread:.1e}, "
            f"which allows {self.allowed:.1e}"
        )


def last_fields(case: Path) -> dict[str, list[np.ndarray]]:
    """The values on each rank of each cell field in the last time folder."""
    fields: dict[str, list[np.ndarray]] = {}
    for part in Case(case).parts:
        for folder in time_folders(part)[-1:]:
            for file in filter(Path.is_file, (*folder.glob("*"), *folder.glob("*/*"))):
                if (values := read_field(file)) is not None:
                    fields.setdefault(str(file.relative_to(folder)), []).append(values)
    return fields


def compare_fields(own: Path, second: Path, ours: Path) -> list[FieldVerdict]:
    """The worst comes first. A field that only our run lacks differs without bound."""
    first, other, found = map(last_fields, (own, second, ours))
    verdicts = [
        compare_field(name, first[name], other[name], found[name])
        if name in found
        else FieldVerdict(name, np.inf, 0)
        for name in sorted(first.keys() & other.keys())
    ]
    return sorted(verdicts, key=lambda verdict: -verdict.excess)


def compare_field(name: str, *runs: list[np.ndarray]) -> FieldVerdict:
    """`runs` are the own, the second and our values, each as a list over the ranks."""
    try:
        parts = [np.broadcast_arrays(*part) for part in zip(*runs, strict=True)]
        own, second, ours = (np.concatenate(run) for run in zip(*parts, strict=True))
    except ValueError:  # The meshes have adapted differently, so compare the distributions.
        own, second, ours = (np.quantile(np.concatenate(run), QUANTILES, axis=0) for run in runs)
    norm = np.linalg.norm
    size = max(norm(own), norm(second)) or 1
    difference = min(norm(ours - own), norm(ours - second)) / size
    return FieldVerdict(
        name, float(np.nan_to_num(difference, nan=np.inf)), float(norm(own - second) / size)
    )


def too_slow(own_seconds: float, our_seconds: float) -> bool:
    return our_seconds > MORE_TIME * own_seconds + MORE_SECONDS


def judge(own: Run, second: Run, ours: Run, fields: list[FieldVerdict]) -> dict[str, str]:
    """Each rule that our run breaks, with its figures."""
    if ours.failure:
        return {"end": ours.failure}

    def counts(what: str) -> str:
        mine, first, other = (getattr(run, what) for run in (ours, own, second))
        return f"{mine} against {first} (the second stock solver: {other})"

    wrong = [each for each in fields if each.excess > 1]
    missed = [entry for entry, count in ours.missed.items() if count > own.missed.get(entry, 0)]
    rules = {
        "fields": (wrong, f"{len(wrong)} of {len(fields)}; " + "; ".join(map(str, wrong[:3]))),
        "steps": (ours.steps > MORE_STEPS * own.steps, counts("steps")),
        "solves": (ours.solves > MORE_STEPS * own.solves, counts("solves")),
        "bounding": (
            ours.bounding > own.bounding + abs(own.bounding - second.bounding),
            counts("bounding"),
        ),
        "tolerances": (missed, counts("missed")),
        "time": (
            too_slow(own.seconds, ours.seconds),
            f"{ours.seconds:.2f} s against {own.seconds:.2f} s",
        ),
        "warnings": (ours.warnings, "; ".join(ours.warnings)),
    }
    return {rule: figures for rule, (broken, figures) in rules.items() if broken}
