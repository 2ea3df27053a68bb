"""A case's results, with all its runs merged. `loading.load` makes them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .comparison import Comparison
from .shares import Shares

DEFAULT_REGIONS = ("", "region0")
LIKELY = 0.005  # the probability from which an arm is worth showing
SCIPY_APPLICATION = "BanditSolver"  # Any other is an OpenFOAM solver.


def label(region: str, name: str) -> str:
    return name if region in DEFAULT_REGIONS else f"{region}/{name}"


class StreamSummary(NamedTuple):
    """The solves of one field under one fvSolution entry. `own` is the user's own solver."""

    region: str
    field: str
    entry: str
    own: str
    deterministic: bool
    """If so, an arm's `setup` and `solve` are counted operations, in nominal seconds."""
    symmetric: bool = True

    @property
    def label(self) -> str:
        return label(self.region, self.field)


class Snapshot(NamedTuple):
    """A bandit's distribution at one moment. `run` is an index into `Results.runs`."""

    run: int
    time: float
    arms: list[str]
    probabilities: list[float]


@dataclass(frozen=True)
class ArmSummary:
    name: str
    description: str
    config: dict[str, Any]
    probability: float
    solves: int
    seconds: float
    """By the clock, with set-ups and with any other solver that finished a solve."""
    setup_seconds: float
    iterations: int
    unfinished: int
    """Solves in which the arm was stopped or failed."""
    seconds_per_decade: float | None
    """The arm's own cost of a tenfold drop in the residual, apart from its first set-up."""
    cost: float | None
    """The learner's last estimate of the seconds that the arm would take in a time step."""
    deviation: float | None
    """The standard deviation of the logarithm of that cost over the leader's."""
    reason: str
    """Why the arm was not tried, if the learner said."""


class SampledSolves(NamedTuple):
    """A bandit's solves for charts and estimates: all of them, unless the case has very many."""

    records: np.ndarray
    runs: np.ndarray
    """For each record, an index into `Results.runs`."""
    weights: np.ndarray
    """For each record, the number of solves that it stands for."""


@dataclass(frozen=True)
class Saving:
    own_seconds: float
    our_seconds: float
    measured: bool
    basis: str

    @property
    def seconds(self) -> float:
        return self.own_seconds - self.our_seconds

    @property
    def speedup(self) -> float | None:
        return self.own_seconds / self.our_seconds if self.our_seconds else None


@dataclass(frozen=True, eq=False)
class Bandit:
    name: str
    learning: bool
    """False if the arm was pinned, or if no server answered."""
    leader: ArmSummary
    arms: list[ArmSummary]
    streams: list[StreamSummary]
    statistics: dict[str, Any]
    history: list[Snapshot]
    sample: SampledSolves
    own_costs: np.ndarray | None
    """For each record of the sample, the estimated seconds of the user's own solver."""
    saving: Saving | None
    pin: str | None
    """The lines that pin the leader in fvSolution."""
    remark: str
    """What the learner had to say."""
    overhead_seconds: float
    read: Callable[[], Iterator[tuple[int, np.ndarray]]]
    """Gives `records` in pieces, each with an index into `Results.runs`."""

    @cached_property
    def records(self) -> np.ndarray:
        """Every stored solve, as in docs/formats.md. `arm` and `stream` index this one's lists."""
        if len(self.sample.records) == self.solves:
            return self.sample.records
        return np.concatenate([records for _, records in self.read()])

    @property
    def solves(self) -> int:
        return sum(arm.solves for arm in self.arms)

    @property
    def seconds(self) -> float:
        return sum(arm.seconds for arm in self.arms)

    @property
    def used_arms(self) -> list[ArmSummary]:
        """The arms worth a row in a table: those that were played or are likely to be."""
        return [a for a in self.arms if a.solves or a.probability >= LIKELY or a is self.leader]


@dataclass(frozen=True)
class RunSummary:
    name: str
    application: str
    ranks: int
    isa: str
    start_time: float
    end_time: float
    solves: int
    ended: bool
    wall_seconds: float | None
    """From the loading of the library to the last solve, or to the end. None in format 1."""


@dataclass(frozen=True, eq=False)
class Results:
    case: Path
    openfoam: bool
    """False for the results of a `BanditSolver`."""
    runs: list[RunSummary]
    bandits: list[Bandit]
    """The costliest first."""
    saving: Saving | None
    comparison: Comparison | None
    shares: Shares | None = None
    """Where the time of the last run went."""

    @property
    def solves(self) -> int:
        return sum(bandit.solves for bandit in self.bandits)

    @property
    def seconds(self) -> float:
        return sum(bandit.seconds for bandit in self.bandits)

    @property
    def wall_seconds(self) -> float | None:
        walls = [run.wall_seconds for run in self.runs if run.wall_seconds is not None]
        return sum(walls) if len(walls) == len(self.runs) else None

    @property
    def ended(self) -> bool:
        """False while the last run is going, and if it was killed."""
        return self.runs[-1].ended

    def bandit(self, name: str) -> Bandit:
        return {bandit.name: bandit for bandit in self.bandits}[name]
