"""Reads what a run shows over time: residuals, continuity errors and its function objects."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from pcgbandit_server.foam.audit import AuditedSolve
from pcgbandit_server.foam.running.case import NUMBER
from pcgbandit_server.report.comparison import OURS, OWN, History
from pcgbandit_server.report.results import label
from pcgbandit_server.store.runs import store_folder

RESIDUALS, CONTINUITY, FUNCTIONS = "Residuals", "Continuity errors", "Function objects"
# They keep the page quick to draw and to read.
MOST_POINTS, MOST_COLUMNS, MOST_CHARTS = 300, 6, {RESIDUALS: 12, CONTINUITY: 6, FUNCTIONS: 24}
LARGEST = 1e100  # Beyond it an axis overflows.
_TIME = re.compile(r"(?:Time|Iteration)\s*[=:]\s*(\S+?)s?\s*$")
_CONTINUITY = re.compile(r"time step continuity errors\s*(?:\((\S+)\))?\s*: sum local = ([^,\s]+)")
_CELL = re.compile(r"\([^()]*\)|[^\s()]+")

Point = tuple[str, str, float, float]  # The group, the name, the time and the value


class Record(NamedTuple):
    case: Path
    log: Path
    audit: Sequence[AuditedSolve]


def histories(sides: Mapping[str, Record]) -> list[History]:
    """Each quantity that both compared runs have, and that is not one constant in all of them."""
    curves: dict[tuple[str, str], dict[str, dict[float, float]]] = defaultdict(dict)
    for side, (case, log, audit) in sides.items():
        for group, name, time, value in (*_residuals(audit), *_continuity(log), *_functions(case)):
            if abs(time) < LARGEST and abs(value) < LARGEST:
                curves[group, name].setdefault(side, {})[time] = value
    found: list[History] = []
    for (group, name), by_side in curves.items():
        drawable = all(len(by_side.get(side, ())) > 1 for side in (OWN, OURS))
        varies = len({value for curve in by_side.values() for value in curve.values()}) > 1
        if drawable and varies and sum(each.group == group for each in found) < MOST_CHARTS[group]:
            found.append(History(group, name, {side: _thinned(c) for side, c in by_side.items()}))
    return found


def _thinned(curve: dict[float, float]) -> tuple[list[float], list[float]]:
    times = sorted(curve)[:: -math.ceil(len(curve) / MOST_POINTS)][::-1]
    return times, [curve[time] for time in times]


def _residuals(audit: Sequence[AuditedSolve]) -> Iterator[Point]:
    """The initial residual of a field's first solve in each step, which later ones override."""
    first = {(each.step, each.region, each.field): each for each in reversed(audit)}
    for each in reversed(first.values()):
        yield RESIDUALS, label(each.region, each.field), each.time, each.initial


def _continuity(log: Path) -> Iterator[Point]:
    time = math.nan
    with log.open(errors="replace") as lines:
        for line in lines:
            if found := _TIME.match(line):
                time = _number(found[1])
            elif found := _CONTINUITY.match(line):
                yield CONTINUITY, label(found[1] or "", "sum local"), time, _number(found[2])


def _functions(case: Path) -> Iterator[Point]:
    """Tables whose heading starts with `# Time`, as forces and probes write them."""
    top = case / "postProcessing"
    for file in sorted(top.rglob("*")):
        in_time = NUMBER.fullmatch(file.parent.name) and file.suffix not in (".vtp", ".vtu", ".gz")
        if in_time and file.is_file() and not file.is_relative_to(store_folder(case)):
            name = f"{file.parent.parent.relative_to(top)}/{file.name.removesuffix('.dat')}"
            yield from _table(file, name)


def _table(file: Path, name: str) -> Iterator[Point]:
    headings: list[list[str]] = []
    with file.open(errors="replace") as lines:
        for line in lines:
            if line.startswith("#"):
                if line[1:].split()[:1] == ["Time"]:  # Some titles hold spaces.
                    headings = [line[1:].split()[1:], [w.strip() for w in line.split("\t")[1:]]]
                continue
            if not headings:
                return
            time, *cells = _CELL.findall(line) or ["nan"]
            numbers = map(str, range(len(cells)))
            titles = next((each for each in headings if len(each) == len(cells)), numbers)
            for title, cell in list(zip(titles, cells, strict=True))[:MOST_COLUMNS]:
                if cell[0] == "(":
                    title, value = f"|{title}|", math.hypot(*map(_number, cell[1:-1].split()))
                else:
                    value = _number(cell)
                yield FUNCTIONS, f"{name}: {title}", _number(time), value


def _number(text: str) -> float:
    return float(text) if NUMBER.fullmatch(text.lower()) else math.nan
