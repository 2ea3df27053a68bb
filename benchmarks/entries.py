"""Matches a case's fvSolution entries with the solves that the audit saw."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from pcgbandit_server.foam.audit import AuditedSolve
from pcgbandit_server.foam.editing import set_entries
from tests.support import trials

# For each "region/key", whether its matrices were symmetric: [True], [False] or both
Symmetry = Mapping[str, list[bool]]


class Entry(NamedTuple):
    file: Path
    key: str
    solver: str
    names: list[str]  # as `name_of` gives them; regions may share a file
    symmetric: bool | None  # None if it met both kinds of matrix

    def set(self, keys: Mapping[str, str]) -> None:
        set_entries(self.file, {f"solvers/{self.key}/{key}": keys[key] for key in keys})


def name_of(solve: AuditedSolve) -> str:
    return f"{solve.region}/{solve.entry}"


def symmetry_of(solves: Iterable[AuditedSolve]) -> Symmetry:
    kinds: dict[str, set[bool]] = {}
    for each in solves:
        kinds.setdefault(name_of(each), set()).add(bool(each.symmetric))
    return {name: sorted(found) for name, found in kinds.items()}


def used_entries(case: Path, symmetry: Symmetry) -> list[Entry]:
    """The iterative entries that had a solve in the run from which `symmetry` comes."""
    entries = []
    for file, key, solver in trials.iterative_entries(case):
        names = [name for name in symmetry if name.partition("/")[2] == key]
        names = [name for name in names if name.partition("/")[0] == file.parent.name] or names
        if kinds := {kind for name in names for kind in symmetry[name]}:
            entries.append(
                Entry(file, key, solver, names, kinds.pop() if len(kinds) == 1 else None)
            )
    return entries
