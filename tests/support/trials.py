"""Runs copies of a meshed case, stock or with PCGBandit, and audits their solves."""

import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from pcgbandit_server.foam.audit import AuditedSolve, read_audit
from pcgbandit_server.foam.editing import add_library, enable, read_dictionary
from pcgbandit_server.foam.install.installation import Installation
from pcgbandit_server.foam.running.process import Outcome
from pcgbandit_server.foam.solve import solve
from pcgbandit_server.store.records import Status
from pcgbandit_server.store.runs import SOLVE, read_runs, store_folder

# Tutorials with a trait that has broken a solver
AWKWARD = {
    Path(path).name: path
    for path in (
        "incompressible/icoFoam/cavity/cavity",
        "incompressible/icoFoam/elbow",
        "incompressible/pimpleFoam/RAS/oscillatingInletPeriodicAMI2D",
        "multiphase/interFoam/laminar/oscillatingBox",
        "incompressible/overPimpleDyMFoam/simpleRotor",
        "multiphase/interFoam/RAS/damBreakPorousBaffle",
        "heatTransfer/chtMultiRegionFoam/multiRegionHeater",
        "electromagnetics/mhdFoam/hartmann",
        "lagrangian/coalChemistryFoam/simplifiedSiwek",
        "stressAnalysis/solidDisplacementFoam/plateHole",
        "multiphase/interFoam/laminar/sloshingCylinder",
    )
}
# Where the pressure has neither PCG nor GAMG
UNUSUAL_FIELDS = {"simpleRotor": ["p"]}
STOCK_SOLVERS = "PCG,FPCG,PPCG,PPCR,GAMG,PBiCG,PBiCGStab,smoothSolver"
# Floating-point traps, and a NaN in all memory that was never written
STRICT = {"FOAM_SIGFPE": "true", "FOAM_SETNAN": "true"}


@dataclass(frozen=True)
class Trial:
    case: Path
    outcome: Outcome

    @cached_property
    def log(self) -> str:
        return self.outcome.log.read_text(errors="replace")

    @cached_property
    def audit(self) -> list[AuditedSolve]:
        return read_audit(self.case)

    @property
    def ours(self) -> list[AuditedSolve]:
        return [each for each in self.audit if each.solver == "PCGBandit"]

    @property
    def missed(self) -> Counter[tuple[int, str, str]]:
        """The solves that missed their tolerance, by step, region and field.

        So under `ours.missed <= stock.missed`, a miss of stock's excuses just one, in its place.
        """
        return Counter((each.step, each.region, each.field) for each in self.audit if each.missed)

    @property
    def warnings(self) -> list[str]:
        marked = (line.partition("Warning : PCGBandit: ") for line in self.log.splitlines())
        return [text for _, found, text in marked if found]

    @property
    def records(self) -> np.ndarray:
        runs = read_runs(self.case)
        return runs[-1].solves if runs else np.empty(0, SOLVE)

    def events(self, key: str) -> list[Any]:
        runs = read_runs(self.case)[-1:]
        return [item for run in runs for event in run.events for item in event.get(key, ())]

    @property
    def endings(self) -> Counter[tuple[str, str, Status]]:
        """How often each arm ended in each way on each field, before any other took over."""
        fields = {stream["id"]: stream["field"] for stream in self.events("streams")}
        arms = {arm["id"]: arm["name"] for arm in self.events("arms")}
        records = self.records[["stream", "arm", "status"]].tolist()
        return Counter((fields[stream], arms[arm], Status(end)) for stream, arm, end in records)


def iterative_entries(case: Path) -> list[tuple[Path, str, str]]:
    """The file, key and solver of each, in all regions."""
    found = []
    for file in case.glob("system/**/f[av]Solution"):
        solvers = read_dictionary(file).get("solvers")
        for key, entry in getattr(solvers, "dictionaries", list)():
            if entry.text("solver") in STOCK_SOLVERS.split(",") and entry.text("type") != "coupled":
                found.append((file, key, entry.text("solver")))
    return found


def copy(
    meshed: Path,
    folder: Path,
    keys: Mapping[str, str] | None = None,
    fields: Sequence[str] | None = None,
    *,
    switch: Literal["none", "usual", "all"] = "usual",
) -> Path:
    """A copy that lists the library. The usual keys are those that name PCG or GAMG somewhere."""
    shutil.copytree(meshed, folder, symlinks=True)
    shutil.rmtree(store_folder(folder), ignore_errors=True)
    if switch == "all":
        fields = [key for _, key, _ in iterative_entries(folder)]
    elif switch == "usual" and not fields:
        fields = [key for _, key, solver in iterative_entries(folder) if solver in ("PCG", "GAMG")]
    if fields:
        enable(folder, fields, keys)
    else:
        add_library(folder)
    return folder


def run(
    foam: Installation,
    case: Path,
    environment: Mapping[str, str] | None = None,
    *,
    limit: float = 300,
    check: bool = True,
) -> Trial:
    audited = {"PCGBANDIT_AUDIT": STOCK_SOLVERS + ",PCGBandit", **(environment or {})}
    return Trial(case, solve(foam, case, audited, limit=limit, check=check))
