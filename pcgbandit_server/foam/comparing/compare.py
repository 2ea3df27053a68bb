"""`pcgbandit compare`: one case, solved with its own solvers, ours and other stock ones."""

import resource
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.audit import read_audit
from pcgbandit_server.foam.comparing import agreement
from pcgbandit_server.foam.comparing.pairing import TimedRun
from pcgbandit_server.foam.comparing.summary import Solved, summarise
from pcgbandit_server.foam.editing import add_library, disable, enable
from pcgbandit_server.foam.install.installation import Installation
from pcgbandit_server.foam.prepare import Prepared, prepare_in
from pcgbandit_server.foam.running.case import Case
from pcgbandit_server.foam.running.logs import end_of, tail
from pcgbandit_server.foam.running.options import Options
from pcgbandit_server.foam.running.progress import Progress
from pcgbandit_server.foam.running.recipes import Recipe
from pcgbandit_server.foam.running.run import claimed
from pcgbandit_server.foam.running.workspace import make_workspace
from pcgbandit_server.foam.solve import solve, solver_variables
from pcgbandit_server.report.comparison import (
    OURS,
    OWN,
    SECOND,
    Comparison,
    write_comparison,
)
from pcgbandit_server.store.runs import store_folder

# The second stock solver may suit the case badly. It gets this many times the own solver's time,
# and some seconds more for a short run.
SECOND_PATIENCE, SECOND_GRACE = 10, 20


class Compared(NamedTuple):
    comparison: Comparison
    ours: Solved


@dataclass(frozen=True)
class _Runner:
    foam: Installation
    steps: int | None
    progress: Progress
    notes: list[str]

    def run(self, copy: Prepared, title: str, limit: float | None = None, **more: str) -> Solved:
        case = copy.case
        shutil.rmtree(store_folder(case.path), ignore_errors=True)  # The meshing may have solved.
        variables = solver_variables(self.foam, copy.variables, self.steps)
        start_step, before, cpu = case.start_step, case.times, _children_cpu()
        outcome = solve(
            self.foam,
            case.path,
            {**variables, "PCGBANDIT_AUDIT": "all", **more},
            command=copy.command,
            limit=limit,
            check=False,
            progress=self.progress,
            title=f"Solving with {title}",
        )
        cpu = _children_cpu() - cpu
        if not outcome.ok and "\nEnd\n" in end_of(outcome.log):  # Its work is done.
            self.notes.append(
                f"With {title}, {outcome.name} crashed as it exited: see {outcome.log}"
            )
            outcome = replace(outcome, returncode=0, timed_out=False)
        timed = TimedRun(read_audit(case.path), start_step, case.ranks, outcome.seconds, cpu)
        return Solved(case, outcome, timed, case.times[-1:] != before[-1:])


def compare(
    foam: Installation, recipe: Recipe, output: Path, options: Options, progress: Progress
) -> Compared:
    """Run the copies `own`, `PCGBandit` and `second` in `output`. Ours keeps the result."""
    with claimed(output, recipe):
        workspace = make_workspace(foam, recipe, output / OWN, options)
        own = prepare_in(foam, recipe, workspace, options, progress)
        _write_final_fields(own.case)
        ours = own.clone(output / OURS)
        enable(ours.case.path, options.fields)
        _restore_own_solver(own.case.path, options)
        second = ours.clone(output / SECOND) if options.second_solver else None
        runner = _Runner(foam, options.steps, progress, workspace.notes)
        rounds = _race(runner, own, ours, options.repeats or 1, output / "repeat")
    last, notes = rounds[-1], workspace.notes
    if second and last[OURS].outcome.ok:
        limit = SECOND_PATIENCE * last[OWN].outcome.seconds + SECOND_GRACE
        solved = runner.run(second, "a second stock solver", limit, PCGBANDIT_SECOND_SOLVER="1")
        if solved.outcome.ok:
            last[SECOND] = solved
        else:
            how = "was too slow" if solved.outcome.timed_out else "failed"
            notes.append(f"The second stock solver {how}: see {solved.outcome.log}")
    if (ranks := own.case.ranks) > 1:
        notes.append(f"Each copy ran on {ranks} ranks.")
    comparison = summarise(recipe.name, rounds, notes)
    write_comparison(last[OURS].case.path, comparison)
    return Compared(comparison, last[OURS])


def _write_final_fields(case: Case) -> None:
    if end := case.end_time:
        case.end_at(end)
    if (case.number("writePrecision") or 0) < agreement.WRITE_PRECISION:
        case.set_controls({"writePrecision": str(agreement.WRITE_PRECISION)})


def _restore_own_solver(case: Path, options: Options) -> None:
    disable(case)
    plan = enable(case, options.fields, dry_run=True)
    if any(
        entry.former == OURS for entry in plan.entries
    ):  # By hand: the plugin infers the solver.
        enable(case, options.fields, {"arm": OWN})
    else:
        add_library(case)  # For the audit


def _race(
    runner: _Runner, own: Prepared, ours: Prepared, repeats: int, scratch: Path
) -> list[dict[str, Solved]]:
    """The sides take turns, so that a change in the machine's load reaches both.

    All rounds but the last run in a scratch copy, so that each starts with nothing learned.
    """
    rounds = []
    for left in reversed(range(repeats)):
        solved = {}
        for side, copy, title in ((OWN, own, "your own solver"), (OURS, ours, OURS)):
            folder = scratch / side
            solved[side] = runner.run(copy.clone(folder) if left else copy, title)
            _require_solves(side, solved[side])
        rounds.append(solved)
        if not solved[OURS].outcome.ok:
            break
        shutil.rmtree(scratch, ignore_errors=True)
    return rounds


def _require_solves(side: str, solved: Solved) -> None:
    outcome, audit = solved.outcome, solved.timed.audit
    if any(side == OWN or each.solver == OURS for each in audit) and (outcome.ok or side == OURS):
        return
    if not outcome.ok:
        name = "your own solver" if side == OWN else OURS
        raise UserError(
            f"The copy with {name} diverged or failed, so there is nothing to compare. "
            f"{outcome.name} failed. {tail(outcome.log)}"
        )
    if solves := ", ".join(sorted({each.field for each in audit})):
        raise UserError(
            f"{outcome.name} solved none of the switched fields, so there is nothing to compare. "
            f"It solved {solves}: name such a field with --fields."
        )
    raise UserError(
        f"{outcome.name} called no iterative linear solver, so there is nothing to compare. "
        f"If it took no step, give a later --end-time. See {outcome.log}"
    )


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
