"""Picks the solves that two runs have in common, and adds up their times."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from pcgbandit_server.foam.audit import AuditedSolve
from pcgbandit_server.report.comparison import OURS, Sample
from pcgbandit_server.report.shares import FieldShare, Shares


@dataclass(frozen=True)
class TimedRun:
    """`seconds` and `cpu` are those of the whole command, over all ranks for the latter."""

    audit: list[AuditedSolve]
    start_step: int
    ranks: int
    seconds: float
    cpu: float

    def step_of(self, solve: AuditedSolve) -> int:
        """From 1. A solve before the first step, such as of `pcorr`, counts as part of it."""
        return max(solve.step - self.start_step, 1)

    @property
    def steps(self) -> int:
        return max(map(self.step_of, self.audit), default=0)

    @property
    def core_share(self) -> float:
        """The part of a core that a rank had while it solved."""
        wall = math.fsum(each.seconds for each in self.audit)
        return min(math.fsum(each.cpu for each in self.audit) / wall, 1) if wall else 1

    def sample(self, solves: Sequence[AuditedSolve]) -> Sample:
        checking = math.fsum(each.checking for each in self.audit)
        return Sample(
            solves=math.fsum(each.seconds for each in solves),
            solves_cpu=math.fsum(each.cpu for each in solves),
            run=max(self.seconds - checking, 0),
            run_cpu=max(self.cpu / self.ranks - math.fsum(s.checking_cpu for s in self.audit), 0),
        )

    def by_step(self, solves: Sequence[AuditedSolve], steps: int, busy: bool) -> list[float]:
        seconds = [0.0] * steps
        for each in solves:
            seconds[self.step_of(each) - 1] += each.cpu if busy else each.seconds
        return seconds

    def shares(self, busy: bool) -> Shares:
        whole, first, last = self.sample([]), self.audit[0], self.audit[-1]
        if busy:
            loop = last.cpu_clock - first.cpu_clock + first.cpu
            loop -= sum(each.checking_cpu for each in self.audit[1:])
        else:
            loop = last.clock - first.clock + first.seconds
            loop -= sum(each.checking for each in self.audit[1:])
        fields = [
            FieldShare(region, field, ours, total)
            for ours in (True, False)
            for (region, field), total in by_field(
                [each for each in self.audit if (each.solver == OURS) == ours], busy
            ).items()
        ]
        solves = sum(each.seconds for each in fields)
        loop = max(loop, solves)
        return Shares(max(whole.run_cpu if busy else whole.run, loop), loop, fields)


def by_field(solves: Sequence[AuditedSolve], busy: bool) -> dict[tuple[str, str], float]:
    seconds: dict[tuple[str, str], float] = defaultdict(float)
    for each in solves:
        seconds[each.region, each.field] += each.cpu if busy else each.seconds
    return seconds


def paired(own: TimedRun, ours: TimedRun) -> tuple[list[AuditedSolve], list[AuditedSolve]]:
    """The solves that PCGBandit made and their counterparts, over the steps that both runs took.

    Where it made all of a field's solves in a step, all count, since an outer loop that ends on
    a residual may need more of them on one side. Otherwise they are matched by their order.
    """
    theirs, mine = _grouped(own), _grouped(ours)
    own_solves, our_solves = [], []
    for key, group in mine.items():
        if key in theirs and all(each.solver == OURS for each in group):
            own_solves += theirs[key]
            our_solves += group
            continue
        for other, each in zip(theirs.get(key, ()), group, strict=False):
            if each.solver == OURS:
                own_solves.append(other)
                our_solves.append(each)
    return own_solves, our_solves


def _grouped(run: TimedRun) -> dict[tuple[int, str, str], list[AuditedSolve]]:
    groups = defaultdict(list)
    for each in run.audit:
        groups[run.step_of(each), each.region, each.field].append(each)
    return groups


def warnings(own: TimedRun, ours: TimedRun) -> list[str]:
    found = []
    if own.steps != ours.steps:
        found.append(
            f"The runs took {own.steps:,} and {ours.steps:,} steps. The solves are compared over "
            f"the first {min(own.steps, ours.steps):,}, and the whole runs to their ends."
        )
    switched = {(each.region, each.entry) for each in ours.audit if each.solver == OURS}
    made = Counter(
        each.solver == OURS for each in ours.audit if (each.region, each.entry) in switched
    )
    if made[False]:
        found.append(
            f"PCGBandit made only {made[True]:,} of {made.total():,} solves of the switched "
            "entries, because fvSolution was replaced during the run. Only those are compared. "
            "Switch the file that replaces it too."
        )
    return found
