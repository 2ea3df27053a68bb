"""Times the solves of one run, and cuts the run off once it is beaten."""

import math
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from pcgbandit_server.foam.audit import AuditedSolve, read_audit
from pcgbandit_server.foam.install.installation import Installation
from pcgbandit_server.foam.running.progress import Progress, Tick
from pcgbandit_server.foam.solve import solve
from tests.support.trials import STOCK_SOLVERS

Selection = Callable[[AuditedSolve], bool]
KINDS: dict[str, Selection] = {
    "symmetric": lambda solve: solve.symmetric == 1,
    "asymmetric": lambda solve: solve.symmetric == 0,
    "all": lambda solve: True,
}
LOOK_SECONDS = 0.5


@dataclass
class Result:
    solves: list[AuditedSolve]
    whole: float | None = None  # less the audit's own time; None if it was cut off or failed
    failed: bool = False

    @property
    def steps(self) -> int:
        return len({each.step for each in self.solves})

    def seconds(self, selected: Selection = KINDS["all"], until: float = math.inf) -> float:
        return sum(each.seconds for each in self.solves if each.step <= until and selected(each))

    def missed(self, selected: Selection = KINDS["all"], until: float = math.inf) -> int:
        return sum(each.missed for each in self.solves if each.step <= until and selected(each))

    @property
    def reached(self) -> float:
        """The last step that counts: any if the run ended, and otherwise its last complete one."""
        return math.inf if self.whole else max((each.step for each in self.solves), default=0) - 1

    def over(self, other: "Result", selected: Selection) -> float:
        """The ratio of solve times, as far as this one ran. NaN if there is nothing to compare."""
        theirs = other.seconds(selected, self.reached)
        return self.seconds(selected, self.reached) / theirs if theirs else math.nan

    def by_step(self) -> np.ndarray:
        _, steps = np.unique([each.step for each in self.solves], return_inverse=True)
        return np.bincount(steps, [each.seconds for each in self.solves])


class CutOffError(Exception):
    pass


@dataclass
class Referee(Progress):
    """`beaten` is given the solves so far, and the seconds since the start."""

    beaten: Callable[[Result, float], bool]
    started: float = field(default_factory=time.monotonic)
    looked: float = 0

    @contextmanager
    def follow(self, title: str, folder: Path, solving: bool = False) -> Iterator[Tick | None]:
        def tick() -> None:
            elapsed = time.monotonic() - self.started
            if elapsed > 1.1 * self.looked + LOOK_SECONDS:  # Ever more seldom, as the audit grows
                self.looked = elapsed
                if self.beaten(Result(read_audit(folder)), elapsed):
                    raise CutOffError

        yield tick


def time_run(
    foam: Installation,
    case: Path,
    environment: Mapping[str, str] | None = None,
    beaten: Callable[[Result, float], bool] | None = None,
    check: bool = True,
) -> Result:
    """Solve `case` under the audit, and then remove it."""
    audited = {"PCGBANDIT_AUDIT": STOCK_SOLVERS + ",PCGBandit", **(environment or {})}
    outcome = None
    with suppress(CutOffError):
        outcome = solve(foam, case, audited, progress=beaten and Referee(beaten), check=check)
    result = Result(read_audit(case), failed=bool(outcome and not outcome.ok))
    if outcome and outcome.ok:
        result.whole = outcome.seconds - sum(each.checking for each in result.solves)
    shutil.rmtree(case)
    return result
