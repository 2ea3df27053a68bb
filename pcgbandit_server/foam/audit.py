"""Reads audit.csv: every solve, timed and checked from outside the solver (docs/formats.md)."""

import csv
import math
from pathlib import Path
from typing import NamedTuple, get_type_hints

from pcgbandit_server.store.runs import store_folder


class AuditedSolve(NamedTuple):
    time: float
    step: int
    region: str
    field: str
    solver: str
    iterations: int
    seconds: float
    checking: float
    initial: float
    final: float
    true: float
    target: float
    floor: float
    cpu: float = math.nan  # Version 1 of the file ends before this column.
    clock: float = math.nan
    entry: str = ""
    symmetric: int = -1
    checking_cpu: float = math.nan
    cpu_clock: float = math.nan

    @property
    def missed(self) -> bool:
        """Whether the recomputed residual is above the tolerance, or is not a number."""
        return not self.true <= 1.001 * self.target + 4 * self.floor


def read_audit(case: Path) -> list[AuditedSolve]:
    """The audited solves in order. A run that was cut off may leave part of a line: ignore it."""
    file = store_folder(case) / "audit.csv"
    if not file.exists():
        return []
    types = get_type_hints(AuditedSolve)
    with file.open(encoding="utf-8", errors="replace", newline="") as lines:
        rows = csv.DictReader(line for line in lines if line.endswith("\n") and line[0] != "#")
        return [
            AuditedSolve(**{name: types[name](text) for name, text in row.items()}) for row in rows
        ]
