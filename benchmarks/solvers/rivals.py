"""Finds the fastest stock solver for each fvSolution entry, by heats against the case's own."""

import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

from benchmarks.entries import Entry, name_of, symmetry_of, used_entries
from benchmarks.solvers.timing import KINDS, Result, Selection, time_run
from pcgbandit_server.foam.editing import read_dictionary
from pcgbandit_server.foam.editing.editor import text_of
from pcgbandit_server.foam.install.installation import Installation
from tests.support import trials

OWN = "own"
SMOOTHER = "DICGaussSeidel"
SYMMETRIC = {
    "PCG+DIC": {"solver": "PCG", "preconditioner": "DIC"},
    "GAMG": {"solver": "GAMG", "smoother": SMOOTHER},
    "PCG+GAMG": {
        "solver": "PCG",
        "preconditioner": f"{{ preconditioner GAMG; smoother {SMOOTHER}; }}",
    },
}
ASYMMETRIC = {
    "PBiCGStab+DILU": {"solver": "PBiCGStab", "preconditioner": "DILU"},
    "symGaussSeidel": {"solver": "smoothSolver", "smoother": "symGaussSeidel"},
    "GaussSeidel": {"solver": "smoothSolver", "smoother": "GaussSeidel"},
    "GAMG+DILU": {"solver": "GAMG", "smoother": "DILU"},
}
SOLVER_KEYS = ("solver", "preconditioner", "smoother")
STOCK = SYMMETRIC | ASYMMETRIC
# A heat tries one solver of each kind, since each is timed apart.
HEATS = [
    ("PCG+DIC", "PBiCGStab+DILU"),
    ("GAMG", "symGaussSeidel"),
    ("PCG+GAMG", "GAMG+DILU"),
    ("GaussSeidel",),
]
# The entry's own maxIter was chosen for another solver.
MAX_ITERATIONS = "5000"
# After these seconds in solves, a heat ends if it is this far behind in every entry.
GRACE_SECONDS, MARGIN = 1.0, 1.25


def group_of(name: str) -> str:
    """An entry and its Final twin get the same solver, since one's work lessens the other's."""
    return name.removesuffix("Final")


def in_group(group: str) -> Selection:
    return lambda solve: group_of(name_of(solve)) == group


def stock_copy(meshed: Path, own: Result, choose: Callable[[Entry], str]) -> tuple[Path, dict]:
    """A copy with the solver that `choose` names in each entry, and the groups that it changes."""
    case, changed = trials.copy(meshed, meshed.with_name("run"), switch="none"), {}
    entries = used_entries(case, symmetry_of(own.solves))
    written = [read_dictionary(each.file).get("solvers").entries[each.key] for each in entries]
    for entry, present in zip(entries, written, strict=True):
        keys = STOCK.get(name := choose(entry), {})
        if any(present.text(key) != value for key, value in keys.items()):
            changed |= dict.fromkeys(map(group_of, entry.names), name)
            entry.set(keys | {"maxIter": MAX_ITERATIONS})
        else:  # It must not follow an entry that it copies from.
            stays = {key: text_of(present.get(key)) for key in SOLVER_KEYS}
            entry.set({key: text for key, text in stays.items() if text})
    return case, changed


def fastest(
    foam: Installation, meshed: Path, own: Result, allowed: list[str], seconds: float
) -> dict[str, str]:
    """The stock solver for each group in which one beats the own. A heat may last `seconds`."""
    best: dict[str, tuple[float, str]] = {}
    heats = [[name for name in heat if name in allowed] for heat in HEATS]
    for names in heats:
        ratios = _heat(foam, meshed, own, names, seconds)
        if ratios is None:  # One of the two cannot run here, such as GAMG on an overset mesh.
            heats += [[name] for name in names if len(names) > 1]
        for group, found in (ratios or {}).items():
            if found < best.get(group, (1, OWN)):
                best[group] = found
    return {group: name for group, (_, name) in best.items()}


def _heat(
    foam: Installation, meshed: Path, own: Result, names: list[str], seconds: float
) -> dict[str, tuple[float, str]] | None:
    """For each group that met its tolerances, the time over the own solver's, and the solver."""

    def beaten(so_far: Result, elapsed: float) -> bool:
        if so_far.reached < own.solves[0].step:
            return elapsed > own.whole
        behind = not any(so_far.over(own, in_group(group)) < MARGIN for group in changed)
        return elapsed > seconds or (behind and so_far.seconds() > GRACE_SECONDS)

    by_kind = {name in SYMMETRIC: name for name in names}
    case, changed = stock_copy(meshed, own, lambda entry: by_kind.get(entry.symmetric, OWN))
    if not changed:
        shutil.rmtree(case)
        return {}
    result = time_run(foam, case, beaten=beaten, check=False)
    ratios = {}
    for group, name in changed.items():
        selected = in_group(group)
        if result.missed(selected) <= own.missed(selected, result.reached):
            ratios[group] = (result.over(own, selected), name)
    ending = "failed" if result.failed else f"{result.steps} steps"
    figures = ", ".join(f"{group.partition('/')[2]} {r:.2f}" for group, (r, _) in ratios.items())
    print(f"  heat of {' and '.join(names)}, {ending}; times own: {figures}", flush=True)
    return None if result.failed else ratios


def label(own: Result, winners: Mapping[str, str], kind: str) -> str:
    """The winner in the group of this kind that costs the own solvers most."""
    groups = {group_of(name_of(each)) for each in own.solves if KINDS[kind](each)}
    return winners.get(max(groups, key=lambda group: own.seconds(in_group(group))), OWN)
