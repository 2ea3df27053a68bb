"""`pcgbandit compare`: one mesh, solved with the case's own solver and then with ours."""

import json
import math
import shutil
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.audit import AuditedSolve, read_audit
from pcgbandit_server.foam.comparing import fields
from pcgbandit_server.foam.editing import add_library, disable, enable, set_entries
from pcgbandit_server.foam.editing.plan import Plan
from pcgbandit_server.foam.install.installation import Installation
from pcgbandit_server.foam.running.case import Case
from pcgbandit_server.foam.running.progress import Progress
from pcgbandit_server.foam.running.recipes import Recipe
from pcgbandit_server.foam.running.run import Options, claimed, prepare_stock
from pcgbandit_server.foam.solve import solve
from pcgbandit_server.report.saving import COMPARISON_FILE, OURS, OWN
from pcgbandit_server.store.runs import store_folder

FORMAT = 1
WRITE_PRECISION = 10


@dataclass(frozen=True)
class Side:
    """One of the two runs. `solves` are those of the switched fields."""

    case: Path
    label: str
    solves: list[AuditedSolve]
    run_seconds: float

    @property
    def solve_seconds(self) -> float:
        return math.fsum(each.seconds for each in self.solves)

    @property
    def missed(self) -> int:
        return sum(each.missed for each in self.solves)

    @property
    def step_seconds(self) -> list[float]:
        steps: dict[int, float] = defaultdict(float)
        for each in self.solves:
            steps[each.step] += each.seconds
        return list(steps.values())

    def field_seconds(self, region: str, field: str) -> float:
        return sum(s.seconds for s in self.solves if (s.region, s.field) == (region, field))


@dataclass(frozen=True)
class Compared:
    own: Side
    ours: Side
    differences: list[fields.Difference]


def compare(
    foam: Installation, recipe: Recipe, output: Path, options: Options, progress: Progress
) -> Compared:
    """Run the copies `output/own` and `output/PCGBandit`, and store the timings with the second."""
    with claimed(output, recipe):
        own = prepare_stock(foam, recipe, output / OWN, options, progress)
        _write_final_fields(own)
        shutil.copytree(output / OWN, output / OURS, symlinks=True)
        ours = output / OURS / own.relative_to(output / OWN)
        plan = enable(ours, options.fields)
        solvers = _restore_own_solver(own, options)
        label = "own solver" if OURS in solvers else ", ".join(solvers)
        sides = (
            _time(foam, own, label, solvers, plan, progress),
            _time(foam, ours, OURS, [OURS], plan, progress),
        )
    result = Compared(*sides, fields.differences(own, ours))
    _store(recipe.name, result)
    return result


def _write_final_fields(case: Path) -> None:
    if Case(case).end_time and (end := Case(case).number("endTime")):
        Case(case).end_at(end)
    if (Case(case).number("writePrecision") or 0) < WRITE_PRECISION:
        set_entries(case / "system/controlDict", {"writePrecision": str(WRITE_PRECISION)})


def _restore_own_solver(case: Path, options: Options) -> list[str]:
    """Undo any switch that the user has made, and name the solvers that are then in its place."""
    disable(case)
    if OURS in (formers := _formers(case, options)):  # Switched by hand: the plugin infers it.
        enable(case, options.fields, {"arm": OWN})
        return [OURS]
    add_library(case)  # For the audit.
    return formers


def _formers(case: Path, options: Options) -> list[str]:
    return sorted({entry.former for entry in enable(case, options.fields, dry_run=True).entries})


def _time(
    foam: Installation, case: Path, label: str, solvers: list[str], plan: Plan, progress: Progress
) -> Side:
    shutil.rmtree(store_folder(case), ignore_errors=True)  # A step of the meshing may have solved.
    audited = {"PCGBANDIT_AUDIT": ",".join(solvers)}
    outcome = solve(foam, case, audited, progress=progress, title=f"Solving with {label}")
    audit = read_audit(case)
    switched = {key for key in {(s.region, s.field) for s in audit} if plan.selects(*key)}
    solves = [each for each in audit if (each.region, each.field) in switched]
    if not solves:
        raise UserError(
            f"{outcome.name} solved none of the switched fields, so there is nothing to compare. "
            f"See {outcome.log}, and give a later --end-time or other --fields."
        )
    return Side(case, label, solves, outcome.seconds - sum(each.checking for each in audit))


def _store(name: str, result: Compared) -> None:
    sides = {OWN: result.own, OURS: result.ours}
    solved = sorted({(each.region, each.field) for each in result.ours.solves})
    content = {
        "format": FORMAT,
        "case": name,
        "steps": {key: side.step_seconds for key, side in sides.items()},
        "fields": [
            {"region": region, "field": field}
            | {key: side.field_seconds(region, field) for key, side in sides.items()}
            for region, field in solved
        ],
        "runSeconds": {key: side.run_seconds for key, side in sides.items()},
        "missed": {key: side.missed for key, side in sides.items()},
        "differences": [difference._asdict() for difference in result.differences],
    }
    (store_folder(result.ours.case) / COMPARISON_FILE).write_text(json.dumps(content) + "\n")
