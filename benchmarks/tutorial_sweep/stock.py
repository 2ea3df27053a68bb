"""Keeps each tutorial's mesh, and its runs with its own solvers and with other stock ones."""

import json
import math
import re
import resource
import shutil
from dataclasses import dataclass
from pathlib import Path

from benchmarks.entries import Entry, used_entries
from benchmarks.tutorial_sweep.candidates import source
from benchmarks.tutorial_sweep.runs import OVERRUN, Run, children_cpu, run
from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.install.installation import Installation
from pcgbandit_server.foam.prepare import prepare
from pcgbandit_server.foam.running import parallel
from pcgbandit_server.foam.running.case import Case
from pcgbandit_server.store.files import write_whole
from tests.support import trials

USABLE, TOO_LONG, SLOW_MESH = "usable", "too long", "slow to mesh"
# Of the limit on a run, the share that each meshing command may use
MESHING_SHARE = 1 / 4
# The second stock solver may be this many times as slow as the limit on the first.
SECOND_ALLOWANCE = 3
# Only the last fields are kept, and to all their digits.
OUTPUT = {"functions": None, "writeFormat": "binary", "writeCompression": "off", "purgeWrite": "1"}


@dataclass(frozen=True)
class Cached:
    """A tutorial's folder in the cache, for a number of ranks."""

    name: str
    root: Path
    ranks: int

    @property
    def folder(self) -> Path:
        return self.root / f"ranks-{self.ranks}" / self.name.replace("/", "+")

    @property
    def state(self) -> dict:
        """`verdict`, the CPU seconds that it `needs`, and the `case` within the meshed folder."""
        file = self.folder / "state.json"
        return json.loads(file.read_text()) if file.exists() else {"verdict": "not tried"}

    def note(self, **changes: object) -> None:
        write_whole(self.folder / "state.json", json.dumps(self.state | changes, indent=1).encode())

    @property
    def meshed(self) -> Path:
        return self.folder / "meshed" / self.state["case"]

    @property
    def steady(self) -> bool:
        schemes = self.meshed.glob("system/**/fvSchemes")
        return any(re.search(r"default\s+(steadyState|localEuler)", s.read_text()) for s in schemes)

    def usable(self, limit: float) -> bool:
        return self.state["verdict"] == USABLE and self.state["needs"] <= OVERRUN * limit

    def due(self, limit: float) -> bool:
        state = self.state
        open_verdicts = ("not tried", TOO_LONG, SLOW_MESH)
        return state["verdict"] in open_verdicts and state.get("needs", 0) <= limit

    def copy(
        self, label: str, keys: dict[str, str] | None = None, fields: list | None = None
    ) -> Path:
        """A fresh copy of the meshed case, with the entries `fields` switched."""
        shutil.rmtree(self.folder / label, ignore_errors=True)
        return trials.copy(self.meshed, self.folder / label, keys, fields, switch="none")


def fill(foam: Installation, cached: Cached, limit: float) -> None:
    """Do what is missing of the meshing and the two stock runs, and note the verdict."""
    cached.folder.mkdir(parents=True, exist_ok=True)
    try:
        if "case" in cached.state or _mesh(foam, cached, limit * MESHING_SHARE):
            _run_both(foam, cached, limit)
    except (UserError, OSError) as error:
        cached.note(verdict="cannot be set up", detail=str(error)[-600:])
    if cached.state["verdict"] not in (USABLE, TOO_LONG):
        shutil.rmtree(cached.folder / "meshed", ignore_errors=True)


def _mesh(foam: Installation, cached: Cached, limit: float) -> bool:
    folder, before = cached.folder / "meshed", children_cpu()
    shutil.rmtree(folder, ignore_errors=True)
    usual = resource.getrlimit(resource.RLIMIT_CPU)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # Each command inherits the limit. It binds this process too, which is why that is a new one.
    resource.setrlimit(resource.RLIMIT_CPU, (max(2, math.ceil(limit)), usual[1]))
    try:
        case = prepare(foam, source(foam, cached.name), folder, enabled=False)
    except UserError as error:
        slow, detail = children_cpu() - before >= 0.8 * limit, str(error)[-600:]
        verdict = SLOW_MESH if slow else "does not mesh alone"
        cached.note(verdict=verdict, needs=2 * limit / MESHING_SHARE, detail=detail)
        return False
    finally:
        resource.setrlimit(resource.RLIMIT_CPU, usual)
    Case(case).set_controls(OUTPUT)
    Case(case).set_end(Case(case).end_time, None)
    if cached.ranks > 1:
        parallel.decompose(foam, case, cached.ranks)
    cached.note(case=str(case.relative_to(folder)))
    return True


def _run_both(foam: Installation, cached: Cached, limit: float) -> None:
    if not shutil.which(Case(cached.meshed).application, path=foam.environment["PATH"]):
        return cached.note(verdict="solver not installed")
    if not trials.iterative_entries(cached.meshed):
        return cached.note(verdict="no iterative solve")
    own = Run.load(cached.folder / "own")
    if not own or own.failure:
        own = run(foam, cached.copy("own"), limit, forecast=True)
    if own.projected:
        return cached.note(verdict=TOO_LONG, needs=own.projected)
    if own.failure:
        return cached.note(verdict="fails with its own solvers", detail=own.failure)
    if not own.solves:
        return cached.note(verdict="no iterative solve")
    for cautious in (False, True):
        case = cached.copy("second")
        _switch_to_second(case, own, cautious)
        second = run(foam, case, SECOND_ALLOWANCE * limit, forecast=True)
        if not second.failure and (cautious or second.missed.keys() <= own.missed.keys()):
            return cached.note(verdict=USABLE, needs=own.cpu)
    return cached.note(verdict="fails with the second stock solvers", detail=second.failure)


def _switch_to_second(case: Path, own: Run, cautious: bool) -> None:
    for entry in used_entries(case, own.symmetric):
        # A maxIter that the own solver never reaches is sized for that solver alone.
        lifted = {} if own.missed.keys() & entry.names else {"maxIter": "5000"}
        entry.set(second_solver(entry, cautious) | lifted)


def second_solver(entry: Entry, cautious: bool) -> dict[str, str]:
    """A stock solver of another family, or with `cautious` a Krylov one that runs on any mesh."""
    factorisation = {True: "DIC", False: "DILU", None: "diagonal"}[entry.symmetric]
    if entry.solver in ("GAMG", "smoothSolver"):
        solver = "PCG" if entry.symmetric and not cautious else "PBiCGStab"
        return {"solver": solver, "preconditioner": factorisation}
    if cautious:
        preconditioner = "diagonal" if entry.solver == "PBiCGStab" else factorisation
        return {"solver": "PBiCGStab", "preconditioner": preconditioner}
    if entry.symmetric:
        return {"solver": "GAMG", "smoother": "DICGaussSeidel"}
    return {"solver": "smoothSolver", "smoother": "symGaussSeidel"}
